//! The slices of runs that are written in a few lines.
//!
//! An event is `LINE NAME=VALUE`, and then its dependences on earlier events, counted from 1:
//! `d` for data, `a` for an address, `o` for an omitted write and `c` for control. A name ends in
//! `'` if it is written and in `?` if it is a test. A line ends in `*` if it has changed. The last
//! value is the exit status.

use std::path::Path;

use whybroke_schemas::Digest;
use whybroke_schemas::changes::Sides;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::points::{Function, Point, PointKind, Points, ValueKind, Variable};
use whybroke_schemas::trace::dependences::{Dependence, GraphWriter};
use whybroke_schemas::trace::effects::{Effects, Ending};
use whybroke_schemas::trace::{Preamble, RunEnd, Sample, TraceFile, TraceWriter};

use super::*;
use crate::runs::Traced;

fn point(event: &str, side: Side) -> Point {
    let (line, name) = event.split_once('=').unwrap().0.split_once(' ').unwrap();
    let number: u32 = line.trim_end_matches('*').parse().unwrap();
    let role = match name.chars().last() {
        Some('\'') => Role::Write,
        Some('?') => Role::Test,
        _ => Role::Read,
    };
    let variables = vec![Variable {
        name: name.trim_end_matches(['\'', '?']).into(),
        kind: ValueKind::Integer,
        role,
    }];
    let text = number + 100 * u32::from(line.ends_with('*') && side == Side::Bad);
    Point {
        function: 0,
        included: None,
        line: number,
        text,
        part: role as u32 % 3,
        inlined: 0,
        kind: PointKind::Line,
        variables,
    }
}

fn write(path: &Path, runs: Sides<&[&str]>, side: Side) -> TraceFile {
    let is_shared = |it: &&&str| !it.contains('*');
    let mut all = Vec::from_iter(
        runs[side]
            .iter()
            .chain(runs[side.other()].iter().filter(is_shared))
            .map(|it| point(it, side)),
    );
    all.sort_by_key(|it| (it.line, it.variables.clone()));
    all.dedup();
    let function = Function { file: "a.c".into(), line: 1, name: "main".into(), one_sided: false };
    let points = Points { functions: vec![function], points: all, ..Points::default() };
    let preamble = Preamble {
        tree: Digest::of(b""),
        origins: false,
        dependences: true,
        randomised: false,
        points: &points,
    };
    let mut writer = TraceWriter::create(path, &[], &preamble).unwrap();
    writer.begin_run("test").unwrap();
    let ((stream, mut encoder), mut graph, mut value) =
        (writer.new_stream("0").unwrap(), GraphWriter::default(), 0);
    for (event, text) in (0..).zip(runs[side]) {
        let mut words = text.split_once('=').unwrap().1.split(' ');
        value = words.next().unwrap().parse().unwrap();
        encoder.open(
            points.points.iter().position(|it| *it == point(text, side)).unwrap() as u32,
            1,
            1,
        );
        encoder.value(Sample::Signed(value.into()));
        let (mut inputs, mut control) = (Vec::new(), NONE);
        for (kind, node) in words.map(|it| (&it[..1], it[1..].parse().unwrap())) {
            match kind {
                "d" => inputs.push((Dependence::Data, node)),
                "a" => inputs.push((Dependence::Address, node)),
                "o" => inputs.push((Dependence::Omitted, node)),
                _ => control = node,
            }
        }
        graph.add(
            Operation::Value { variable: 0, is_unwritten: false },
            Position { stream, event },
            control,
            &inputs,
        );
    }
    let (end, last) = (End::Exited(value), Position { stream, event: graph.latest() - 1 });
    let node = graph.add(Operation::Temporary, last, NONE, &[(Dependence::Data, graph.latest())]);
    let endings = vec![Ending {
        process: "0".into(),
        end,
        node,
        is_crash: false,
        is_inner: false,
        is_in_allocator: false,
    }];
    writer.end_stream(stream, encoder).unwrap();
    writer.end_graph(graph, Effects { endings, ..Effects::default() }, Vec::new()).unwrap();
    let (passed, regressed, reduced, same_output, crash, truncated, stacks, events, traps) =
        Default::default();
    writer
        .end_run(
            RunEnd {
                end,
                passed,
                regressed,
                reduced,
                untraced_end: end,
                same_output,
                crash,
                truncated,
                stacks,
                events,
                traps,
            },
            Default::default(),
        )
        .unwrap();
    writer.finish().unwrap();
    TraceFile::open(path).unwrap()
}

/// The values of the slice from the cause on, each with how the next depends on it.
fn slice(bad: &[&str], good: &[&str]) -> (Vec<String>, bool) {
    let folder = tempfile::tempdir().unwrap();
    let files =
        Sides::from_fn(|side| write(&folder.path().join(side.name()), Sides { bad, good }, side));
    let runs = Runs::compare(
        Sides::from_fn(|side| Traced { file: &files[side], index: 0 }),
        None,
        Sides::default(),
    )
    .unwrap();
    let slice = runs.slice(&runs.symptoms(None)[0], &FxHashSet::default());
    let told = |Member { handle: Handle { side, .. }, node, link, .. }: &Member| {
        let (line, name) =
            (runs.point(*side, node.position)?.line, &runs.variable(*side, node)?.name);
        let own = if runs.standing(*side, node) == Standing::Alone { side.name() } else { "both" };
        Some(format!("{own} {line} {name} {link:?}"))
    };
    (slice.members.iter().rev().filter_map(told).collect(), slice.is_rooted)
}

#[test]
fn equal_values_make_no_link() {
    let run = |a: u8, b: u8| [format!("1* a'={a}"), format!("2* b'={b}"), format!("3 a={a} d1")];
    let (bad, good) = (run(7, 7), run(0, 0));
    let (steps, is_rooted) =
        slice(&bad.each_ref().map(|it| &it[..]), &good.each_ref().map(|it| &it[..]));
    assert!(is_rooted);
    assert_eq!(steps, ["both 1 a Data", "both 3 a Data"]);
}

#[test]
fn a_write_that_did_not_happen_leads_to_the_branch_that_prevented_it() {
    let bad = ["1 x'=1", "2* n'=0", "3 big?=0 d2", "5 x=1 d1"];
    let good = ["1 x'=1", "2* n'=9", "3 big?=1 d2", "4 x'=0 c3", "5 x=0 d4"];
    assert_eq!(
        slice(&bad, &good).0,
        ["both 2 n Data", "both 3 big Control", "good 4 x Data", "both 5 x Data"]
    );
}

#[test]
fn a_wrong_index_is_followed_where_each_element_is_right() {
    let bad = ["1 p'=4", "2 q'=0", "3* i'=0", "4 i=0 d3", "4 v=4 d1 a4"];
    let good = ["1 p'=4", "2 q'=0", "3* i'=1", "4 i=1 d3", "4 v=0 d2 a4"];
    assert_eq!(slice(&bad, &good).0, ["both 3 i Data", "both 4 i Address", "both 4 v Data"]);
}

#[test]
fn new_code_is_followed_to_the_test_that_went_past_a_write() {
    let bad =
        ["1 s'=43", "2* sum'=0", "3* s=43 d1", "3* digit?=0 d3", "5* sum=0 d2 o4", "6 n'=0 d5"];
    let good = ["1 s'=43", "4* old'=42", "6 n'=42 d2"];
    let steps = slice(&bad, &good).0;
    assert!(
        steps.contains(&"bad 3 digit Omitted".to_owned())
            && steps.contains(&"bad 3 s Data".to_owned()),
        "{steps:?}"
    );
}

#[test]
fn a_difference_from_outside_is_given_up_for_one_from_changed_code() {
    let bad = ["1* k'=2", "2 k=2 d1", "2 path=5", "3 n'=7 d2 d3"];
    let good = ["1* k'=1", "2 k=1 d1", "2 path=6", "3 n'=0 d2 d3"];
    assert_eq!(slice(&bad, &good).0, ["both 1 k Data", "both 2 k Data", "both 3 n Data"]);
    assert!(!slice(&["1 path=5"], &["1 path=6"]).1);
}

#[test]
fn a_rewrite_is_crossed_to_the_line_that_it_has_kept() {
    let mut bad = vec!["1 left'=5".to_owned(), "3 more?=1 d1".into(), "4 size'=7 c2".into()];
    bad.extend((3..30).map(|it| format!("{}* copy'=7 d{it}", it + 10)));
    bad.push("50 n'=7 d30".into());
    let good = ["1 left'=5", "2* left'=2 d1", "3 more?=0 d2", "45* old'=6", "50 n'=6 d4"];
    let steps = slice(&Vec::from_iter(bad.iter().map(|it| &it[..])), &good).0;
    assert_eq!(steps[..3], ["good 2 left Data", "both 3 more Control", "bad 4 size Data"]);
}
