//! Which hunks must be reverted together: what syntax says, and what failed builds have taught.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use whybroke_delta_debugging::Deltas;
use whybroke_schemas::changes::{Changes, Hunk};

use crate::diagnostics::{Diagnostic, diagnostics};

/// One error teaches at most this many new companions, the nearest.
const COMPANIONS: usize = 8;

#[derive(Clone)]
pub(crate) struct Dependencies<'a> {
    changes: &'a Changes,
    needs: Vec<BTreeSet<usize>>,
}

impl<'a> Dependencies<'a> {
    pub(crate) fn new(changes: &'a Changes) -> Dependencies<'a> {
        let needs = changes.hunks.iter().map(|hunk| hunk.needs.iter().copied().collect()).collect();
        Dependencies { changes, needs }
    }

    /// The roots, and all that they need.
    pub(crate) fn closure(&self, roots: impl IntoIterator<Item = usize>) -> Deltas {
        let mut all = BTreeSet::new();
        let mut queue: Vec<usize> = roots.into_iter().collect();
        while let Some(hunk) = queue.pop() {
            if all.insert(hunk) {
                queue.extend(&self.needs[hunk]);
            }
        }
        Vec::from_iter(all)
    }

    /// Orders the hunks by whether each is favoured, and then by its score. Among near equals, one
    /// that needs few others comes first.
    pub(crate) fn rank(&self, keys: &[(bool, f64)]) -> Vec<usize> {
        let weighed =
            |index: usize| keys[index].1 / (1.0 + (self.closure([index]).len() as f64).ln());
        let scores: Vec<f64> = (0..keys.len()).map(weighed).collect();
        let mut ranking: Vec<usize> = (0..keys.len()).collect();
        ranking.sort_by(|&a, &b| keys[b].0.cmp(&keys[a].0).then(scores[b].total_cmp(&scores[a])));
        ranking
    }

    /// The hunks whose needs are all among those that stay.
    pub(crate) fn trim(&self, mut hunks: Deltas) -> Deltas {
        loop {
            let is_met =
                |hunk: &usize| self.needs[*hunk].iter().all(|it| hunks.binary_search(it).is_ok());
            let met: Deltas = hunks.iter().copied().filter(is_met).collect();
            if met.len() == hunks.len() {
                return met;
            }
            hunks = met;
        }
    }

    /// Reverting `reverted` failed with this output, and reverting `within` is known to build.
    /// Returns whether that showed a new need.
    pub(crate) fn learn(&mut self, reverted: &[usize], within: &[usize], output: &str) -> bool {
        let mut learned = false;
        for diagnostic in diagnostics(output) {
            let (mut at, circles) = self.circles(&diagnostic, reverted);
            // The wider circles are guesses, which only the first error is worth.
            let reach = if learned { 3 } else { circles.len() };
            // A compiler names only the first use in a function of a name that is gone.
            let is_kept = |hunk: &usize| reverted.binary_search(hunk).is_err();
            if at.iter().any(is_kept) {
                at.extend(circles[1].iter().copied().filter(is_kept));
            }
            let mut related = at.clone();
            for circle in circles.into_iter().take(reach) {
                related.extend(circle);
                let (inside, outside): (Vec<usize>, Vec<usize>) =
                    related.iter().partition(|it| reverted.binary_search(it).is_ok());
                let outside: Vec<usize> =
                    outside.into_iter().filter(|it| within.binary_search(it).is_ok()).collect();
                if !inside.is_empty() && !outside.is_empty() {
                    self.add_needs(preferring(&at, inside), preferring(&at, outside));
                    learned = true;
                    break;
                }
            }
        }
        learned
    }

    fn add_needs(&mut self, inside: Vec<usize>, mut outside: Vec<usize>) {
        outside.sort_by_key(|&hunk| inside.iter().map(|it| it.abs_diff(hunk)).min());
        for hunk in outside.into_iter().take(COMPANIONS) {
            let nearest = inside.iter().min_by_key(|it| it.abs_diff(hunk));
            self.needs[*nearest.expect("there is a hunk inside")].insert(hunk);
        }
    }

    /// The hunks that the error is in, and ever wider circles of hunks that may have to do with it.
    fn circles(
        &self,
        diagnostic: &Diagnostic,
        reverted: &[usize],
    ) -> (BTreeSet<usize>, [Vec<usize>; 8]) {
        let hunks = &self.changes.hunks;
        let spots: Vec<Spot> = diagnostic
            .places
            .iter()
            .filter_map(|(path, line)| self.locate(path, *line, reverted))
            .collect();
        let has_name =
            |names: &[String]| diagnostic.names.iter().any(|it| names.binary_search(it).is_ok());
        let is_near = |hunk: &Hunk| {
            spots.iter().any(|it| {
                it.file == hunk.file
                    && it.function.is_some()
                    && it.function == hunk.function.as_ref()
            })
        };
        let all = |holds: &dyn Fn(usize, &Hunk) -> bool| {
            (0..hunks.len()).filter(|&it| holds(it, &hunks[it])).collect()
        };
        // A local of another function only shares the name.
        let is_visible = |hunk: &Hunk| {
            hunk.function
                .as_ref()
                .is_none_or(|it| diagnostic.names.iter().any(|name| it.ends_with(name)))
                || is_near(hunk)
        };
        let shares_file =
            |hunk: &Hunk| spots.is_empty() || spots.iter().any(|it| it.file == hunk.file);
        let circles = [
            all(&|_, hunk| has_name(&hunk.defines) && is_visible(hunk)),
            all(&|_, hunk| has_name(&hunk.uses) && is_near(hunk)),
            all(&|_, hunk| has_name(&hunk.uses) && hunk.function.is_none() && shares_file(hunk)),
            all(&|_, hunk| is_near(hunk)),
            all(&|_, hunk| has_name(&hunk.defines) || has_name(&hunk.uses) && shares_file(hunk)),
            all(&|_, hunk| hunk.function.is_none() && !hunk.inert && shares_file(hunk)),
            all(&|_, hunk| has_name(&hunk.uses)),
            all(&|index, hunk| {
                spots.iter().any(|it| it.file == hunk.file && it.next.abs_diff(index) <= 2)
            }),
        ];
        (spots.iter().filter(|it| it.is_in_hunk).map(|it| it.next).collect(), circles)
    }

    /// Finds a line of the variant among the hunks.
    fn locate(&self, path: &str, line: u32, reverted: &[usize]) -> Option<Spot<'a>> {
        let changes = self.changes;
        let tail: PathBuf =
            Path::new(path).components().filter(|it| matches!(it, Component::Normal(_))).collect();
        let fits = |own: &str| tail.ends_with(own) || Path::new(own).ends_with(&tail);
        let file = changes
            .files
            .iter()
            .position(|it| it.good.iter().chain(&it.bad).any(|it| fits(&it.path)))?;
        let mut next = changes.hunks.partition_point(|hunk| hunk.file < file);
        // The line as the bad version would number it, given the hunks so far.
        let mut line = i64::from(line);
        while let Some(hunk) = changes
            .hunks
            .get(next)
            .filter(|it| it.file == file && i64::from(it.lines.bad.start) < line)
        {
            let shown = if reverted.binary_search(&next).is_ok() {
                &hunk.lines.good
            } else {
                &hunk.lines.bad
            };
            if line <= i64::from(hunk.lines.bad.start) + shown.len() as i64 {
                return Some(Spot {
                    file,
                    next,
                    is_in_hunk: true,
                    function: hunk.function.as_ref(),
                });
            }
            line += hunk.lines.bad.len() as i64 - shown.len() as i64;
            next += 1;
        }
        let path = changes.files[file].path();
        let holder = changes
            .functions
            .iter()
            .find(|it| it.places.bad.as_ref().is_some_and(|it| it.contains(path, line as u32)));
        Some(Spot { file, next, is_in_hunk: false, function: holder.map(|it| &it.name) })
    }
}

struct Spot<'a> {
    file: usize,
    /// The hunk that holds the line, or else the first after it.
    next: usize,
    is_in_hunk: bool,
    function: Option<&'a String>,
}

fn preferring(at: &BTreeSet<usize>, mut hunks: Vec<usize>) -> Vec<usize> {
    if hunks.iter().any(|it| at.contains(it)) {
        hunks.retain(|it| at.contains(it));
    }
    hunks
}
