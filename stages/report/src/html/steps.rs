//! One step of a chain on the page: its entry in the list, and its panel.

use maud::{Markup, html};
use whybroke_page::{Choice, command, sentence};
use whybroke_schemas::changes::Side;
use whybroke_schemas::evidence::Omission;
use whybroke_schemas::facts::{Doer, Fact};
use whybroke_schemas::findings::{Basis, Finding, Place, Reading};
use whybroke_wording::anomalies::objection;
use whybroke_wording::{count, facts, printable};

use super::{Page, charts, position, title};
use crate::failure::Failure;
use crate::{debugger, wording};

/// A shorter value is read at a glance, and its difference is not marked.
const LONG_VALUE: usize = 8;

/// With a step's number, it makes that step's URL.
pub(super) fn list_name(failure: &Failure) -> String {
    format!("step-{}", failure.number)
}

impl Page<'_> {
    /// `number` counts from 1.
    pub(super) fn step(&self, failure: &Failure, number: usize) -> Choice {
        let step = &failure.steps()[number - 1];
        let label = html! {
            (sentence(&facts::sentence(step).seen))
            @if step.is_key { span.badge.amber { "look here first" } }
            @if step.count > 1 { span.badge.faint { (step.count) " times" } }
            @if step.proof.is_some() { span.badge.good { "confirmed" } }
            (remark(step))
        };
        let panel = html! {
            (title(&step.place))
            @match self.sources.side_by_side(step, failure.culprit.as_ref()) {
                Some(both) => (both),
                None => (self.sources.with_course(&step.place, &step.course)),
            }
            @if let Some(old) = failure.old_line(number) { p.amber { "This line was " (old) } }
            @if let Some((earlier, _)) = step.follows { p { "It follows from " (link(failure, earlier as usize + 1)) "." } }
            @if let Some(proof) = step.proof { p.good { "Confirmed: " (wording::proof(proof)) "." } }
            @if let Some(unusual) = &step.unusual { p.amber { "Unusual: " (sentence(&objection(unusual))) "." } }
            (values(failure, number))
            @if let Some(range) = &step.range { (charts::range(range)) }
            h3 { "Call stack" }
            .stack {
                @for place in [&step.place].into_iter().chain(&step.callers) {
                    div { code { (printable(&place.function)) } " " small { (position(place)) } }
                }
            }
            @for (side, run) in [(Side::Bad, "failing"), (Side::Good, "passing")] {
                @if let Some(gdb) = debugger::command(self.analysis.portable_folder(), failure, number, side) {
                    h3 { "Stop the " (run) " run here" } (command(&gdb))
                }
            }
        };
        Choice { before: folded(failure, number), label, panel }
    }
}

fn remark(step: &Finding) -> Markup {
    html! { small { (position(&step.place)) " · " (wording::role(step.role)) @if let Some(expected) = &facts::sentence(step).expected { " · " (sentence(expected)) } } }
}

fn link(failure: &Failure, number: usize) -> Markup {
    html! { a href={ "#" (list_name(failure)) "-" (number) } { "step " (number) } }
}

/// The steps that were left out just before this one.
fn folded(failure: &Failure, number: usize) -> Markup {
    let all = failure.chain.iter().flat_map(|it| &it.folded);
    let own = Vec::from_iter(all.filter(|it| it.0 as usize + 1 == number).map(|it| &it.1));
    html! {
        @if !own.is_empty() {
            details.folded {
                summary.faint { (count(own.len(), "folded step")) }
                ul { @for step in own { li { (sentence(&facts::sentence(step).seen)) (remark(step)) } } }
            }
        }
    }
}

fn values(failure: &Failure, number: usize) -> Markup {
    let step = &failure.steps()[number - 1];
    let is_compared = failure.chain.as_ref().is_some_and(|it| it.basis != Basis::Models);
    let absence = match &step.fact {
        Fact::Observed { doer: Doer::Failing { is_changed: true }, .. } => "has other code here",
        Fact::Observed { doer: Doer::Failing { .. }, .. }
            if matches!(step.evidence.omission, Some(Omission::Absent { .. })) =>
        {
            "does not come here"
        }
        _ => "has no such value",
    };
    let origin = |place: &Place| match failure.steps()[..number - 1]
        .iter()
        .rposition(|it| it.place == *place)
    {
        Some(index) => link(failure, index + 1),
        None => html! { (position(place)) },
    };

    html! {
        @if !step.values.is_empty() {
            table.values {
                tr { th { "Value" } th { "Failing run" } @if is_compared { th { "Passing run" } } }
                @for Reading { name, failing, passing } in &step.values {
                    @let other = passing.as_ref().filter(|it| *it != failing);
                    tr {
                        td { code { (printable(name)) } @if let Some(place) = step.origins.get(name) { " " small { "from " (origin(place)) } } }
                        td { code.bad[other.is_some()] { (marked(failing, other)) } }
                        @if is_compared { td {
                            @match passing {
                                Some(value) => code.good[other.is_some()] { (marked(value, other.and(Some(failing)))) },
                                None => span.faint { (absence) },
                            }
                        } }
                    }
                }
            }
        }
    }
}

/// Marks the part of a long value in which it differs from the other run's.
fn marked(own: &str, other: Option<&String>) -> Markup {
    let characters = |text: &str| Vec::from_iter(printable(text).chars());
    let (own, other) = (characters(own), other.map(|it| characters(it)));
    let Some(other) = other.filter(|_| own.len() >= LONG_VALUE) else {
        return html! { (String::from_iter(own)) };
    };
    let start = own.iter().zip(&other).take_while(|(a, b)| a == b).count();
    let end = own.len()
        - own[start..]
            .iter()
            .rev()
            .zip(other[start..].iter().rev())
            .take_while(|(a, b)| a == b)
            .count();
    let [before, inside, after] =
        [&own[..start], &own[start..end], &own[end..]].map(String::from_iter);
    html! { (before) mark { (inside) } (after) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_value_has_its_difference_marked() {
        let shown = |own, other: &str| marked(own, Some(&other.to_owned())).into_string();
        assert_eq!(
            shown("total: 1é5 <kg>", "total: 125 <kg>"),
            "total: 1<mark>é</mark>5 &lt;kg&gt;"
        );
        assert_eq!(shown("aaaaaaaaaa", "aaaaaaaaa"), "aaaaaaaaa<mark>a</mark>");
        assert_eq!(shown("-1", "0"), "-1");
    }
}
