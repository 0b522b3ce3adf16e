//! What `whybroke impact` finds, and has SPIN verify.

use anyhow::Result;
use rayon::prelude::*;
use whybroke_schemas::impact::{Impact, Interaction, Verdict};

use crate::spin::Spin;
use crate::verdicts::Model;

pub(crate) struct Study {
    pub impact: Impact,
    /// The verdict on the model without a defect, which is verified when the user names no defect.
    pub sound: Option<Verdict>,
    pub simulation: Vec<Interaction>,
    /// How many programs and libraries the edges were taken from.
    pub binaries: usize,
    pub calls: usize,
    pub unresolved: Vec<(String, u32)>,
}

impl Study {
    pub(crate) fn verify(
        &mut self,
        spin: &Spin,
        models: &[Model],
        ranking: Option<&Model>,
        seed: Option<u32>,
    ) -> Result<()> {
        let verify =
            |(index, model): (usize, &Model)| model.verify(spin, seed.filter(|_| index == 0));
        let (found, ranked) = rayon::join(
            || models.par_iter().enumerate().map(verify).collect::<Result<Vec<_>>>(),
            || ranking.map(|it| it.rank(spin)).transpose(),
        );
        let (verdicts, runs): (Vec<_>, Vec<_>) = found?.into_iter().unzip();
        self.simulation = runs.concat();
        match ranked? {
            Some(defects) => {
                (self.impact.defects, self.sound) = (defects, verdicts.into_iter().next())
            }
            None => self
                .impact
                .defects
                .iter_mut()
                .zip(verdicts)
                .for_each(|(it, verdict)| it.verdict = verdict),
        }
        Ok(())
    }
}
