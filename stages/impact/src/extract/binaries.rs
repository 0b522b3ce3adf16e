//! Takes the edges of C and C++ from a build, where the compiler has resolved each name.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;
use walkdir::WalkDir;
use whybroke_schemas::impact::{Edge, Site};
use whybroke_sources::OWN_FOLDER_MARK;

use super::Extraction;
use super::machine_code::{Callee, MachineCode, SourceLine};

#[derive(Default)]
pub(crate) struct Binaries {
    /// Any that is no program or library with debug information is passed over.
    pub files: Vec<PathBuf>,
    /// Where the compiler has found the project's sources.
    pub root: PathBuf,
}

impl Binaries {
    pub(crate) fn under(places: &[PathBuf], root: &Path) -> Result<Binaries> {
        let mut files = Vec::new();
        for place in places {
            place.metadata().with_context(|| format!("cannot read {}", place.display()))?;
            let walk = WalkDir::new(place).sort_by_file_name().into_iter();
            let entries = walk.filter_entry(|it| {
                it.file_name() != ".git" && !it.path().join(OWN_FOLDER_MARK).exists()
            });
            let may_run = |it: &walkdir::DirEntry| {
                it.file_type().is_file()
                    && (it.metadata().is_ok_and(|it| it.permissions().mode() & 0o111 != 0)
                        || it.file_name().to_string_lossy().contains(".so"))
            };
            files.extend(entries.flatten().filter(may_run).map(walkdir::DirEntry::into_path));
        }
        Ok(Binaries { files, root: root.canonicalize()? })
    }

    /// The first source that was edited after the binary was made, so that its lines no longer fit.
    fn newer_source<'c>(&self, binary: &Path, code: &'c MachineCode) -> Option<&'c String> {
        let time = |path: &Path| fs::metadata(path).and_then(|it| it.modified()).ok();
        code.sources.iter().find(|it| time(&self.root.join(it)) > time(binary))
    }
}

impl Extraction {
    /// Where a file has code in a binary, its edges are the calls there. The sources still say
    /// which of those are certain, and which calls are virtual.
    pub(super) fn follow(&mut self, binaries: &Binaries) {
        let files = binaries.files.par_iter();
        let found: Vec<_> = files
            .filter_map(|it| Some((it, MachineCode::read(it, &binaries.root).ok()?)))
            .collect();
        let bare = found.iter().find(|it| it.1.is_none()).map(|it| it.0.display());
        self.warnings.extend(
            bare.map(|it| {
                format!("{it} has no debug information, and was not used; build with -g")
            }),
        );
        let mut all =
            Vec::from_iter(found.into_iter().filter_map(|(path, code)| Some((path, code?))));
        all.retain(|(path, code)| match binaries.newer_source(path, code) {
            Some(source) => {
                self.warnings.push(format!(
                    "{} is older than {source}, and was not used; build it again",
                    path.display()
                ));
                false
            }
            None => !code.sources.is_empty(),
        });
        self.binaries = all.len();
        let exports = HashMap::<_, _>::from_iter(all.iter().flat_map(|it| &it.1.exports));
        let node = |it: &SourceLine| self.innermost(&it.file, it.line);
        let mut calls = BTreeMap::new();
        for (site, callee) in all.iter().flat_map(|it| &it.1.calls) {
            let (name, start) = match callee {
                Callee::Local(name, start) => (name, Some(start)),
                Callee::Imported(name) => (name, exports.get(name).copied()),
            };
            if let Some(ends) = node(site).zip(start.and_then(node)).filter(|it| it.0 != it.1) {
                let callee = || {
                    addr2line::demangle_auto(name.into(), None)
                        .split('(')
                        .next()
                        .unwrap_or(name)
                        .to_owned()
                };
                calls.entry(ends).or_insert_with(|| Site {
                    file: site.file.to_string(),
                    line: site.line,
                    callee: callee(),
                });
            }
        }
        let built = HashSet::<&String>::from_iter(all.iter().flat_map(|it| &it.1.sources));
        let mut lost_choices = BTreeSet::new();
        self.network.edges.retain_mut(|edge| {
            let is_built = edge.site.as_ref().is_some_and(|it| built.contains(&it.file));
            let is_direct = calls.remove(&(edge.from, edge.to)).is_some();
            edge.is_dispatch = if is_built || is_direct { !is_direct } else { edge.is_dispatch };
            let stays =
                is_direct || !is_built || self.virtual_edges.contains(&(edge.from, edge.to));
            lost_choices.extend(edge.choice.filter(|_| !stays));
            stays
        });
        self.network
            .edges
            .iter_mut()
            .for_each(|it| _ = it.choice.take_if(|it| lost_choices.contains(it)));
        self.network.edges.extend(calls.into_iter().map(|((from, to), site)| Edge {
            from,
            to,
            site: Some(site),
            ..Edge::default()
        }));
    }
}
