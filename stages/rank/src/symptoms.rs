//! Parts the failing tests by their symptoms, since those that fail in different ways may have
//! different causes, and would blur each other's predicates.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use whybroke_schemas::complaints::Source;
use whybroke_schemas::outcomes::{End, Outcome};
use whybroke_schemas::trace::{Run, TraceFile};
use whybroke_wording::ending;

/// The tests of rarer symptoms join the last group.
const GROUP_LIMIT: usize = 4;

/// Each symptom, which completes "a test that ...", with its tests. The most common comes first.
pub(crate) fn groups<'f, 'o>(
    files: &'f [TraceFile],
    outcome: impl Fn(&str) -> Option<&'o Outcome>,
) -> Vec<(String, Vec<&'f str>)> {
    let mut by_symptom = BTreeMap::<_, Vec<_>>::new();
    for file in files {
        for run in
            file.runs.iter().filter(|it| it.end.regressed && (!it.end.passed || it.end.truncated))
        {
            by_symptom
                .entry(symptom(file, run, outcome(&run.test)))
                .or_default()
                .push(&run.test[..]);
        }
    }
    let mut groups = Vec::from_iter(by_symptom);
    groups.sort_by_key(|it| Reverse(it.1.len()));
    if groups.len() > GROUP_LIMIT {
        let others = groups.drain(GROUP_LIMIT - 1..).flat_map(|it| it.1).collect();
        groups.push(("failed in another way".to_owned(), others));
    }
    groups
}

fn symptom(file: &TraceFile, Run { end, streams, .. }: &Run, outcome: Option<&Outcome>) -> String {
    let points = &file.preamble.points;
    // Each check of a test framework has a place of its own, so those tell no causes apart.
    let complaint = outcome.and_then(Outcome::complaint).filter(|it| it.source != Source::Check);
    if let Some(complaint) = complaint {
        let place = complaint.place().map(|it| format!(" in {}", it.function));
        return format!("reported {}{}", complaint.kind, place.unwrap_or_default());
    }
    match (end.crash, end.untraced_end) {
        (Some((stream, signal)), _) => {
            let stack =
                end.stacks.iter().find(|it| Some(&it.stream) == streams.get(stream as usize));
            let function = stack
                .and_then(|it| it.points.first())
                .map(|&it| points.function_of(&points.points[it as usize]));
            ending(End::Signalled(signal))
                + &function.map(|it| format!(" in {}", it.name)).unwrap_or_default()
        }
        (None, End::Exited(_)) => "gave a wrong result".to_owned(),
        (None, own) => ending(own),
    }
}
