//! Puts the sites of all of a build's binaries together into one plan.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use indexmap::IndexSet;
use rayon::prelude::*;
use whybroke_schemas::Digest;
use whybroke_schemas::build::Build;
use whybroke_schemas::plan::{Module, Plan, Probe};
use whybroke_schemas::points::{
    Enumerators, Function, Point, PointKind, Points, ValueKind, Variable,
};

use crate::binary::Binary;
use crate::script::Script;
use crate::sites::{Site, sites};
use crate::targets::Targets;
use crate::unit::Unit;
use crate::variables::{Reading, Words};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    /// The first visit to each line, and no values.
    Coverage,
    Values {
        library_calls: bool,
    },
}

/// What one binary holds.
#[derive(Default)]
struct Survey {
    digest: Digest,
    symbols: Vec<(u64, String)>,
    /// The target functions, by address.
    targets: BTreeMap<u64, (Function, Vec<Site>)>,
    /// The names of all functions from the project's own sources.
    own_functions: HashSet<String>,
    warnings: BTreeSet<String>,
}

/// Each word of a source file, with its line.
struct SourceWords {
    lines: Vec<(u32, String)>,
    all: HashSet<String>,
}

pub(crate) fn plan(build: &Build, targets: &Targets, detail: Detail) -> Result<Plan> {
    let sources: HashMap<&String, SourceWords> = targets
        .files()
        .map(|file| Ok((file, source_words(&build.root.join(file))?)))
        .collect::<Result<_>>()?;
    let surveys: Vec<Survey> = (build.binaries.par_iter())
        .map(|path| {
            survey(build, path, targets, &sources, detail)
                .with_context(|| format!("cannot read {}", build.root.join(path).display()))
        })
        .collect::<Result<_>>()?;
    let is_recorded = |site: &&Site| match (&site.kind, detail) {
        (kind, Detail::Coverage) => *kind == PointKind::Line,
        (PointKind::Call(name), Detail::Values { library_calls }) => {
            library_calls || surveys.iter().any(|it| it.own_functions.contains(name))
        }
        _ => true,
    };

    let mut tables = Tables::default();
    let mut script = Script::new();
    let mut modules = Vec::new();
    for (path, survey) in build.binaries.iter().zip(&surveys).filter(|it| !it.1.targets.is_empty())
    {
        script.module(path);
        let mut probes = Vec::new();
        for (function, sites) in survey.targets.values() {
            script.function(function);
            for site in sites.iter().filter(is_recorded) {
                let probe = tables.probe(function, site);
                script.probe(&probe, site);
                probes.push(probe);
            }
        }
        probes.sort_by_key(|probe| probe.address);
        let Survey { digest, symbols, .. } = survey;
        modules.push(Module {
            path: path.clone(),
            digest: *digest,
            probes,
            symbols: symbols.clone(),
        });
    }

    let mut warnings: BTreeSet<String> =
        surveys.iter().flat_map(|it| it.warnings.clone()).collect();
    if surveys.iter().all(|survey| survey.own_functions.is_empty()) {
        warnings.insert(
            "the build made no native program with debug information, so nothing was traced"
                .to_owned(),
        );
    } else if modules.is_empty() {
        warnings.insert(
            "the changes affect no function of the built programs, so nothing was traced"
                .to_owned(),
        );
    }
    let Tables { functions, points, enums } = tables;
    let points = Points {
        functions: Vec::from_iter(functions),
        points: Vec::from_iter(points),
        enums: Vec::from_iter(enums),
    };
    Ok(Plan {
        tree: build.tree,
        points,
        modules,
        first_hit_only: detail == Detail::Coverage,
        script: script.finish(),
        warnings: Vec::from_iter(warnings),
    })
}

fn source_words(path: &Path) -> Result<SourceWords> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let tokens = whybroke_syntax::tokens(&bytes);
    let lines: Vec<_> =
        tokens.iter().filter(|it| it.is_word()).map(|it| (it.line, it.name())).collect();
    Ok(SourceWords { all: lines.iter().map(|it| it.1.clone()).collect(), lines })
}

fn survey(
    build: &Build,
    path: &Path,
    targets: &Targets,
    sources: &HashMap<&String, SourceWords>,
    detail: Detail,
) -> Result<Survey> {
    let bytes = fs::read(build.root.join(path))?;
    let binary = Binary::parse(&bytes)?;
    let mut survey = Survey { digest: Digest::of(&bytes), ..Survey::default() };
    if !binary.is_x86_64() {
        survey
            .warnings
            .insert(format!("{} is not for x86-64, so it was not traced", path.display()));
        return Ok(survey);
    }
    let dwarf = binary.dwarf();
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let parsed = dwarf.unit(header)?;
        let unit = Unit::read(parsed.unit_ref(&dwarf), &build.root)?;
        for function in &unit.functions {
            let address = function.ranges[0].start;
            let Some(name) = binary.name_at(address) else { continue };
            survey.own_functions.insert(name.clone());
            let Some(target) = targets.at(&function.file, function.line) else { continue };
            if survey.targets.contains_key(&address) {
                continue;
            }
            if unit.is_optimised() && !build.recipe.keep_optimisation {
                survey.warnings.insert(format!(
                    "{} was compiled with optimisation, past the compiler shim, so values may be \
                     missing; let the build find its compiler on PATH",
                    function.file
                ));
            }
            let source = &sources[&function.file];
            let index = |line| source.lines.partition_point(|it| it.0 < line);
            let own = &source.lines[index(*target.lines.start())..index(target.lines.end() + 1)];
            let words =
                Words { function: &own.iter().map(|it| it.1.clone()).collect(), file: &source.all };
            let sites = sites(
                &binary,
                &unit,
                function,
                target,
                (detail != Detail::Coverage).then_some(&words),
            )?;
            let (file, line) = (function.file.clone(), function.line);
            survey.targets.insert(
                address,
                (Function { file, line, name, one_sided: target.one_sided }, sites),
            );
        }
    }
    if !survey.targets.is_empty() {
        survey.symbols = binary.symbols();
    }
    Ok(survey)
}

#[derive(Default)]
struct Tables {
    functions: IndexSet<Function>,
    points: IndexSet<Point>,
    enums: IndexSet<Enumerators>,
}

impl Tables {
    fn probe(&mut self, function: &Function, site: &Site) -> Probe {
        let variable = |reading: &Reading| Variable {
            name: reading.name.clone(),
            kind: match &reading.scalar.enumerators {
                Some(enumerators) => ValueKind::Enum(number(&mut self.enums, enumerators)),
                None => reading.scalar.kind,
            },
            mentioned: reading.mentioned,
        };
        let variables = site.readings.iter().map(variable).collect();
        let function = number(&mut self.functions, function);
        Probe {
            address: site.address,
            point: number(
                &mut self.points,
                &Point { function, line: site.line, kind: site.kind.clone(), variables },
            ),
            frame: site.frame,
            loop_head: site.loop_head,
            captures: site.readings.iter().map(|reading| reading.capture.clone()).collect(),
        }
    }
}

/// Numbers distinct items in order of first sight.
fn number<T: Clone + Eq + std::hash::Hash>(table: &mut IndexSet<T>, item: &T) -> u32 {
    table.get_index_of(item).unwrap_or_else(|| table.insert_full(item.clone()).0) as u32
}
