//! The network of a folder of sources. Its nodes are classes, and the files that hold functions.

mod binaries;
mod calls;
mod certainty;
mod index;
mod machine_code;
mod traces;
mod typing;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;
use whybroke_schemas::impact::{Edge, Network, Node};
use whybroke_sources::Version;

pub(crate) use self::binaries::Binaries;
use self::index::{Index, Member};
use crate::code::ParsedFile;

/// The stack size of the threads that read sources. It is large because they recurse over the
/// syntax tree.
const STACK_BYTES: usize = 128 << 20;

#[derive(Default)]
pub(crate) struct Extraction {
    pub network: Network,
    /// The calls that may reach the project's own code, but could not be resolved.
    pub unresolved: Vec<(String, u32)>,
    pub calls: usize,
    /// How many binaries hold code of these sources.
    pub binaries: usize,
    /// The ends of the edges that have a call of a virtual method.
    virtual_edges: BTreeSet<(usize, usize)>,
    pub warnings: Vec<String>,
    /// By file, the lines of each class and method, with its node.
    places: HashMap<String, Vec<(RangeInclusive<u32>, usize)>>,
}

/// Maps each class and each member to its node in the network. Not every class has one.
struct Nodes {
    of_class: Vec<Option<usize>>,
    of_member: Vec<Option<usize>>,
}

impl Extraction {
    pub(crate) fn of(
        folder: &Path,
        binaries: &Binaries,
        traces: &[&Path],
        jobs: usize,
    ) -> Result<Extraction> {
        let files = Version::Folder(folder.to_owned()).files_on_disk()?;
        Extraction::of_files(folder, &files, binaries, traces, jobs)
    }

    /// The same for only these files of the folder.
    pub(crate) fn of_files(
        folder: &Path,
        files: &[PathBuf],
        binaries: &Binaries,
        traces: &[&Path],
        jobs: usize,
    ) -> Result<Extraction> {
        let is_source = |it: &&PathBuf| {
            ParsedFile::is_source(&it.to_string_lossy()) && folder.join(it).is_file()
        };
        let (files, large): (Vec<_>, Vec<_>) = files.iter().filter(is_source).partition(|it| {
            folder
                .join(it)
                .metadata()
                .is_ok_and(|it| it.len() as usize <= whybroke_syntax::SOURCE_SIZE_LIMIT)
        });
        let read = |path: &PathBuf| {
            let source = std::fs::read(folder.join(path))
                .with_context(|| format!("cannot read {}", path.display()))?;
            Ok(ParsedFile::read(&path.to_string_lossy(), &source))
        };
        let threads =
            rayon::ThreadPoolBuilder::new().num_threads(jobs).stack_size(STACK_BYTES).build()?;
        let mut extraction = threads.install(|| {
            files
                .into_par_iter()
                .map(read)
                .collect::<Result<Vec<ParsedFile>>>()
                .map(|it| Extraction::join(&it))
        })?;
        let limit = whybroke_syntax::SOURCE_SIZE_LIMIT >> 20;
        extraction.warnings.extend(
            large.iter().map(|it| {
                format!("{} is left out, as it is larger than {limit} MiB", it.display())
            }),
        );
        extraction.follow(binaries);
        extraction.learn_from(traces)?;
        extraction.settle();
        Ok(extraction)
    }

    /// Finds the node of the innermost class or method at a line. If there is none, it gives every
    /// node that has code in the file.
    pub(crate) fn nodes_at(&self, file: &str, line: u32) -> BTreeSet<usize> {
        let all = || self.places.get(file).into_iter().flatten().map(|it| it.1).collect();
        self.innermost(file, line).map_or_else(all, |it| [it].into())
    }

    fn innermost(&self, file: &str, line: u32) -> Option<usize> {
        let around = self.places.get(file)?.iter().filter(|it| it.0.contains(&line));
        Some(around.min_by_key(|it| it.0.end() - it.0.start())?.1)
    }

    fn join(units: &[ParsedFile]) -> Extraction {
        let flaws = units.iter().filter_map(|it| Some((&it.path, it.error?)));
        let warnings = flaws
            .map(|(path, line)| {
                format!("{path} does not parse at line {line}, so calls may be missing")
            })
            .collect();
        let (index, mut extraction) =
            (Index::new(units), Extraction { warnings, ..Extraction::default() });
        let nodes = extraction.add_nodes(&index);
        calls::add_edges(&mut extraction, units, &index, &nodes);
        extraction
    }

    /// Adds the network's nodes. A struct without methods is only data, so it gets none.
    fn add_nodes(&mut self, index: &Index) -> Nodes {
        let class_name = |class: usize| {
            let (own, scope) = index.classes[class];
            if scope.unit.is_java { own.name.clone() } else { own.name.replace('.', "::") }
        };
        let name_of = |it: &Member| {
            let has_file = it.method.body.is_some() && !it.scope.unit.is_java;
            it.class.map(class_name).or(has_file.then(|| it.scope.unit.path.clone()))
        };
        let java =
            (0..index.classes.len()).filter(|&it| index.classes[it].1.unit.is_java).map(class_name);
        let names = BTreeSet::from_iter(java.chain(index.members.iter().filter_map(name_of)));
        let numbers: BTreeMap<&String, usize> = names.iter().zip(0..).collect();
        let nodes = Nodes {
            of_class: (0..index.classes.len())
                .map(|it| numbers.get(&class_name(it)).copied())
                .collect(),
            of_member: index.members.iter().map(|it| numbers.get(&name_of(it)?).copied()).collect(),
        };
        let classes =
            index.classes.iter().map(|it| (it.1, it.0.lines.clone())).zip(&nodes.of_class);
        let members = index
            .members
            .iter()
            .map(|it| (it.scope, it.method.lines.0..=it.method.lines.1))
            .zip(&nodes.of_member);
        for ((scope, lines), node) in classes.chain(members) {
            self.places
                .entry(scope.unit.path.clone())
                .or_default()
                .extend(node.map(|it| (lines, it)));
        }
        self.network.nodes = names.into_iter().map(|name| Node { name, needs_all: true }).collect();
        nodes
    }

    /// Marks the nodes that need only one of their inputs: those that have several, of which none
    /// is mandatory.
    fn settle(&mut self) {
        let Network { nodes, edges } = &mut self.network;
        edges.sort_by_key(|it| (it.from, it.to));
        let met: BTreeSet<_> = edges
            .iter()
            .filter(|it| it.mandatory)
            .filter_map(|it| Some((it.from, it.choice?)))
            .collect();
        let mut inputs = vec![(0, false); nodes.len()];
        for Edge { from, to, mandatory, choice, .. } in edges {
            choice.take_if(|it| met.contains(&(*from, *it)));
            inputs[*to] = (inputs[*to].0 + 1, inputs[*to].1 || *mandatory);
        }
        for (node, (count, has_mandatory)) in nodes.iter_mut().zip(inputs) {
            node.needs_all = count < 2 || has_mandatory;
        }
    }
}
