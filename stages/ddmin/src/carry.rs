//! Carries the revert of the first bad commit forward, and finds a revert of the bad version.

use std::ffi::{OsStr, OsString};
use std::sync::Mutex;

use anyhow::Result;
use whybroke_delta_debugging::{Builder, Outcome as Effect, Tester};
use whybroke_differ::{Carrier, Cut, Span, compare};
use whybroke_schemas::Bytes;
use whybroke_schemas::changes::{Changes, FileVersion, Hunk, HunkKind, Side, Sides};
use whybroke_schemas::culprits::{Carried, Culprit, Culprits};
use whybroke_schemas::outcomes::Outcome;
use whybroke_sources::Tree;

use crate::cause::{Effort, Investigation};
use crate::experiment::Experiment;
use crate::setting::Setting;
use crate::variant::{Variant, Variants, meet};

/// A fault as it went in.
pub(crate) struct Introduced<'i> {
    /// Between the commit's parent and the commit.
    pub changes: &'i Changes,
    pub culprit: &'i Culprit,
    /// Between the commit and the bad version.
    pub since: &'i Changes,
}

impl Introduced<'_> {
    pub(crate) fn carry(
        &self,
        setting: &Setting,
        mut open: Vec<&Outcome>,
        found: &mut Culprits,
    ) -> Result<()> {
        let mut hunks = Vec::from_iter(self.culprit.hunks.iter().map(|it| &it.hunk));
        hunks.sort_by_key(|it| {
            (it.file, it.kind == HunkKind::Lines, it.lines.bad.start, it.lines.bad.end)
        });
        let carrier = Carrier::new(&self.since.files);
        let span = |hunk: &Hunk| {
            carrier.carry(self.changes.files[hunk.file].path(), hunk.lines.bad.clone())
        };
        let spans = Vec::from_iter(hunks.iter().filter_map(|&hunk| Some((hunk, span(hunk)?))));
        let transplant =
            Variant { tree: self.transplant(&setting.bad, &hunks, &spans)?, hunks: hunks.len() };
        let commit = Variants { changes: self.since, bad: &setting.bad }.good().tree;
        let twin = Variants { changes: self.changes, bad: &commit }.reverting(&hunks).tree;

        while let Some(&target) = open.first() {
            let is_cured = cures(setting, &transplant, target, found.culprits.len() + 1)?;
            let good = if is_cured { transplant.tree.clone() } else { twin.clone() };
            let changes = compare(&Sides { good, bad: setting.bad.clone() }, Cut::ByLine)?;
            let descends = |hunk: &Hunk| {
                spans.iter().any(|(_, it)| {
                    it.file == changes.files[hunk.file].path() && meet(&it.new, &hunk.lines.bad)
                })
            };
            let effort = if is_cured { Effort::Confirming } else { Effort::Modest(&descends) };
            if let Some(culprit) =
                Investigation::new(setting, &changes).explain(&mut open, effort, found)?
            {
                let descends = is_cured
                    || culprit.minimal && culprit.hunks.iter().any(|it| descends(&it.hunk));
                found.culprits.push(with_files(culprit, &changes, descends));
            }
        }
        Ok(())
    }

    /// The bad version, with the twin's text wherever the lines of the hunks now stand.
    fn transplant(&self, bad: &Tree, hunks: &[&Hunk], spans: &[(&Hunk, Span)]) -> Result<Tree> {
        let mut spans = Vec::from_iter(spans.iter().filter(|it| it.0.kind == HunkKind::Lines));
        spans.sort_by_key(|(hunk, span)| {
            (&span.file, span.new.start, span.new.end, hunk.lines.bad.start)
        });
        let mut tree = bad.clone();
        for in_file in spans.chunk_by(|a, b| a.1.file == b.1.file) {
            let path = OsString::from(&in_file[0].1.file);
            let content = bad.read(&path)?;
            let lines = Vec::from_iter(content.split_inclusive(|&it| it == b'\n'));
            let (mut text, mut copied) = (Vec::<&[u8]>::new(), 0);
            // One later edit may have reached into several hunks.
            for group in in_file.chunk_by(|a, b| {
                a.0.file == b.0.file
                    && b.1.old.start < a.1.old.end
                    && a.0.lines.bad.end <= b.0.lines.bad.start
            }) {
                let ((first, start), (_, end)) = (group[0], group[group.len() - 1]);
                let file = &self.changes.files[first.file];
                let (parent, commit) = (file.lines(Side::Good), file.lines(Side::Bad));
                text.extend(lines.get(copied..start.new.start as usize).unwrap_or_default());
                let mut next = start.old.start as usize;
                for (hunk, _) in group {
                    text.extend(&commit[next..hunk.span(Side::Bad).start]);
                    text.extend(hunk.restored(&parent));
                    next = hunk.span(Side::Bad).end;
                }
                text.extend(&commit[next..end.old.end as usize]);
                copied = copied.max(end.new.end as usize);
            }
            text.extend(&lines[copied..]);
            tree.put(&FileVersion {
                path: in_file[0].1.file.clone(),
                mode: bad.files[&path].mode,
                bytes: Bytes(text.concat()),
            });
        }
        for file in hunks
            .iter()
            .filter(|it| it.kind == HunkKind::File)
            .map(|it| &self.changes.files[it.file])
        {
            let now = OsString::from(file.path());
            let kept = (file.compares_by_line() && tree.files.contains_key(&now))
                .then(|| tree.read(&now))
                .transpose()?;
            tree.files.remove(OsStr::new(file.path()));
            if let Some(old) = &file.good {
                tree.put(&FileVersion {
                    bytes: kept.clone().map_or_else(|| old.bytes.clone(), Bytes),
                    ..old.clone()
                });
            }
        }
        Ok(tree)
    }
}

fn cures(setting: &Setting, variant: &Variant, target: &Outcome, cause: usize) -> Result<bool> {
    if variant.tree.digest() == setting.bad.digest()
        || setting.builds_left().is_some_and(|it| it < 2)
    {
        return Ok(false);
    }
    // It is likely to be the answer, so it is built as the answer is checked.
    // One trial is worth making even past the user's time, since the other way gives a far larger revert.
    let tried = Mutex::default();
    let experiment = Experiment::new(&setting.checker, cause, target, &tried);
    let effect = experiment.build(0, variant)?.ok().map(|it| experiment.test(0, it)).transpose()?;
    Ok(effect == Some(Effect::Shows))
}

/// Makes a culprit independent of the changes that it was found in.
fn with_files(mut culprit: Culprit, changes: &Changes, descends: bool) -> Culprit {
    let mut used = Vec::from_iter(culprit.hunks.iter().map(|it| it.hunk.file));
    used.sort_unstable();
    used.dedup();
    for hunk in culprit.hunks.iter_mut().map(|it| &mut it.hunk) {
        (hunk.file, hunk.affects, hunk.needs) =
            (used.partition_point(|&it| it < hunk.file), Vec::new(), Vec::new());
    }
    let files = used.into_iter().map(|it| changes.files[it].clone()).collect();
    Culprit { carried: Some(Carried { files, descends }), ..culprit }
}
