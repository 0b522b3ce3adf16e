//! Renumbers a chain that was found at the first bad commit, so that it speaks of the bad version.

use std::collections::{BTreeMap, BTreeSet};

use whybroke_differ::Carrier;
use whybroke_schemas::changes::Sides;
use whybroke_schemas::changes::{Changes, Side};
use whybroke_schemas::facts::{Deed, Fact, Way};
use whybroke_schemas::findings::{Chain, Finding, Place};
use whybroke_wording::printable;

/// Where a step was seen.
pub(crate) struct AtCommit {
    pub place: Place,
    /// The line as it was there, if it has been edited or removed since.
    pub text: Option<String>,
}

/// `since` leads from the commit to the bad version. The result is for the steps that are told.
pub(crate) fn carry(chain: &mut Chain, since: &Changes) -> Vec<AtCommit> {
    let carrier = Carrier::new(&since.files);
    chain.folded.iter_mut().for_each(|it| _ = carry_step(&mut it.1, since, &carrier));
    chain.steps.iter_mut().map(|it| carry_step(it, since, &carrier)).collect()
}

fn carry_step(step: &mut Finding, since: &Changes, carrier: &Carrier) -> AtCommit {
    let carried = |file: &str, line: u32| carrier.line(file, line);
    let place = step.place.clone();
    let was_edited = carried(&place.file, place.line).is_none_or(|it| it.2);
    let file =
        since.files.iter().find(|it| it.good.as_ref().is_some_and(|it| it.path == place.file));
    let text = file.filter(|_| was_edited).and_then(|it| {
        Some(printable(it.lines(Side::Good).get(place.line.checked_sub(1)? as usize)?.trim_ascii()))
    });

    let number = |line: u32| carried(&place.file, line).map_or(line, |it| it.1);
    if let Fact::Observed { deed, .. } = &mut step.fact {
        let ways = match deed {
            Deed::Branch { ways, .. } => ways.bad.as_mut(),
            Deed::Pass(way) => way.as_mut(),
            _ => None,
        };
        match ways {
            Some(Way::Skips(first, last)) => (*first, *last) = (number(*first), number(*last)),
            Some(Way::GoesTo(line)) => *line = number(*line),
            _ => {}
        }
    }
    step.column = step.column.filter(|_| !was_edited);
    let lines = BTreeSet::from_iter(
        step.course.passing.iter().chain(&step.course.failing).flat_map(|it| [it.0, it.1]),
    );
    let numbers = BTreeMap::from_iter(lines.into_iter().map(|it| (it, number(it))));
    for moves in [&mut step.course.passing, &mut step.course.failing] {
        *moves = moves.iter().map(|(from, to)| (numbers[from], numbers[to])).collect();
    }
    step.onward = Sides::from_fn(|side| step.onward[side].map(number));
    let places = [&mut step.place].into_iter().chain(&mut step.callers);
    places.chain(step.origins.values_mut()).for_each(|own| carry_place(own, carrier));
    AtCommit { place, text }
}

pub(crate) fn carry_place(place: &mut Place, carrier: &Carrier) {
    if let Some((file, line, _)) = carrier.line(&place.file, place.line) {
        (place.file, place.line) = (file, line);
    }
}
