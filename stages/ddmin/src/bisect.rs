//! Bisects a graph of commits, past those that cannot be judged. It does no I/O.

use anyhow::Result;

/// What one commit showed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mark {
    Good,
    Bad,
    Skip,
}

/// `parents` lists the commits with children first. Commit 0 is bad, and whatever is not listed is
/// good. `judge` gives `None` when the budget is spent.
///
/// Returns the commits that may be the first bad one; the first of them is known to be bad.
pub(crate) fn bisect(
    parents: &[Vec<usize>],
    mut judge: impl FnMut(usize) -> Result<Option<Mark>>,
) -> Result<Vec<usize>> {
    let mut open = vec![true; parents.len()];
    let mut skipped = vec![false; parents.len()];
    let mut bad = 0;
    loop {
        let candidates: Vec<usize> = (0..parents.len()).filter(|&it| open[it]).collect();
        let weights = weights(parents, &open);
        let broken: Vec<usize> =
            candidates.iter().filter(|&&it| skipped[it]).map(|&it| weights[it]).collect();
        // The neighbours of a commit that does not build seldom do.
        let merit = |&it: &usize| {
            let gain = weights[it].min(candidates.len() - weights[it]);
            let clearance = broken.iter().map(|other| other.abs_diff(weights[it])).min();
            (gain.min(clearance.unwrap_or(gain)), gain)
        };
        let next =
            candidates.iter().copied().filter(|&it| it != bad && !skipped[it]).max_by_key(merit);
        let Some((next, mark)) =
            next.map(|it| judge(it).map(|mark| mark.map(|mark| (it, mark)))).transpose()?.flatten()
        else {
            return Ok(candidates);
        };
        let below = ancestry(parents, &open, next);
        match mark {
            Mark::Skip => skipped[next] = true,
            Mark::Bad => (open, bad) = (below, next),
            Mark::Good => open.iter_mut().zip(below).for_each(|(open, below)| *open &= !below),
        }
    }
}

/// A commit and its open ancestors.
fn ancestry(parents: &[Vec<usize>], open: &[bool], commit: usize) -> Vec<bool> {
    let mut reached = vec![false; parents.len()];
    reached[commit] = true;
    for child in commit..parents.len() {
        if reached[child] {
            parents[child].iter().for_each(|&parent| reached[parent] = open[parent]);
        }
    }
    reached
}

/// The size of each open commit's ancestry. Only a merge needs a walk.
fn weights(parents: &[Vec<usize>], open: &[bool]) -> Vec<usize> {
    let mut weights = vec![0; parents.len()];
    for commit in (0..parents.len()).rev().filter(|&it| open[it]) {
        weights[commit] = match parents[commit].iter().filter(|&&it| open[it]).collect::<Vec<_>>()[..]
        {
            [] => 1,
            [&parent] => weights[parent] + 1,
            _ => ancestry(parents, open, commit).into_iter().filter(|&it| it).count(),
        };
    }
    weights
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_bad_commit_is_always_a_candidate_and_alone_without_skips() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let size = random.usize(1..60);
            let mut parents = vec![Vec::new(); size];
            for commit in 1..size {
                for _ in 0..random.usize(1..=2) {
                    parents[random.usize(commit.saturating_sub(4)..commit)].push(commit);
                }
            }
            let first_bad = random.usize(..size);
            let skips: Vec<bool> =
                (0..size).map(|_| seed % 2 == 0 && random.usize(..4) == 0).collect();
            let found = bisect(&parents, |commit| {
                let is_bad = ancestry(&parents, &vec![true; size], commit)[first_bad];
                Ok(Some(if skips[commit] {
                    Mark::Skip
                } else if is_bad {
                    Mark::Bad
                } else {
                    Mark::Good
                }))
            });
            let found = found.unwrap();
            assert!(
                found.contains(&first_bad) && found[1..].iter().all(|&it| skips[it]),
                "seed {seed}"
            );
        }
    }
}
