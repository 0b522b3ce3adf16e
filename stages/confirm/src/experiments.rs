//! The order in which candidates are undone. It starts no process.

use anyhow::Result;
use whybroke_delta_debugging::{
    Budget, Builder, EvenSplitter, Lab, NoResolver, Outcome, Tester, ddmin,
};
use whybroke_schemas::Digest;
use whybroke_schemas::findings::{Finding, Force, Proof};
use whybroke_schemas::strands::{Strand, Visibility};
use whybroke_strands::{best_strand, is_proven};

/// First finds the call that does the harm, then the statements in it that decide, and then confirms the
/// other steps. If `is_costly`, one proof is enough.
pub(crate) fn run(
    strands: &mut [Strand],
    passes: impl Fn(&[Force]) -> Result<bool> + Sync,
    budget: Budget,
    is_costly: bool,
) -> Result<()> {
    let mut lab = Lab::new(Forcing, Rerun(passes), 1, budget);
    let mut undo = |strand: &mut Strand, candidates: Vec<u32>| -> Result<bool> {
        for index in candidates {
            if prove(&mut lab, &mut strand.candidates[index as usize].step)? && is_costly {
                return Ok(true);
            }
        }
        Ok(false)
    };
    for strand in strands.iter_mut() {
        if undo(strand, Vec::from_iter(strand.onset))? {
            return Ok(());
        }
    }
    // A proof within a call may make it the best, so this goes on until the best has had its turn.
    let mut done = Vec::new();
    while let Some(best) = best_strand(strands) {
        let untried =
            (0..strands.len()).find(|index| !done.contains(index) && !is_proven(&strands[best]));
        let Some(next) = Some(best).filter(|index| !done.contains(index)).or(untried) else {
            break;
        };
        let strand = &mut strands[next];
        let listed = strand.leads.iter().chain(&strand.probes).chain(&strand.effects).copied();
        if undo(strand, listed.chain(shown(strand)).collect())? {
            return Ok(());
        }
        done.push(next);
    }
    let is_alone =
        strands.iter().flat_map(|own| &own.candidates).any(|own| own.step.proof.is_some());
    if is_alone { Ok(()) } else { prove_together(&mut lab, strands) }
}

fn shown(strand: &Strand) -> impl Iterator<Item = u32> {
    let all = (0..).zip(&strand.candidates);
    all.filter(|(_, candidate)| candidate.visibility == Visibility::Always).map(|(index, _)| index)
}

/// A proven step keeps only the remedy that has worked.
fn prove<T: Tester<Vec<Force>>>(lab: &mut Lab<Forcing, T>, step: &mut Finding) -> Result<bool> {
    for remedy in step.remedies.clone() {
        if lab.test(&remedy, [])? == Some(Outcome::Shows) {
            (step.proof, step.remedies) = (Some(Proof::Alone), vec![remedy]);
            return Ok(true);
        }
    }
    Ok(false)
}

/// Undoes all that would be shown, and finds the steps that are needed.
fn prove_together<T: Tester<Vec<Force>>>(
    lab: &mut Lab<Forcing, T>,
    strands: &mut [Strand],
) -> Result<()> {
    let mut steps = Vec::<&mut Finding>::new();
    for strand in strands.iter_mut() {
        let own = Vec::from_iter(
            shown(strand).filter(|&index| Some(index) != strand.symptom).chain(strand.onset),
        );
        for (index, candidate) in (0..).zip(&mut strand.candidates) {
            let is_new = steps.iter().all(|step| step.remedies != candidate.step.remedies);
            if own.contains(&index) && is_new && !candidate.step.remedies.is_empty() {
                steps.push(&mut candidate.step);
            }
        }
    }
    let assemble = |chosen: &[usize]| -> Vec<Force> {
        chosen.iter().filter_map(|&index| steps[index].remedies.last()).flatten().cloned().collect()
    };
    let all = Vec::from_iter(0..steps.len());
    if all.len() > 1 && lab.test(&assemble(&all), [])? == Some(Outcome::Shows) {
        let needed = ddmin(lab, all, assemble, &EvenSplitter, &mut NoResolver)?;
        for &index in needed.deltas.iter().filter(|_| needed.complete) {
            steps[index].proof = Some(Proof::Together);
        }
    }
    Ok(())
}

struct Forcing;

impl Builder for Forcing {
    type Config = Vec<Force>;
    type Product = Vec<Force>;

    fn key(&self, forces: &Vec<Force>) -> Digest {
        Digest::of_value(forces)
    }

    fn build(&self, _: usize, forces: &Vec<Force>) -> Result<Result<Vec<Force>, String>> {
        Ok(Ok(forces.clone()))
    }
}

struct Rerun<F>(F);

impl<F: Fn(&[Force]) -> Result<bool> + Sync> Tester<Vec<Force>> for Rerun<F> {
    fn test(&self, _: usize, forces: Vec<Force>) -> Result<Outcome> {
        Ok(if self.0(&forces)? { Outcome::Shows } else { Outcome::Lacks })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use whybroke_schemas::findings::{Change, Moment};
    use whybroke_schemas::strands::Candidate;

    use super::*;

    fn force(point: u32) -> Force {
        Force { moment: Moment { point, ..Moment::default() }, variable: 0, change: Change::Flip }
    }

    /// Two strands, each with an onset, a lead and an effect. They force the points 0 to 2, and 3 to 5.
    /// The test passes if all of one of the `cures` are forced. Gives the proven points, and the reruns.
    fn proven(cures: &[&[u32]], trials: u64, is_costly: bool) -> (Vec<(u32, Proof)>, u64) {
        let candidate = |point: u32| Candidate {
            step: Finding { remedies: vec![vec![force(point)]], ..Finding::default() },
            visibility: if point % 3 == 1 { Visibility::Optional } else { Visibility::Always },
            ..Candidate::default()
        };
        let mut strands = [0, 3].map(|first| Strand {
            candidates: (first..first + 3).map(candidate).collect(),
            onset: Some(0),
            leads: vec![1],
            ..Strand::default()
        });
        let reruns = Mutex::new(0);
        let passes = |forces: &[Force]| {
            *reruns.lock().unwrap() += 1;
            Ok(cures.iter().any(|cure| cure.iter().all(|&point| forces.contains(&force(point)))))
        };
        let budget = Budget { trials: Some(trials), ..Budget::default() };
        run(&mut strands, passes, budget, is_costly).unwrap();
        let steps = (0..).zip(strands.iter().flat_map(|strand| &strand.candidates));
        let proven = steps.filter_map(|(point, own)| Some((point, own.step.proof?))).collect();
        (proven, reruns.into_inner().unwrap())
    }

    #[test]
    fn the_reruns_go_on_within_the_call_that_does_harm() {
        let cures: [&[u32]; 4] = [&[1], &[3], &[4], &[5]];
        assert_eq!(proven(&cures, 60, false), ([3, 4, 5].map(|own| (own, Proof::Alone)).into(), 4));
        assert_eq!(proven(&cures, 60, true), (vec![(3, Proof::Alone)], 2));
    }

    #[test]
    fn a_lead_proves_a_call_whose_onset_does_not() {
        assert_eq!(proven(&[&[4]], 60, false).0, [(4, Proof::Alone)]);
    }

    #[test]
    fn two_faults_are_proven_together_within_the_budget() {
        assert_eq!(proven(&[&[0, 3]], 60, false).0, [(0, Proof::Together), (3, Proof::Together)]);
        assert_eq!(proven(&[&[0, 3]], 7, false), (Vec::new(), 7));
        assert_eq!(proven(&[&[7]], 60, false), (Vec::new(), 7));
    }
}
