//! The whole explanation of runs that are written in a few lines.
//!
//! An event is `LINE NAME=VALUE`, and then its dependences on earlier events, counted from 1:
//! `d` for data, `a` for an address, `o` for an omitted write and `c` for control. A name ends in
//! `'` if it is written and in `?` if it is a test. A line ends in `*` if it has changed. The lines
//! from 100 on are those of a function that `main` calls. The last value is the exit status.

use std::path::Path;

use whybroke_schemas::Digest;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::findings::Chain;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::points::{Function, Point, PointKind, Points, Role, ValueKind, Variable};
use whybroke_schemas::trace::dependences::{Dependence, GraphWriter, NONE, Operation, Position};
use whybroke_schemas::trace::effects::{Effects, Ending};
use whybroke_schemas::trace::{Preamble, RunEnd, Sample, TraceFile, TraceWriter};

use whybroke_wording::claims::Ledger;

use crate::models::{Anomalies, Judge, Models};
use crate::runs::{Runs, Traced};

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
    let text = number + 1000 * u32::from(line.ends_with('*') && side == Side::Bad);
    Point {
        function: (number >= 100).into(),
        included: None,
        line: number,
        text,
        part: [Role::Read, Role::Test, Role::Write].iter().position(|&own| own == role).unwrap()
            as u32,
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
    let functions = [("main", 1), ("inner", 100)].map(|(name, line)| Function {
        file: "a.c".into(),
        line,
        name: name.into(),
        one_sided: false,
    });
    let points = Points { functions: functions.into(), points: all, ..Points::default() };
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
        let own = point(text, side);
        encoder.open(
            points.points.iter().position(|it| *it == own).unwrap() as u32,
            own.function + 1,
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

/// The listings, and then each step with its role, its link, and `!` if it is the one to look at first.
fn explanation(bad: &[&str], good: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let files =
        Sides::from_fn(|side| write(&folder.path().join(side.name()), Sides { bad, good }, side));
    let traced = Sides::from_fn(|side| Traced { file: &files[side], index: 0 });
    let runs = Runs::compare(traced, None, Sides::default()).unwrap();
    let (models, anomalies) = (Models::none(Digest::of(b"")), Anomalies::default());
    let judge = Judge::new(&models, runs.points.bad, &anomalies);
    let mut chain = runs.tell(Chain::default(), &judge).unwrap();
    whybroke_strands::choose(&mut chain);
    let mut text = String::from("\n");
    for visit in chain.listings.iter().flat_map(|listing| &listing.lines) {
        let values = whybroke_wording::listings::values(visit, &Ledger::default());
        text += format!("{} {}: {values}", visit.side.name(), visit.line).trim_end();
        text += "\n";
    }
    for (number, step) in (1..).zip(&chain.steps) {
        let link = step.follows.map(|(earlier, link)| format!(" ({link:?} from {})", earlier + 1));
        let (mark, told) =
            (if step.is_key { "!" } else { "." }, whybroke_wording::finding_text(step));
        text += &format!(
            "{number}{mark} {:?} at {}{}: {told}\n",
            step.role,
            step.place.line,
            link.unwrap_or_default()
        );
    }
    text + &chain.flaw.map(|flaw| format!("{flaw:?}\n")).unwrap_or_default()
}

#[test]
fn equal_values_make_no_link() {
    let bad = ["1* a'=7", "2* b'=7", "3 a=7 d1"];
    let good = ["1* a'=0", "2* b'=0", "3 a=0 d1"];
    let expected = "
good 1: a becomes 0
good 2: b becomes 0
bad 1: a becomes 7 (passing: 0)
bad 2: b becomes 7 (passing: 0)
bad 3: a = 7 (passing: 0)
1! Change at 1: a becomes 7; the passing run has 0
2. Symptom at 3 (Data from 1): the program exited with status 7, with a = 7; in the passing run it exited with status 0, with a = 0
";
    assert_eq!(explanation(&bad, &good), expected);
}

#[test]
fn a_write_that_did_not_happen_leads_to_the_branch_that_prevented_it() {
    let bad = ["1 x'=1", "2* n'=0", "3 n=0 d2", "3 big?=0 d3", "5 x=1 d1"];
    let good = ["1 x'=1", "2* n'=9", "3 n=9 d2", "3 big?=1 d3", "4 x'=0 c4", "5 x=0 d5"];
    let expected = "
good 2: n becomes 9
good 4: x becomes 0
bad 1: x becomes 1
bad 2: n becomes 0 (passing: 9)
bad 3: n = 0 (passing: 9)
bad 5: x = 1 (passing: 0)
1! Change at 2: n becomes 0; the passing run has 9
2. Effect at 3 (Data from 1): n = 0, so main goes on at line 5; in the passing run n = 9, and main sets x
3. Symptom at 5 (Omitted from 2): the program exited with status 1, with x = 1; in the passing run it exited with status 0, with x = 0
";
    assert_eq!(explanation(&bad, &good), expected);
}

#[test]
fn a_wrong_index_is_followed_where_each_element_is_right() {
    let bad =
        ["1 p'=4", "2 q'=0", "3* i'=0", "4 i=0 d3", "4 v=4 d1 a4", "4 out'=4 d5", "5 out=4 d6"];
    let good =
        ["1 p'=4", "2 q'=0", "3* i'=1", "4 i=1 d3", "4 v=0 d2 a4", "4 out'=0 d5", "5 out=0 d6"];
    let expected = "
good 3: i becomes 1
bad 1: p becomes 4
bad 3: i becomes 0 (passing: 1)
bad 4: i = 0 (passing: 1), v = 4 (passing: 0), out becomes 4 (passing: 0)
bad 5: out = 4 (passing: 0)
1! Change at 3: i becomes 0; the passing run has 1
2. Symptom at 5 (Address from 1): the program exited with status 4, with out = 4; in the passing run it exited with status 0, with out = 0
";
    assert_eq!(explanation(&bad, &good), expected);
}

#[test]
fn a_constant_of_new_code_is_explained_by_the_test_that_went_past_its_write() {
    let bad = [
        "1 s'=43",
        "2* sum'=0",
        "3* s=43 d1",
        "3* digit?=0 d3",
        "5* sum=0 d2 o4",
        "6 n'=0 d5",
        "7 n=0 d6",
    ];
    let good = ["1 s'=43", "4* old'=42", "6 n'=42 d2", "7 n=42 d3"];
    let expected = "
good 4: old becomes 42
bad 1: s becomes 43
bad 2: sum becomes 0
bad 3: s = 43
bad 5: sum = 0
bad 6: n becomes 0 (passing: 42)
bad 7: n = 0 (passing: 42)
1! Change at 3: s = 43, so main goes on at line 5
2. Effect at 6 (Omitted from 1): n becomes 0, from sum = 0; the passing run has 42
3. Symptom at 7 (Data from 2): the program exited with status 0, with n = 0; in the passing run it exited with status 42, with n = 42
";
    assert_eq!(explanation(&bad, &good), expected);
}

#[test]
fn a_value_on_which_the_runs_agree_has_its_origin_past_the_copies() {
    let bad = [
        "1 at=3",
        "1 at'=4 d1",
        "2 at=4 d2",
        "2 copy'=4 d3",
        "3* copy=4 d4",
        "3* n'=8 d5",
        "4 n=8 d6",
    ];
    let good = ["1 at=3", "1 at'=4 d1", "2 at=4 d2", "2 copy'=4 d3", "3* n'=0", "4 n=0 d5"];
    let expected = "
good 3: n becomes 0
bad 1: at = 3, at becomes 4
bad 2: at = 4, copy becomes 4
bad 3: copy = 4, n becomes 8 (passing: 0)
bad 4: n = 8 (passing: 0)
1. Origin at 1: at becomes 4, from at = 3; the passing run has the same
2! Change at 3 (Data from 1): n becomes 8, from copy = 4; the passing run has 0
3. Symptom at 4 (Data from 2): the program exited with status 8, with n = 8; in the passing run it exited with status 0, with n = 0
";
    assert_eq!(explanation(&bad, &good), expected);
}

#[test]
fn a_constant_that_old_code_has_stored_is_no_origin() {
    let bad = ["1 go'=1", "100 mode'=4", "3* mode=4 d2", "3* n'=8 d3", "4 n=8 d4"];
    let good = ["1 go'=1", "100 mode'=4", "3* n'=0", "4 n=0 d3"];
    let expected = "
good 3: n becomes 0
bad 3: mode = 4, n becomes 8 (passing: 0)
bad 4: n = 8 (passing: 0)
1! Change at 3: n becomes 8, from mode = 4; the passing run has 0
2. Symptom at 4 (Data from 1): the program exited with status 8, with n = 8; in the passing run it exited with status 0, with n = 0
";
    assert_eq!(explanation(&bad, &good), expected);
}

#[test]
fn a_stale_value_is_told_with_the_write_that_only_the_passing_run_makes() {
    let bad = ["1 go'=1", "100 size'=3", "2 go'=2", "3 size=3 d2"];
    let good = ["1 go'=1", "100 size'=3", "2 go'=2", "2* size'=4", "3 size=4 d4"];
    let expected = "
good 2: go becomes 2, size becomes 4
bad 3: size = 3 (passing: 4)
1. Origin at 100: size becomes 3; the passing run has the same
2! Change at 2: size is not set; in the passing run, in its place, size becomes 4
3. Symptom at 3 (Omitted from 2): the program exited with status 3, with size = 3; in the passing run it exited with status 4, with size = 4
";
    assert_eq!(explanation(&bad, &good), expected);
}

#[test]
fn changed_code_that_only_carries_a_difference_is_an_effect() {
    let bad = ["1 go'=1", "100* a'=2", "2* a=2 d2", "2* b'=4 d3", "3 b=4 d4"];
    let good = ["1 go'=1", "100* a'=1", "2* a=1 d2", "2* b'=2 d3", "3 b=2 d4"];
    let expected = "
good 100: a becomes 1
bad 100: a becomes 2 (passing: 1)
good 2: a = 1, b becomes 2
bad 2: a = 2 (passing: 1), b becomes 4 (passing: 2)
bad 3: b = 4 (passing: 2)
1! Change at 100: a becomes 2; the passing run has 1
2. Effect at 2 (Data from 1): b becomes 4, from a = 2; the passing run has 2, with a = 1
3. Symptom at 3 (Data from 2): the program exited with status 4, with b = 4; in the passing run it exited with status 2, with b = 2
";
    assert_eq!(explanation(&bad, &good), expected);
}

#[test]
fn a_passing_difference_within_a_rewrite_does_not_hide_the_nearer_one() {
    let bad = [
        "1* n'=10",
        "3* n=10 d1",
        "3* left'=22 d2",
        "4* left=22 d3",
        "4* hint'=30 d4",
        "5 hint=30 d5",
    ];
    let good = [
        "1* n'=32",
        "2* n'=10",
        "3* n=10 d2",
        "3* rest'=22 d3",
        "4* rest=22 d4",
        "4* hint'=26 d5",
        "5 hint=26 d6",
    ];
    let expected = "
good 1: n becomes 32
good 2: n becomes 10
good 3: n = 10, rest becomes 22
good 4: rest = 22, hint becomes 26
bad 1: n becomes 10 (passing: 32)
bad 3: n = 10, left becomes 22
bad 4: left = 22, hint becomes 30 (passing: 26)
bad 5: hint = 30 (passing: 26)
1. Change at 3: left becomes 22, from n = 10
2! Change at 4 (Data from 1): hint becomes 30, from left = 22; the passing run has 26
3. Symptom at 5 (Data from 2): the program exited with status 30, with hint = 30; in the passing run it exited with status 26, with hint = 26
";
    assert_eq!(explanation(&bad, &good), expected);
}

#[test]
fn the_counter_of_a_loop_is_no_origin() {
    let rounds = ["1 i'=0", "2 i=0 d1", "2 i'=1 d2", "2 i=1 d3", "2 i'=2 d4"];
    let bad = [&rounds[..], &["3* i=2 d5", "3* n'=3 d6", "4 n=3 d7"]].concat();
    let good = [&rounds[..], &["3* i=2 d5", "3* n'=2 d6", "4 n=2 d7"]].concat();
    let expected = "
good 3: i = 2, n becomes 2
bad 1: i becomes 0
bad 2: i = 1, i becomes 2
bad 3: i = 2, n becomes 3 (passing: 2)
bad 4: n = 3 (passing: 2)
1! Change at 3: n becomes 3, from i = 2; the passing run has 2
2. Symptom at 4 (Data from 1): the program exited with status 3, with n = 3; in the passing run it exited with status 2, with n = 2
";
    assert_eq!(explanation(&bad, &good), expected);
}

#[test]
fn an_effect_is_a_place_that_every_way_goes_through() {
    let bad = [
        "1* k'=2",
        "2 k=2 d1",
        "2 left'=3 d2",
        "3 k=2 d1",
        "3 right'=5 d4",
        "4 left=3 d3",
        "4 right=5 d5",
        "4 sum'=8 d6 d7",
        "5 sum=8 d8",
    ];
    let good = [
        "1* k'=1",
        "2 k=1 d1",
        "2 left'=2 d2",
        "3 k=1 d1",
        "3 right'=4 d4",
        "4 left=2 d3",
        "4 right=4 d5",
        "4 sum'=6 d6 d7",
        "5 sum=6 d8",
    ];
    let expected = "
good 1: k becomes 1
bad 1: k becomes 2 (passing: 1)
bad 2: k = 2 (passing: 1), left becomes 3 (passing: 2)
bad 3: k = 2 (passing: 1), right becomes 5 (passing: 4)
bad 4: left = 3 (passing: 2), right = 5 (passing: 4), sum becomes 8 (passing: 6)
bad 5: sum = 8 (passing: 6)
1! Change at 1: k becomes 2; the passing run has 1
2. Effect at 4 (Data from 1): sum becomes 8, from left = 3, right = 5; the passing run has 6, with left = 2, right = 4
3. Symptom at 5 (Data from 2): the program exited with status 8, with sum = 8; in the passing run it exited with status 6, with sum = 6
";
    assert_eq!(explanation(&bad, &good), expected);
}

#[test]
fn a_difference_from_outside_is_given_up_for_one_from_changed_code() {
    let bad = ["1* k'=2", "2 k=2 d1", "2 path=5", "3 n'=7 d2 d3", "4 n=7 d4"];
    let good = ["1* k'=1", "2 k=1 d1", "2 path=6", "3 n'=0 d2 d3", "4 n=0 d4"];
    let expected = "
good 1: k becomes 1
bad 1: k becomes 2 (passing: 1)
bad 2: k = 2 (passing: 1), path = 5 (passing: 6)
bad 3: n becomes 7 (passing: 0)
bad 4: n = 7 (passing: 0)
1! Change at 1: k becomes 2; the passing run has 1
2. Effect at 3 (Data from 1): n becomes 7, from k = 2, path = 5; the passing run has 0, with k = 1, path = 6
3. Symptom at 4 (Data from 2): the program exited with status 7, with n = 7; in the passing run it exited with status 0, with n = 0
";
    assert_eq!(explanation(&bad, &good), expected);
}

#[test]
fn with_no_way_from_changed_code_no_place_is_named() {
    let bad = ["1 path=5"];
    let good = ["1 path=6"];
    let expected = "
1. Symptom at 1: the program exited with status 5, with path = 5; in the passing run it exited with status 6, with path = 6
Unrooted
";
    assert_eq!(explanation(&bad, &good), expected);
}
