//! Names the first bad commit, and finds the hunks that descend from it.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use whybroke_schemas::changes::{Changes, FileChange, Hunk, HunkKind, Side, Sides};
use whybroke_schemas::culprits::Origin;
use whybroke_sources::{Repository, Tree};

use crate::bisect::{Mark, bisect};
use crate::trial::{Bench, attempt};
use crate::variant::{Variant, carry, meet};
use crate::workshop::Reading;

#[derive(clap::Args)]
#[command(next_help_heading = "History")]
pub(crate) struct HistoryOptions {
    /// Bisect first, from this revision of the good version
    #[arg(long, value_name = "REV")]
    good: Option<String>,
    /// The revision of the bad version. Edits on top of it count as a last commit
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    bad: String,
    /// The project's folder in its repository
    #[arg(long, value_name = "DIR", default_value = ".")]
    project: PathBuf,
}

pub(crate) struct History<'a> {
    repository: Repository,
    ids: Sides<String>,
    bad: &'a Tree,
    kept: Vec<PathBuf>,
    scratch: PathBuf,
}

/// A commit that may be the first bad one.
pub(crate) struct Candidate {
    /// `None` for the uncommitted edits.
    pub id: Option<String>,
    parent: Option<String>,
}

/// The good version's lines under a culprit.
pub(crate) struct Untouched<'a> {
    pub good: Tree,
    pub changes: &'a Changes,
    pub hunks: &'a [Hunk],
}

impl Untouched<'_> {
    fn holds_in(&self, tree: &Tree) -> Result<bool> {
        let since =
            whybroke_differ::compare_lines(&Sides { good: self.good.clone(), bad: tree.clone() })?;
        let path =
            |file: &FileChange| file.good.as_ref().map_or(file.path(), |it| &it.path).to_owned();
        let touches = |edit: &Hunk, hunk: &Hunk| {
            path(&since.files[edit.file]) == path(&self.changes.files[hunk.file])
                && meet(&edit.lines.good, &hunk.lines.good)
        };
        Ok(!since.hunks.iter().any(|edit| self.hunks.iter().any(|hunk| touches(edit, hunk))))
    }
}

impl<'a> History<'a> {
    pub(crate) fn open(
        options: &HistoryOptions,
        bad: &'a Tree,
        kept: Vec<PathBuf>,
        slots: &Path,
    ) -> Result<Option<History<'a>>> {
        let Some(good) = &options.good else { return Ok(None) };
        let project = std::path::absolute(&options.project)?;
        let repository = Repository::containing(&project)?
            .with_context(|| format!("{} is in no git repository", project.display()))?;
        let names = Sides { good, bad: &options.bad };
        let ids = Sides::try_from_fn(|side| {
            repository
                .commit(names[side])
                .with_context(|| format!("{} is not a git revision", names[side]))
        })?;
        Ok(Some(History { repository, ids, bad, kept, scratch: slots.join("history") }))
    }

    /// The commits that may be the first bad one, or why history cannot tell.
    ///
    /// A commit that fails in another way counts as bad, since a later edit of the faulty lines
    /// changes how they fail. Given the `culprit`, one that has not yet touched it counts as good.
    pub(crate) fn bisect(
        &self,
        bench: &mut Bench,
        culprit: Option<&Untouched>,
    ) -> Result<Result<Vec<Candidate>, &'static str>> {
        let Some(base) = self.repository.merge_base(&self.ids.good, &self.ids.bad) else {
            return Ok(Err("the two versions share no history"));
        };
        if base != self.ids.good && self.judge(bench, &base, None)? != Some(Mark::Good) {
            return Ok(Err(
                "the good version is no ancestor of the bad one, and their merge base does not pass",
            ));
        }
        let commits = self.repository.commits_since(&base, &self.ids.bad)?;
        let mut candidates: Vec<Candidate> = commits
            .iter()
            .map(|(id, parents)| Candidate {
                id: Some(id.clone()),
                parent: parents.first().cloned(),
            })
            .collect();
        let edited = self.tree(&self.ids.bad, "trial")?.digest() != self.bad.digest();
        let numbers: HashMap<&String, usize> =
            commits.iter().map(|it| &it.0).zip(usize::from(edited)..).collect();
        let numbered =
            |ids: &[String]| ids.iter().filter_map(|it| numbers.get(it).copied()).collect();
        let mut parents: Vec<Vec<usize>> = commits.iter().map(|it| numbered(&it.1)).collect();
        if edited {
            candidates.insert(0, Candidate { id: None, parent: Some(self.ids.bad.clone()) });
            parents.insert(0, numbered(std::slice::from_ref(&self.ids.bad)));
        }
        let open = bisect(&parents, |it| {
            self.judge(bench, candidates[it].id.as_deref().unwrap_or_default(), culprit)
        })?;
        Ok(Ok((0..)
            .zip(candidates)
            .filter(|it| open.binary_search(&it.0).is_ok())
            .map(|it| it.1)
            .collect()))
    }

    pub(crate) fn parent_passes(&self, bench: &mut Bench, candidate: &Candidate) -> Result<bool> {
        let mark = candidate.parent.as_ref().map(|id| self.judge(bench, id, None)).transpose()?;
        Ok(mark.flatten() == Some(Mark::Good))
    }

    fn judge(
        &self,
        bench: &mut Bench,
        id: &str,
        culprit: Option<&Untouched>,
    ) -> Result<Option<Mark>> {
        let variant = Variant {
            tree: self.tree(id, "trial")?,
            label: format!("commit {id:.10}"),
            hunks: None,
        };
        if culprit.map(|it| it.holds_in(&variant.tree)).transpose()? == Some(true) {
            return Ok(Some(Mark::Good));
        }
        Ok(attempt(bench, &variant)?.map(|reading| match reading {
            Reading::Passes => Mark::Good,
            Reading::SameFailure | Reading::OtherOutput | Reading::OtherEnd => Mark::Bad,
            Reading::CannotTell | Reading::NoBuild(_) => Mark::Skip,
        }))
    }

    /// The hunks that hold or touch lines that the commit changed, as they stand now.
    pub(crate) fn descendants<'c>(
        &self,
        candidate: &Candidate,
        changes: &'c Changes,
    ) -> Result<Vec<&'c Hunk>> {
        let Some(parent) = &candidate.parent else { return Ok(Vec::from_iter(&changes.hunks)) };
        let commit =
            candidate.id.as_ref().map_or(Ok(self.bad.clone()), |id| self.tree(id, "commit"))?;
        let own = whybroke_differ::compare_lines(&Sides {
            good: self.tree(parent, "parent")?,
            bad: commit.clone(),
        })?;
        let later = whybroke_differ::compare_lines(&Sides { good: commit, bad: self.bad.clone() })?;

        let mut touched: HashMap<&str, Vec<Range<u32>>> = HashMap::new();
        for hunk in &own.hunks {
            let path = own.files[hunk.file].path();
            let moved = later
                .files
                .iter()
                .position(|it| it.good.as_ref().is_some_and(|it| it.path == path));
            let edits: Vec<&Hunk> =
                later.hunks.iter().filter(|it| Some(it.file) == moved).collect();
            let lines = match hunk.kind {
                HunkKind::File => 0..u32::MAX,
                HunkKind::Lines => carry(&hunk.lines.bad, Side::Good, &edits),
            };
            touched.entry(moved.map_or(path, |it| later.files[it].path())).or_default().push(lines);
        }
        let descends = |hunk: &&Hunk| {
            let meets = |it: &Range<u32>| meet(it, &hunk.lines.bad);
            touched.get(changes.files[hunk.file].path()).is_some_and(|all| all.iter().any(meets))
        };
        Ok(changes.hunks.iter().filter(descends).collect())
    }

    /// `None` if that is the good version.
    pub(crate) fn parent_tree(&self, candidate: &Candidate) -> Result<Option<Tree>> {
        let parent = candidate.parent.as_ref().filter(|&id| *id != self.ids.good);
        parent.map(|id| self.tree(id, "base")).transpose()
    }

    pub(crate) fn origin(&self, candidate: &Candidate) -> Result<Origin> {
        let Some(id) = &candidate.id else { return Ok(Origin::Uncommitted) };
        Ok(Origin::Commit { id: id.clone(), subject: self.repository.subject(id)? })
    }

    /// A tree stays readable until its `folder` is used again.
    fn tree(&self, id: &str, folder: &str) -> Result<Tree> {
        let folder = self.scratch.join(folder);
        self.repository.export(id, &folder)?;
        let mut tree = Tree::scan(&folder)?;
        for path in &self.kept {
            tree.take_from(
                self.bad,
                &path.components().filter(|it| it.as_os_str() != ".").collect::<PathBuf>().into(),
            )?;
        }
        Ok(tree)
    }
}
