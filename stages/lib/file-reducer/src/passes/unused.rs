//! Deletes declarations of C and C++ by their names, so that most candidates still compile.
//!
//! Each deletion takes along the declarations that use what is deleted, and those that only it has used.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::declarations::{Form, Source};
use crate::draft::{Edit, Patch};
use crate::search::EditSearch;
use crate::uses::{Rest, Uses};

/// How often a candidate is tried again with the declarations that the compiler has missed.
const RETRIES: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Aim {
    Unused,
    /// Not those that the compiler itself may have to evaluate.
    PlainBodies,
    Bodies,
    All,
}

/// Those that nothing mentions. The failure is usually in one of the last.
pub fn unused(search: &mut EditSearch) -> Result<()> {
    delete(search, Aim::Unused)
}

/// A function that is only declared needs far less.
pub fn plain_bodies(search: &mut EditSearch) -> Result<()> {
    delete(search, Aim::PlainBodies)
}

pub fn bodies(search: &mut EditSearch) -> Result<()> {
    delete(search, Aim::Bodies)
}

/// What is left of the bodies holds the failure, and keeps most other declarations in use.
pub fn statements(search: &mut EditSearch) -> Result<()> {
    if !search.is_c_family {
        return Ok(());
    }
    let source = Source::read(search.text());
    let functions = source.declarations.iter().filter(|it| it.form == Form::Function);
    let bodies = Vec::from_iter(functions.filter_map(|it| Some(source.bytes(it.body.as_ref()?))));
    super::prune::within(search, &bodies)
}

pub fn declarations(search: &mut EditSearch) -> Result<()> {
    delete(search, Aim::All)
}

struct Deletion<'d> {
    aim: Aim,
    source: &'d Source<'d>,
    uses: Uses<'d>,
    roots: Vec<usize>,
    rests: Vec<Rest>,
    /// What each declaration is known to need of itself. No candidate with less is tried.
    needs: Vec<Rest>,
}

fn delete(search: &mut EditSearch, aim: Aim) -> Result<()> {
    if !search.is_c_family {
        return Ok(());
    }
    let text = search.text().to_vec();
    let source = Source::read(&text);
    let (all, uses) = (&source.declarations, Uses::new(&source));
    let roots = uses.roots();
    let targets = Vec::from_iter((0..all.len()).filter(|&it| {
        match aim {
            // A member with no name may well be in use, and waits for the last aim.
            Aim::Unused => {
                roots.binary_search(&it).is_ok()
                    && (!all[it].names.is_empty()
                        || all[it].parent.is_none_or(|it| all[it].form != Form::Class))
            }
            Aim::PlainBodies | Aim::Bodies => all[it].body.as_ref().is_some_and(|body| {
                let is_evaluated = || {
                    (all[it].tokens.start..body.start)
                        .any(|it| source.is(it, &["constexpr", "consteval", "auto"]))
                };
                all[it].form == Form::Function && (aim == Aim::Bodies || !is_evaluated())
            }),
            Aim::All => all[it]
                .body
                .as_ref()
                .is_none_or(|body| all[it].form != Form::Namespace || body.is_empty()),
        }
    }));
    let (rests, needs) = (vec![Rest::Whole; all.len()], vec![Rest::Nothing; all.len()]);
    let mut own = Deletion { aim, source: &source, uses, roots, rests, needs };
    let collected = own.without(&[], true).unwrap_or_default();
    match search.offer(&own.edit(&collected), std::iter::empty())? {
        true => own.rests = collected,
        false => own.keep_orphans(&own.rests.clone()),
    }
    // The last one is tried first and alone: if it must stay, all others can often go at once.
    let (others, last) = targets.split_at(targets.len().saturating_sub(1));
    let mut queue = BTreeMap::from([((usize::MAX, 0), last), ((0, 0), others)]);
    while let Some((_, run)) = queue.pop_last() {
        let upcoming = queue.values().rev().copied();
        if !own.offer(run, upcoming, search)? && run.len() > 1 {
            queue.extend(
                run.chunks(run.len().div_ceil(2))
                    .map(|it| ((it.len().ilog2() as usize, it[0]), it)),
            );
        }
    }
    Ok(())
}

impl Deletion<'_> {
    /// Returns whether nothing is left to try in `run`.
    fn offer<'r>(
        &mut self,
        run: &[usize],
        upcoming: impl Iterator<Item = &'r [usize]> + Clone,
        search: &mut EditSearch,
    ) -> Result<bool> {
        if run.iter().all(|&it| self.rests[it] <= self.goal(it)) {
            return Ok(true);
        }
        let mut run = run.to_vec();
        for _ in 0..RETRIES {
            let Some(rests) = self.without(&run, true) else { break };
            let ahead = upcoming.clone().filter_map(|it| Some(self.edit(&self.without(it, true)?)));
            if search.offer(&self.edit(&rests), ahead)? {
                self.rests = rests;
                return Ok(true);
            }
            // Code may need a declaration without naming it, as a range `for` needs `begin`.
            let missed = search.blamed.iter().flat_map(|it| self.uses.definitions_of(it)).copied();
            let missed = Vec::from_iter(
                missed.filter(|&it| rests[it] == Rest::Nothing && self.rests[it] > Rest::Nothing),
            );
            if missed.is_empty() || run.len() == 1 && missed.contains(&run[0]) {
                break;
            }
            run.retain(|it| !missed.contains(it));
            self.roots.extend(missed);
        }
        if let [only] = run[..] {
            match self.without(&run, false) {
                Some(rests) if search.offer(&self.edit(&rests), std::iter::empty())? => {
                    self.keep_orphans(&rests);
                    self.rests = rests;
                }
                _ => {
                    self.needs[only] =
                        if self.goal(only) == Rest::Head { Rest::Whole } else { Rest::Head }
                }
            }
        }
        Ok(false)
    }

    fn goal(&self, index: usize) -> Rest {
        let keeps_head = matches!(self.aim, Aim::PlainBodies | Aim::Bodies)
            && !self.source.declarations[index].is_qualified;
        if keeps_head { Rest::Head } else { Rest::Nothing }
    }

    /// `None` if that takes what is known to be needed.
    fn without(&self, run: &[usize], is_thorough: bool) -> Option<Vec<Rest>> {
        let mut rests = self.rests.clone();
        for &index in run.iter().filter(|&&it| self.rests[it] > self.goal(it)) {
            rests[index] = self.goal(index);
        }
        if self.aim == Aim::All {
            self.uses.drop_users(&mut rests, &self.rests);
        }
        if is_thorough {
            self.uses.collect_garbage(&mut rests, &self.roots);
        }
        rests.iter().zip(&self.needs).all(|(rest, need)| rest >= need).then_some(rests)
    }

    /// One of those that nothing mentions any more is needed all the same.
    fn keep_orphans(&mut self, rests: &[Rest]) {
        let mut collected = rests.to_vec();
        self.uses.collect_garbage(&mut collected, &self.roots);
        self.roots.extend((0..rests.len()).filter(|&it| collected[it] != rests[it]));
    }

    fn edit(&self, rests: &[Rest]) -> Edit {
        let (mut patches, mut done) = (Vec::new(), 0);
        for (index, own) in
            self.source.declarations.iter().enumerate().filter(|it| rests[it.0] < self.rests[it.0])
        {
            let (mut range, with): (_, &[u8]) = match &own.body {
                Some(body) if rests[index] == Rest::Head => (self.source.bytes(body), b";"),
                _ => (self.source.bytes(&own.tokens), b""),
            };
            let blanks =
                self.source.text[range.end..].iter().take_while(|it| it.is_ascii_whitespace());
            range.end += if with.is_empty() { blanks.count() } else { 0 };
            if range.start >= done {
                done = range.end;
                patches.push(Patch::new(range, with));
            }
        }
        Edit::Exact(patches)
    }
}
