//! Finds where the run of a fix that has not helped parts from the passing run.

use anyhow::Result;
use serde_json::Value;
use whybroke_schemas::Artifact;
use whybroke_schemas::build::Build;
use whybroke_schemas::findings::{Basis, Finding, Findings};
use whybroke_schemas::outcomes::Outcomes;
use whybroke_wording::{finding_text, one_line};

use super::Verification;
use crate::job::Job;
use crate::pair::{Flags, Target, Way};
use whybroke_schemas::changes::Side;

impl Verification {
    /// The lines to print: the new chain, with the steps that the report has too marked.
    pub(super) fn parting(&self, failure: &Value) -> Result<Vec<String>> {
        let Some(old) = self.stored.explanation(failure)? else { return Ok(Vec::new()) };
        let traced: Build = self.stored.read(&old.build)?;
        // A commit's slot is further from the fix than that of the bad version.
        let flags = if traced.recipe.is_lean { Flags::Own } else { Flags::Lowered };
        let slot = Target::own(Side::Bad, Way::Strict).with(flags).slot();
        let mut jobs = vec![self.building("fix-traced.build", &traced, &slot, &self.source)];
        let mut outcomes: Outcomes = self.stored.read("fix.outcomes")?;
        outcomes.outcomes.retain(|it| it.test.name == old.chain.test);
        outcomes.write(&self.stored.claim("fix-traced.outcomes")?, &[])?;
        let trace = |name: &str| {
            Job::new("trace-collect", name)
                .reading(["fix.plan", "fix-traced.build", "fix-traced.outcomes"])
                .argument("--regressed")
        };
        let culprits = Some(old.name("culprits")).filter(|it| self.stored.path(it).exists());
        jobs.extend([
            Job::new("script-gen", "fix.plan").reading(["fix-traced.build"]).argument("--all"),
            trace("fix.traces").argument("--dependences"),
            trace("fix-again.traces").argument("--randomise"),
            Job::new("check", "fix-chain")
                .reading(["fix.traces", "fix-again.traces", &old.passing, "fix-traced.build"])
                .reading(culprits)
                .argument("--no-models"),
        ]);
        self.engine.run("Finding where the runs now part", &jobs)?;
        let chains = self.stored.read::<Findings>("fix-chain")?.chains;
        let Some(new) = chains.iter().find(|it| it.basis != Basis::Models) else {
            return Ok(Vec::new());
        };
        let line = |(number, step): (usize, &Finding)| {
            let same = old.chain.steps.iter().position(|it| is_same_step(it, step));
            let mark = same.map_or("new".to_owned(), |it| format!("step {} of the report", it + 1));
            one_line(format!(
                "  {number}. {}:{} ({mark}): {}",
                step.place.file,
                step.place.line,
                finding_text(step)
            ))
        };
        let title = format!("\nWhere {:.200} now parts from the passing run:", one_line(&new.test));
        Ok([title].into_iter().chain((1..).zip(&new.steps).map(line)).collect())
    }
}

/// The fix has moved the lines, so a step is known by its function and by what it observes.
fn is_same_step(a: &Finding, b: &Finding) -> bool {
    let seen = |it: &Finding| whybroke_wording::facts::sentence(it).seen;
    a.place.function == b.place.function && seen(a) == seen(b)
}
