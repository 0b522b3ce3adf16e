//! Undoes the first bad commit itself, where earlier commits have changed the same lines.
//!
//! Those may have mended the lines, or adapted them to changes elsewhere. Going back to the good
//! version's would then need all of that reverted too.

use anyhow::Result;
use whybroke_differ::Cut;
use whybroke_schemas::Bytes;
use whybroke_schemas::changes::{Changes, FileChange, Hunk, HunkKind, Side, Sides};

use crate::cause::Investigation;
use crate::dependencies::Dependencies;
use crate::leads::Lead;
use crate::search::Search;
use crate::trial::Bench;
use crate::variant::{Variants, carry, same_functions};

impl Investigation<'_> {
    /// `None` leaves the matter to the search over all changes.
    pub(crate) fn undo(&self, bench: &mut Bench, lead: &Lead) -> Result<Option<Vec<Hunk>>> {
        let (Some(history), variants) = (&self.history, self.variants) else { return Ok(None) };
        let Some(parent) = history.parent_tree(&lead.candidate)? else { return Ok(None) };
        let trees = Sides { good: parent, bad: variants.bad.clone() };
        let lines = whybroke_differ::compare_lines(&trees)?;
        let written = history.descendants(&lead.candidate, &lines)?;
        let undone = Variants { changes: &lines, ..variants }.reverting(&written);
        if undone.tree.digest() == variants.reverting(&lead.hunks).tree.digest() {
            return Ok(None);
        }

        let since = whybroke_differ::compare(&trees, Cut::ByLine)?;
        let test = &bench.tester.target.test.name;
        let key = |hunk: &Hunk| {
            let is_written =
                written.iter().any(|it| it.file == hunk.file && it.lines == hunk.lines);
            (is_written, self.coverage.suspicion(&since, hunk, test).score)
        };
        let mut dependencies = Dependencies::new(&since);
        let ranking = dependencies.rank(&Vec::from_iter(since.hunks.iter().map(key)));
        let nearer = Variants { changes: &since, ..variants };
        let mut search = Search { bench, variants: nearer, dependencies: &mut dependencies };
        Ok(search.isolate_among(&ranking, written.len())?.and_then(|found| {
            nearer.hunks(&found).iter().map(|it| adopted(it, &since, variants.changes)).collect()
        }))
    }
}

/// A hunk of `since` as one of `changes`, which end in the same version. `None` for a whole file.
fn adopted(hunk: &Hunk, since: &Changes, changes: &Changes) -> Option<Hunk> {
    let own = Some(&since.files[hunk.file]).filter(|_| hunk.kind == HunkKind::Lines)?;
    let is_same = |it: &FileChange| it.path() == own.path() && it.compares_by_line();
    let file = changes.files.iter().position(is_same)?;
    let edits = changes.hunks.iter().filter(|it| it.file == file && it.kind == HunkKind::Lines);
    let good = carry(&hunk.lines.bad, Side::Bad, &Vec::from_iter(edits));
    let mut adopted = Hunk {
        file,
        lines: Sides { good, bad: hunk.lines.bad.clone() },
        affects: same_functions(&hunk.affects, since, changes),
        needs: Vec::new(),
        ..hunk.clone()
    };
    let lines = hunk.restored(&own.lines(Side::Good));
    if lines != adopted.restored(&changes.files[file].lines(Side::Good)) {
        adopted.earlier = Some(lines.iter().map(|it| Bytes(it.to_vec())).collect());
    }
    Some(adopted)
}
