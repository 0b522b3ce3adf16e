//! `dd`: narrows the difference between a set that shows the effect and one that lacks it.

use anyhow::Result;

use crate::{Builder, Deltas, Lab, Outcome, Resolver, Splitter, Tester, union, without};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// A subset of `shows`.
    pub lacks: Deltas,
    pub shows: Deltas,
    /// Whether the search ran to its end, as opposed to the end of its budget.
    pub complete: bool,
}

/// Moves the two sets towards each other, until moving any single delta would lose the difference
/// between them.
pub fn dd<B: Builder, T: Tester<B::Product>>(
    lab: &mut Lab<B, T>,
    mut lacks: Deltas,
    mut shows: Deltas,
    assemble: impl Fn(&[usize]) -> B::Config,
    splitter: &impl Splitter,
    resolver: &mut impl Resolver,
) -> Result<Difference> {
    let mut size = usize::MAX;
    'narrow: loop {
        let open = without(&shows, &lacks);
        size = size.min(open.len().div_ceil(2)).max(1);
        let parts = splitter.split(&open, size);
        // First try to remove each part from the larger set, and then try to add each to the
        // smaller set.
        for index in 0..2 * parts.len() {
            let candidate = |index: usize| {
                let part = &parts[index / 2];
                let moved = if index.is_multiple_of(2) {
                    without(&shows, part)
                } else {
                    union(&lacks, part)
                };
                let trimmed = union(&lacks, &resolver.trim(moved));
                (lacks.len() < trimmed.len() && trimmed.len() < shows.len()).then_some(trimmed)
            };
            let Some(deltas) = candidate(index) else { continue };
            let upcoming = (index + 1..2 * parts.len()).filter_map(candidate).map(|d| assemble(&d));
            match lab.test(&assemble(&deltas), upcoming)? {
                None => return Ok(Difference { lacks, shows, complete: false }),
                Some(Outcome::Shows) => shows = deltas,
                Some(Outcome::Lacks) => lacks = deltas,
                Some(Outcome::Unresolved(diagnosis)) if resolver.learn(&deltas, &diagnosis) => {
                    continue 'narrow;
                }
                Some(Outcome::Unresolved(_)) => continue,
            }
            resolver.narrowed(&lacks, &shows)?;
            continue 'narrow;
        }
        if size == 1 {
            return Ok(Difference { lacks, shows, complete: true });
        }
        size = size.div_ceil(2);
    }
}
