//! `ddmin`: shrinks a set of deltas while it shows the effect.

use anyhow::Result;

use crate::{Builder, Deltas, Lab, Outcome, Resolver, Splitter, Tester, without};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Minimum {
    pub deltas: Deltas,
    /// Whether the search ran to its end, as opposed to the end of its budget.
    pub complete: bool,
}

/// Shrinks `deltas`, which show the effect, until they are 1-minimal: no single delta can be left
/// out.
///
/// The size of the parts halves after each sweep and never grows again. The classic algorithm
/// starts over after each success, which costs about three times the trials.
pub fn ddmin<B: Builder, T: Tester<B::Product>>(
    lab: &mut Lab<B, T>,
    mut deltas: Deltas,
    assemble: impl Fn(&[usize]) -> B::Config,
    splitter: &impl Splitter,
    resolver: &mut impl Resolver,
) -> Result<Minimum> {
    let mut size = deltas.len();
    loop {
        size = size.min(deltas.len()).div_ceil(2).max(1);
        let parts = splitter.split(&deltas, size);
        let before = deltas.len();
        let swept = sweep(lab, deltas, &parts, &assemble, resolver)?;
        if !swept.complete || (size == 1 && swept.deltas.len() == before) {
            return Ok(swept);
        }
        deltas = swept.deltas;
    }
}

/// Tries to remove each of `parts` from `deltas` in turn, and keeps every success.
pub fn sweep<B: Builder, T: Tester<B::Product>>(
    lab: &mut Lab<B, T>,
    mut deltas: Deltas,
    parts: &[Deltas],
    assemble: impl Fn(&[usize]) -> B::Config,
    resolver: &mut impl Resolver,
) -> Result<Minimum> {
    let mut next = 0;
    while next < parts.len() {
        let remove = |part: &Deltas| {
            Some(without(&deltas, part))
                .filter(|rest| rest.len() < deltas.len())
                .map(|rest| resolver.trim(rest))
        };
        let Some(candidate) = remove(&parts[next]) else {
            next += 1;
            continue;
        };
        let upcoming = parts[next + 1..].iter().filter_map(remove).map(|rest| assemble(&rest));
        match lab.test(&assemble(&candidate), upcoming)? {
            None => return Ok(Minimum { deltas, complete: false }),
            Some(Outcome::Shows) => {
                resolver.narrowed(&[], &candidate)?;
                deltas = candidate;
            }
            Some(Outcome::Unresolved(diagnosis)) if resolver.learn(&candidate, &diagnosis) => {
                continue;
            }
            Some(_) => {}
        }
        next += 1;
    }
    Ok(Minimum { deltas, complete: true })
}
