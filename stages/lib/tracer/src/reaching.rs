//! Finds which of some addresses a test reaches, with a breakpoint that is lifted at its first hit.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use whybroke_cli::Work;
use whybroke_schemas::Digest;
use whybroke_schemas::build::Build;
use whybroke_schemas::expr::{Expr, register};
use whybroke_schemas::outcomes::Outcome;
use whybroke_schemas::plan::{Capture, Layout, Module, Plan, Probe, Purpose, Routine};
use whybroke_schemas::points::{Function, Point, PointKind, Points};
use whybroke_schemas::trace::{Item, Preamble, TraceReader, TraceWriter};

use crate::BackEnd;
use crate::native::{Native, Options};
use crate::recorder::{Recorder, Recording};
use crate::stream::Sink;
use crate::trial::Trial;

/// The places to watch in one program or library.
pub struct Sites {
    /// Relative to the build's root.
    pub path: PathBuf,
    /// Offsets from its first byte, each with the number of a group.
    pub offsets: Vec<(u64, u32)>,
}

/// The groups of which some of the tests reach a place.
pub fn reached(build: &Build, sites: Vec<Sites>, tests: &[Outcome]) -> Result<BTreeSet<u32>> {
    let plan = plan(build.tree, sites);
    let folder = tempfile::tempdir()?;
    let (file, points) = (folder.path().join("traces"), &plan.points);
    let preamble = Preamble::plain(build.tree, points);
    let mut writer = TraceWriter::create(&file, &[], &preamble)?;
    let mut native = Native::new(&plan, &build.root, Options::default(), None)?;
    for outcome in tests {
        let trial = Trial::new(build, outcome, None, false)?;
        let sink = Sink::new(&plan, &mut writer, u64::MAX);
        let mut recorder = Recorder::begin(sink, &outcome.test.name, Recording::default())?;
        let run = trial.judge(native.trace(&trial, &mut recorder)?)?;
        recorder.end(&trial, &run, &run)?;
        Work::TEST_RUN.count();
    }
    writer.finish()?;
    let (mut reader, mut groups) = (TraceReader::open(&file)?.1, BTreeSet::new());
    while let Some(item) = reader.next_item()? {
        if let Item::Event(event) = item {
            groups.insert(event.point);
        }
    }
    Ok(groups)
}

/// Each group is a point.
fn plan(tree: Digest, sites: Vec<Sites>) -> Plan {
    let groups = sites.iter().flat_map(|it| &it.offsets).map(|it| it.1 + 1).max().unwrap_or(0);
    let point = |line| Point {
        function: 0,
        included: None,
        line,
        text: 0,
        part: 0,
        inlined: 0,
        kind: PointKind::Line,
        variables: Vec::new(),
    };
    let function = Function { file: String::new(), line: 0, name: String::new(), one_sided: false };
    let points = Points {
        functions: vec![function],
        points: (0..groups).map(point).collect(),
        ..Points::default()
    };
    let module = |Sites { path, mut offsets }| {
        offsets.sort_unstable();
        offsets.dedup_by_key(|it| it.0);
        let probe = |(address, point)| Probe { address, point, purpose: Purpose::Open, capture: 0 };
        let everywhere = 0..u64::MAX;
        Module {
            path,
            aliases: Vec::new(),
            digest: Digest::default(),
            probes: offsets.into_iter().map(probe).collect(),
            captures: vec![Capture::new(Expr::Register(register::RSP), Layout::Word)],
            routines: vec![Routine { ranges: vec![everywhere], landing_pads: Vec::new() }],
            symbols: Vec::new(),
            foreign: Vec::new(),
            imports: Vec::new(),
            locals: Vec::new(),
            atomics: Vec::new(),
            labels: Vec::new(),
        }
    };
    let modules = sites.into_iter().map(module).collect();
    Plan { tree, points, modules, first_hit_only: true, leak_sanitizer: true, warnings: Vec::new() }
}
