//! `report.html`: one file that needs nothing else.

mod charts;
mod source;
mod steps;

use maud::{Markup, html};
use whybroke_page::{Choice, chooser, command, sentence};
use whybroke_schemas::changes::Side;
use whybroke_schemas::culprits;
use whybroke_schemas::findings::Place;
use whybroke_schemas::outcomes::Class;
use whybroke_schemas::suspects::Suspect;
use whybroke_wording::{count, printable};

use self::source::Sources;
use crate::analysis::Analysis;
use crate::excerpts::Excerpt;
use crate::failure::{Failure, Revert};
use crate::inputs;
use crate::wording;

/// How much of each list is shown. The JSON has all of it.
const FAILURES: usize = 20;
const SUSPECTS: usize = 20;
const TESTS: usize = 5;
const HUNKS: usize = 100;
/// Of the first hunk, which must leave room for the chain; and of the others.
const FIRST_LINES: usize = 4;
const LINES: usize = 40;

struct Page<'a> {
    analysis: &'a Analysis,
    sources: Sources<'a>,
}

pub(crate) fn report(analysis: &Analysis) -> String {
    let page = Page { analysis, sources: Sources::new(analysis) };
    let failing = analysis.tests(Class::Regressed);
    let body = html! {
        @if let Some((title, advice)) = analysis.all_clear() {
            h1 { (title) }
            p { (title) ": " (advice) }
        } @else if let Some(suspects) = &analysis.suspects {
            (page.suspects(&failing, suspects))
        }
        @for failure in analysis.failures.iter().take(FAILURES) { (page.failure(failure)) }
        (rest(analysis.failures.len(), FAILURES, "more failure"))
        @if let actions @ [_, ..] = &analysis.next_actions(analysis.portable_folder())[..] {
            .cards { section.card {
                h2 { "Next " span { "in the project's folder" } }
                @for (purpose, words) in actions { p { (purpose) ":" } (command(words)) }
            } }
        }
        (whybroke_page::warnings(&analysis.warnings))
    };
    whybroke_page::document(
        failing.first().map_or("no regression", |it| it),
        &analysis.summary(),
        body,
    )
}

impl Page<'_> {
    fn failure(&self, failure: &Failure) -> Markup {
        let analysis = self.analysis;
        let lead = html! {
            (heading(&Vec::from_iter(&failure.tests), "regressed"))
            dl {
                @for (label, fact) in analysis.symptom(failure).map(|it| it.facts).unwrap_or_default() {
                    dt { (label) } dd { code.good[label == "expected"].bad[label != "expected"] { (fact) } }
                }
                @for (label, fact) in failure.history() { dt { (label) } dd { (fact) } }
            }
            @for revert in failure.reverts_to_show() { (self.revert(revert)) }
            @if let Some((chain, other)) = failure.chain.as_ref().zip(failure.comparison()) {
                h2 { "What went wrong " span { "against " (other) } }
                @if chain.steps.is_empty() { p { "No traced value or branch differs." } }
                @if let Some(weakness) = failure.weakness() { p.amber { "This chain is weaker: " (weakness) "." } }
                @if let Some(more) = (chain.omitted as usize).checked_sub(chain.folded.len()).filter(|&it| it > 0) {
                    p.faint { "It leaves out " (count(more, "lesser step")) "." }
                }
            }
        };
        let excerpts = analysis.excerpts(failure);
        let steps = (1..=failure.steps().len()).map(|it| self.step(failure, it));
        html! {
            article {
                (chooser(&steps::list_name(failure), lead, steps.collect()))
                @for excerpt in &excerpts {
                    .cards { section.card.listing {
                        h2 { "The change, as it ran " span { (excerpt.title()) } }
                        pre tabindex="0" { @for (mark, [margin, source, values]) in excerpt.layout() {
                            span.faint { (margin) " " } span.amber[mark != ' '] { (source) } b { (values) } "\n"
                        } }
                        @if let Some(legend) = Excerpt::legend(std::slice::from_ref(excerpt)) { p.faint { (legend) } }
                    } }
                }
                .cards {
                    @if let Some(condition) = failure.condition() {
                        section.card {
                            h2 { "When it fails" }
                            p { (sentence(&condition.sentence())) "." }
                        }
                    }
                    @if let Some((path, input)) = &failure.input {
                        section.card.input {
                            h2 { "Reduced input" }
                            p.faint { (inputs::shrinkage(input)) ". They are in " code { (printable(path)) } "." }
                            pre { (inputs::text(&input.content, LINES).unwrap_or_default()) }
                            @if let Some(passing) = failure.passing_input() {
                                h3 { "The nearest input that passes" }
                                p.faint { "It is in " code { (printable(&passing.path)) } "." }
                                pre { (inputs::text(passing.content, LINES).unwrap_or_default()) }
                            }
                        }
                    }
                    @if let Some(first) = failure.reverts().next() {
                        section.card.search {
                            h2 { "The search for the culprit" }
                            (charts::search(first.pair.changes.as_ref().map_or(0, |it| it.hunks.len()), &failure.trials))
                            @for revert in failure.reverts_to_show() {
                                h3 { "To revert it, " (revert.place()) }
                                (command(&wording::command("git apply", analysis.portable_folder(), &revert.patch_name(failure))))
                            }
                        }
                    }
                    @if failure.number == 1 { (charts::convergence(&failure.pair.curve, "invariants")) }
                }
            }
        }
    }

    fn revert(&self, revert: &Revert) -> Markup {
        let culprit = &revert.culprit;
        let is_long = |it: &culprits::Suspect| {
            let shown = |limit| revert.diff(&it.hunk, limit);
            shown(FIRST_LINES) != shown(LINES)
        };
        html! {
            h2 { @if revert.is_at_commit { "Introduced " } @else { "Culprit " } span { (self.analysis.claim(revert)) } }
            @for first in culprit.hunks.iter().take(1) { (self.hunk(revert, first, FIRST_LINES)) }
            @if culprit.hunks.len() > 1 || culprit.hunks.iter().any(is_long) {
                details {
                    summary { "The whole culprit: " (count(culprit.hunks.len(), "hunk")) }
                    @for hunk in culprit.hunks.iter().take(HUNKS) { (self.hunk(revert, hunk, LINES)) }
                    (rest(culprit.hunks.len(), HUNKS, "more hunk"))
                }
            }
            @for note in self.analysis.notes(revert) { small { (note) } br; }
        }
    }

    fn hunk(
        &self,
        revert: &Revert,
        culprits::Suspect { hunk, evidence }: &culprits::Suspect,
        limit: usize,
    ) -> Markup {
        html! {
            p title=[evidence] { code { (revert.heading(hunk)) } }
            .source.hunk tabindex="0" { .lines {
                @for line in revert.diff(hunk, limit) {
                    .line.added[line.side == Side::Bad].removed[line.side == Side::Good] {
                        i { @if let Some(number) = line.number { (number) } @else if line.side == Side::Good { "was" } }
                        (line.mark()) " " (line.text)
                    }
                }
            } }
        }
    }

    fn suspects(&self, failing: &[&String], all: &[Suspect]) -> Markup {
        let choice = |it: &Suspect| Choice {
            label: html! {
                code { (format!("{:.90}", self.analysis.line(&it.place.file, it.place.line).trim())) }
                span.badge.bad { (format!("{:.2}", it.score)) }
                @if it.is_confirmed { span.badge.good { "confirmed" } }
                small { (position(&it.place)) " · " (sentence(&it.seen)) }
            },
            panel: html! {
                (title(&it.place))
                p { (sentence(&it.seen)) " " (it.tally) "." }
                @if let Some(rescue) = &it.rescue {
                    @if it.is_confirmed { p.good { "Confirmed: " (sentence(rescue)) "." } } @else { p { (sentence(rescue)) "." } }
                }
                (self.sources.with_suspicion(&it.place, all))
            },
            ..Choice::default()
        };
        let lead = html! {
            (heading(failing, "fails"))
            h2 { "Suspect lines " span { "the most likely first, with a score from 0 to 1" } }
        };
        html! {
            (chooser("suspect", lead, all.iter().take(SUSPECTS).map(choice).collect()))
            (rest(all.len(), SUSPECTS, "more line"))
            .cards { (charts::convergence(&self.analysis.curve, "facts")) }
        }
    }
}

fn heading(tests: &[&String], verb: &str) -> Markup {
    let others = Vec::from_iter(tests.iter().skip(1).take(TESTS).map(printable)).join(", ");
    html! {
        h1 { (format!("{:.200}", printable(tests[0]))) " " span.bad { (verb) } }
        @if tests.len() > 1 {
            p.faint { "With " (count(tests.len() - 1, "more test")) ": " (others) @if tests.len() > TESTS + 1 { ", …" } }
        }
    }
}

fn title(place: &Place) -> Markup {
    html! { h2 { (printable(&place.function)) " " span { (position(place)) } } }
}

fn position(place: &Place) -> String {
    printable(format!("{}:{}", place.file, place.line))
}

fn rest(total: usize, shown: usize, noun: &str) -> Markup {
    html! { @if total > shown { p.faint { "The JSON report has " (count(total - shown, noun)) "." } } }
}
