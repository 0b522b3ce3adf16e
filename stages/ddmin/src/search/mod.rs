//! Finds a minimal set of hunks whose reversal makes the test pass, in few builds.
//!
//! It reverts ever more of the most suspect hunks until the test passes, and then shrinks that set.
//! Each hunk is reverted with all that it needs, so that most variants build. It starts no process:
//! an [`Oracle`] answers for each variant.

#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::VecDeque;

use anyhow::Result;
use whybroke_delta_debugging::{
    Builder, Deltas, EvenSplitter, Lab, NoResolver, Resolver, Splitter, Tester, ddmin, sweep, union,
};
use whybroke_schemas::Digest;
use whybroke_schemas::changes::Hunk;
use whybroke_variants::{Likeness, Response};

use crate::dependencies::Dependencies;
use crate::variant::{Variant, Variants};

/// Each batch of suspects is this many times the one before.
const GROWTH: usize = 3;
/// How often a batch that spoils its variant is halved in the hope of a sound part.
const SPLITS: usize = 6;
/// How often a batch is built again with what the errors asked for, before it counts as spoilt.
const LEARNING_ROUNDS: usize = 3;

/// Judges variants. The effect sought is a pass.
pub(crate) trait Oracle: Builder<Config = Variant> + Tester<Self::Product> {
    /// `None` until the variant has been tried.
    fn recall(&self, tree: Digest) -> Option<Response>;
}

/// Tries one variant. `None` means that the budget is spent.
pub(crate) fn attempt<O: Oracle>(
    lab: &mut Lab<O, O>,
    variant: &Variant,
) -> Result<Option<Response>> {
    Ok(lab.test(variant, [])?.and_then(|_| lab.tester.recall(variant.tree.digest())))
}

pub(crate) struct Search<'s, 'c, O> {
    pub lab: &'s mut Lab<O, O>,
    pub variants: Variants<'c>,
    pub dependencies: &'s mut Dependencies<'c>,
}

impl<O: Oracle> Search<'_, '_, O> {
    /// `ranking` has the most suspect hunk first. Reverting all of it is known to pass.
    pub(crate) fn isolate(&mut self, ranking: &[usize]) -> Result<Deltas> {
        let everything = union(ranking, &[]);
        let roots = self.grow(ranking, &everything)?.unwrap_or_else(|| ranking.to_vec());
        self.shrink(roots, ranking)
    }

    /// As [`Search::isolate`], from all of the first `count` of the ranking; `None` if those do not pass.
    pub(crate) fn isolate_within(
        &mut self,
        ranking: &[usize],
        count: usize,
    ) -> Result<Option<Deltas>> {
        let roots = &ranking[..count];
        let passes =
            self.try_roots(roots, &union(ranking, &[]), usize::MAX)? == Some(Response::PASSES);
        passes.then(|| self.shrink(roots.to_vec(), ranking)).transpose()
    }

    fn shrink(&mut self, mut roots: Vec<usize>, ranking: &[usize]) -> Result<Deltas> {
        let mut passing = self.dependencies.closure(roots.iter().copied());
        loop {
            let (kept, group) = self.fewest_roots(&roots, passing)?;
            // What the roots need may be enough without them.
            let parts: Vec<Deltas> = kept.iter().rev().map(|&root| vec![root]).collect();
            let dependencies = RefCell::new(&mut *self.dependencies);
            let mut resolver =
                Learner { dependencies: &dependencies, roots: None, passing: group.clone() };
            let variants = self.variants;
            let swept =
                sweep(self.lab, group.clone(), &parts, |it| variants.of(it), &mut resolver)?;
            if swept.deltas == group || !swept.complete {
                return Ok(swept.deltas);
            }
            roots = ranking.iter().copied().filter(|it| swept.deltas.contains(it)).collect();
            passing = swept.deltas;
        }
    }

    /// Roots that pass, with the likeliest first; `None` when nothing short of everything did.
    fn grow(&mut self, ranking: &[usize], everything: &[usize]) -> Result<Option<Vec<usize>>> {
        let mut suspects = ranking.iter().copied();
        let mut harmless: Vec<usize> = Vec::new();
        let mut halves: VecDeque<Vec<usize>> = VecDeque::new();
        let (mut size, mut splits) = (1, 0);
        loop {
            let batch = halves.pop_front().unwrap_or_else(|| {
                let mut covered = self.dependencies.closure(harmless.iter().copied());
                let is_new = |&hunk: &usize| {
                    let is_new = covered.binary_search(&hunk).is_err();
                    if is_new {
                        covered = union(&covered, &self.dependencies.closure([hunk]));
                    }
                    is_new
                };
                let batch = suspects.by_ref().filter(is_new).take(size).collect();
                size *= GROWTH;
                batch
            });
            if batch.is_empty() {
                return Ok(None);
            }
            let roots = [&batch[..], &harmless].concat();
            let rounds = if batch.len() > 1 { LEARNING_ROUNDS } else { usize::MAX };
            match self.try_roots(&roots, everything, rounds)? {
                None => return Ok(None),
                Some(Response::Ran(Likeness::Passes)) => return Ok(Some(roots)),
                Some(Response::Ran(Likeness::SameFailure | Likeness::OtherOutput)) => {
                    harmless = [harmless, batch].concat()
                }
                Some(_) if batch.len() > 1 && splits < SPLITS => {
                    splits += 1;
                    batch
                        .chunks(batch.len().div_ceil(2))
                        .rev()
                        .for_each(|it| halves.push_front(it.to_vec()));
                }
                Some(_) => {}
            }
        }
    }

    /// Builds again up to `rounds` times, while the errors show what else must go along.
    fn try_roots(
        &mut self,
        roots: &[usize],
        everything: &[usize],
        mut rounds: usize,
    ) -> Result<Option<Response>> {
        let before = self.dependencies.clone();
        loop {
            let hunks = self.dependencies.closure(roots.iter().copied());
            match attempt(self.lab, &self.variants.of(&hunks))? {
                Some(Response::NoBuild(output))
                    if self.dependencies.learn(&hunks, everything, &output) && rounds > 0 =>
                {
                    rounds -= 1
                }
                Some(Response::NoBuild(output)) if roots.len() == 1 => {
                    // The guesses have led to no build, and would spoil each variant with this hunk.
                    *self.dependencies = before;
                    return Ok(Some(Response::NoBuild(output)));
                }
                response => return Ok(response),
            }
        }
    }

    /// Returns the roots that are left, and the hunks that they stand for.
    fn fewest_roots(&mut self, roots: &[usize], passing: Deltas) -> Result<(Vec<usize>, Deltas)> {
        let (dependencies, variants) = (RefCell::new(&mut *self.dependencies), self.variants);
        let assemble = |chosen: &[usize]| {
            variants.of(&dependencies.borrow().closure(chosen.iter().map(|&it| roots[it])))
        };
        let mut resolver = Learner { dependencies: &dependencies, roots: Some(roots), passing };
        let minimum =
            ddmin(self.lab, (0..roots.len()).collect(), assemble, &EvenSplitter, &mut resolver)?;
        Ok((minimum.deltas.iter().map(|&it| roots[it]).collect(), resolver.passing))
    }
}

/// Leaves out each hunk alone, whatever it is thought to be needed for, until none can go.
/// Also returns whether the budget allowed that.
pub(crate) fn leave_out_each<O: Oracle>(
    lab: &mut Lab<O, O>,
    variants: Variants,
    hunks: Vec<Hunk>,
) -> Result<(Vec<Hunk>, bool)> {
    let chosen = |deltas: &[usize]| -> Vec<&Hunk> { deltas.iter().map(|&it| &hunks[it]).collect() };
    let mut group = Vec::from_iter(0..hunks.len());
    loop {
        let parts = EvenSplitter.split(&group, 1);
        let assemble = |deltas: &[usize]| variants.reverting(&chosen(deltas));
        let swept = sweep(lab, group.clone(), &parts, assemble, &mut NoResolver)?;
        if swept.deltas == group || !swept.complete {
            return Ok((chosen(&swept.deltas).into_iter().cloned().collect(), swept.complete));
        }
        group = swept.deltas;
    }
}

/// The Resolver. Its deltas are hunks; or, given `roots`, positions in them.
struct Learner<'l, 'd, 'c> {
    dependencies: &'l RefCell<&'d mut Dependencies<'c>>,
    roots: Option<&'l [usize]>,
    /// The smallest set of hunks that has passed. Whatever a part of it lacks to build is in it.
    passing: Deltas,
}

impl Learner<'_, '_, '_> {
    fn hunks(&self, deltas: &[usize]) -> Deltas {
        match self.roots {
            Some(roots) => self.dependencies.borrow().closure(deltas.iter().map(|&it| roots[it])),
            None => deltas.to_vec(),
        }
    }
}

impl Resolver for Learner<'_, '_, '_> {
    fn trim(&self, candidate: Deltas) -> Deltas {
        if self.roots.is_some() { candidate } else { self.dependencies.borrow().trim(candidate) }
    }

    fn learn(&mut self, candidate: &[usize], diagnosis: &str) -> bool {
        let hunks = self.hunks(candidate);
        self.dependencies.borrow_mut().learn(&hunks, &self.passing, diagnosis)
    }

    fn narrowed(&mut self, _: &[usize], shows: &[usize]) -> Result<()> {
        self.passing = self.hunks(shows);
        Ok(())
    }
}
