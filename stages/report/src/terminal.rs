//! The report for a terminal, in the manner of a compiler's diagnostics.

use std::fmt::{self, Write};
use std::path::Path;

use annotate_snippets::renderer::{AnsiColor, Style};
use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use whybroke_schemas::changes::{Hunk, Side};
use whybroke_schemas::facts::{Deed, Fact};
use whybroke_schemas::findings::{Chain, Finding, FindingKind, Place};
use whybroke_schemas::outcomes::Class;
use whybroke_schemas::suspects;
use whybroke_wording::facts::{Sentence, sentence};
use whybroke_wording::{count, one_line};

use crate::analysis::Analysis;
use crate::broken::Broken;
use crate::debugger;
use crate::failure::{Failure, Revert};
use crate::inputs::{self, InputFile};
use crate::symptom::FRAMES;
use crate::symptom::Symptom;
use crate::wording;

/// How much of each list is shown. The JSON has all of it.
const FAILURES: usize = 5;
const TESTS: usize = 3;
const BROKEN: usize = 5;
const SUSPECTS: usize = 10;
const HUNKS: usize = 5;
const HUNK_LINES: usize = 8;
const INPUT_LINES: usize = 8;

const BOLD: Style = Style::new().bold();
const ERROR: Style = AnsiColor::BrightRed.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const HEADING: Style = AnsiColor::BrightCyan.on_default().bold();
const PROVEN: Style = AnsiColor::BrightGreen.on_default().bold();
const MARGIN: Style = AnsiColor::BrightBlue.on_default().bold();

pub(crate) fn report(analysis: &Analysis, json: &Path, stacks: bool) -> String {
    let mut page = Page { analysis, stacks, text: String::new() };
    page.write(json).expect("a string takes any text");
    page.text
}

/// The chains in brief, for a user who waits for the rest.
pub(crate) fn preview(analysis: &Analysis) -> String {
    let chains = analysis.failures.iter().take(FAILURES).filter_map(|it| it.chain.as_ref());
    let line = |(number, step): (usize, &Finding)| {
        let (Place { file, line, .. }, text) = (&step.place, whybroke_wording::finding_text(step));
        one_line(format!("step {number}: {file}:{line}: {text}")) + "\n"
    };
    chains.flat_map(|it| (1..).zip(&it.steps)).map(line).collect()
}

struct Page<'a> {
    analysis: &'a Analysis,
    /// Whether each step comes with its callers.
    stacks: bool,
    text: String,
}

impl Page<'_> {
    fn write(&mut self, json: &Path) -> fmt::Result {
        let analysis = self.analysis;
        for failure in analysis.failures.iter().take(FAILURES) {
            self.failure(failure)?;
        }
        self.rest(analysis.failures.len(), FAILURES, "failure")?;
        analysis.suspects.iter().try_for_each(|it| self.suspects(it))?;
        for warning in &analysis.warnings {
            writeln!(self.text, "{WARNING}warning{WARNING:#}: {}", one_line(warning))?;
        }
        if let Some((title, advice)) = analysis.all_clear() {
            writeln!(self.text, "{BOLD}{title}{BOLD:#}: {advice}")?;
        }
        self.why_broken()?;
        for (purpose, command) in analysis.next_actions(&analysis.folder) {
            writeln!(self.text, "{HEADING}next{HEADING:#}, {purpose}: {}", one_line(command))?;
        }
        let (summary, page) = (analysis.summary(), json.with_extension("html"));
        writeln!(
            self.text,
            "{summary}. The report is in {} and {}.",
            page.display(),
            json.display()
        )
    }

    fn suspects(&mut self, all: &[suspects::Suspect]) -> fmt::Result {
        let failing = self.analysis.tests(Class::Regressed);
        for test in failing.iter().take(TESTS) {
            writeln!(self.text, "{ERROR}failing{ERROR:#}{BOLD}: {}{BOLD:#}", one_line(test))?;
        }
        self.rest(failing.len(), TESTS, "test")?;
        for (number, it) in (1..).zip(all).take(SUSPECTS) {
            writeln!(self.text)?;
            let title = format!("{}, score {:.2}", it.place.function, it.score);
            let remark = format!("{} {}", it.seen, it.tally);
            self.snippet(&format!("suspect {number}"), &it.place, &title, Some(&remark))?;
            let mark = if it.is_confirmed { "confirmed: " } else { "" };
            it.rescue.iter().try_for_each(|it| self.note(&format!("{mark}{}", one_line(it))))?;
        }
        self.rest(all.len(), SUSPECTS, "line")?;
        if failing.is_empty() { Ok(()) } else { writeln!(self.text) }
    }

    fn why_broken(&mut self) -> fmt::Result {
        let (all, version) =
            (self.analysis.broken(), if self.analysis.is_survey { "this" } else { "the good" });
        for Broken { test, reason, stderr } in all.iter().take(BROKEN) {
            writeln!(
                self.text,
                "{WARNING}broken{WARNING:#}: On {version} version, {:.200} {reason}.",
                one_line(test)
            )?;
            stderr.iter().try_for_each(|line| writeln!(self.text, "  | {line}"))?;
        }
        self.rest(all.len(), BROKEN, "broken test")
    }

    fn failure(&mut self, failure: &Failure) -> fmt::Result {
        let symptom = self.analysis.symptom(failure);
        self.head(failure, symptom.as_ref())?;
        for (label, fact) in symptom.map(|it| it.facts).unwrap_or_default() {
            writeln!(self.text, "  {BOLD}{label:>8}{BOLD:#}  {fact}")?;
        }
        for other in failure.tests[1..].iter().take(TESTS) {
            writeln!(self.text, "  {BOLD}{:>8}{BOLD:#}  {}", "also", one_line(other))?;
        }
        self.rest(failure.tests.len() - 1, TESTS, "test")?;
        writeln!(self.text)?;
        for (label, fact) in
            failure.history().into_iter().skip(usize::from(failure.origin.is_some()))
        {
            writeln!(self.text, "{HEADING}{label}{HEADING:#}{BOLD}: {fact}{BOLD:#}\n")?;
        }
        for revert in failure.reverts_to_show() {
            self.revert(revert, &revert.patch_name(failure))?;
        }
        if let Some(condition) = failure.condition() {
            writeln!(
                self.text,
                "{HEADING}condition{HEADING:#}{BOLD}: {}{BOLD:#}\n",
                one_line(condition.sentence())
            )?;
        }
        self.inputs(failure)?;
        failure.chain.iter().try_for_each(|chain| self.chain(failure, chain))
    }

    /// Three lines: what failed, which commit, and the place to look first.
    fn head(&mut self, failure: &Failure, symptom: Option<&Symptom>) -> fmt::Result {
        let (test, gist) =
            (one_line(&failure.tests[0]), symptom.map(|it| format!(" {}", it.kind.verb())));
        writeln!(
            self.text,
            "{ERROR}regression{ERROR:#}{BOLD}: {test}{BOLD:#}{}",
            gist.unwrap_or_default()
        )?;
        let commit = failure.history().into_iter().next().filter(|_| failure.origin.is_some());
        let (label, fact) = commit.unwrap_or(("commit".to_owned(), "none is named".to_owned()));
        writeln!(self.text, "{HEADING}{label}{HEADING:#}{BOLD}: {fact}{BOLD:#}")?;
        let place = failure.first_place().unwrap_or("no place is known".to_owned());
        writeln!(self.text, "{HEADING}look first{HEADING:#}{BOLD}: {place}{BOLD:#}\n")
    }

    fn chain(&mut self, failure: &Failure, chain: &Chain) -> fmt::Result {
        if chain.steps.is_empty() {
            let text = "No step: nothing that was traced explains the failure.";
            return if chain.events > 0 { writeln!(self.text, "{text}\n") } else { Ok(()) };
        }
        let other = failure.comparison().unwrap_or_default();
        writeln!(
            self.text,
            "{HEADING}chain{HEADING:#}{BOLD}: the failing run against {other}{BOLD:#}"
        )?;
        failure
            .weakness()
            .iter()
            .try_for_each(|it| self.note(&format!("this chain is weaker: {it}")))?;
        if chain.omitted > 0 {
            let artifact = &failure.pair.findings;
            let omitted = count(chain.omitted, "step");
            self.note(&format!(
                "it leaves out {omitted}, which the page unfolds; for all differences: whybroke show {}",
                artifact.display()
            ))?;
        }
        writeln!(self.text)?;
        (1..)
            .zip(&chain.steps)
            .try_for_each(|(number, step)| self.step(number, step, failure.old_line(number)))?;
        match debugger::command(&self.analysis.folder, failure, 1, Side::Bad) {
            Some(command) => {
                writeln!(self.text, "Each step has a script that stops the run there: {command}\n")
            }
            None => Ok(()),
        }
    }

    fn revert(&mut self, revert: &Revert, patch: &str) -> fmt::Result {
        let (analysis, culprit) = (self.analysis, &revert.culprit);
        writeln!(
            self.text,
            "{HEADING}{}{HEADING:#}{BOLD}: {}{BOLD:#}",
            revert.title(),
            analysis.claim(revert)
        )?;
        let shown = &culprit.hunks[..culprit.hunks.len().min(HUNKS)];
        for alike in shown.chunk_by(|a, b| a.evidence == b.evidence) {
            alike.iter().try_for_each(|it| self.hunk(revert, &it.hunk))?;
            let lead = if alike.len() > 1 {
                format!("each of these {}: ", alike.len())
            } else {
                String::new()
            };
            for evidence in alike[0].evidence.iter().filter(|_| culprit.hunks.len() > 1) {
                self.note(&format!("{lead}{evidence}"))?;
            }
        }
        self.rest(culprit.hunks.len(), HUNKS, "hunk")?;
        analysis.notes(revert).iter().try_for_each(|it| self.note(it))?;
        self.note(&format!(
            "to revert, {}: {}",
            revert.place(),
            wording::command("git apply", &analysis.folder, patch)
        ))?;
        writeln!(self.text)
    }

    fn hunk(&mut self, revert: &Revert, hunk: &Hunk) -> fmt::Result {
        writeln!(self.text, "  {MARGIN}-->{MARGIN:#} {}", revert.heading(hunk))?;
        let width = hunk.lines.bad.end.to_string().len().max(2);
        for line in revert.diff(hunk, HUNK_LINES) {
            let style = if line.side == Side::Good { AnsiColor::Red } else { AnsiColor::Green }
                .on_default();
            let number = line.number.map(|it| it.to_string()).unwrap_or_default();
            writeln!(
                self.text,
                "{MARGIN}{number:>width$}{MARGIN:#} {style}{} {}{style:#}",
                line.mark(),
                line.text
            )?;
        }
        Ok(())
    }

    fn inputs(&mut self, failure: &Failure) -> fmt::Result {
        let Some(((_, input), file)) = failure.input.as_ref().zip(failure.failing_input()) else {
            return Ok(());
        };
        self.input("input", &inputs::shrinkage(input), &file)?;
        if !input.complete {
            self.note("less may do; --reduce-time sets how long the search goes on")?;
        }
        if let Some(file) = failure.passing_input() {
            self.input("passes", "the nearest input on which the versions agree", &file)?;
        }
        writeln!(self.text)
    }

    fn input(&mut self, label: &str, title: &str, file: &InputFile) -> fmt::Result {
        let path = one_line(self.analysis.folder.join(&file.path).as_os_str().as_encoded_bytes());
        writeln!(self.text, "{HEADING}{label}{HEADING:#}{BOLD}: {title}{BOLD:#}")?;
        writeln!(self.text, "  {MARGIN}-->{MARGIN:#} {path}")?;
        let text = inputs::text(file.content, INPUT_LINES).unwrap_or_default();
        text.lines().try_for_each(|line| writeln!(self.text, "   {MARGIN}|{MARGIN:#} {line}"))
    }

    fn step(&mut self, number: usize, step: &Finding, old_line: Option<String>) -> fmt::Result {
        let repeats = match (step.count, &step.fact) {
            (..=1, _) => String::new(),
            (count, Fact::Worded { .. } | Fact::Anomalous { .. }) => format!(" ({count} times)"),
            (count, Fact::Observed { .. }) => format!(" (the chain comes by here {count} times)"),
        };
        let Sentence { seen, expected, .. } = sentence(step);
        let place = if seen.contains(step.place.function.rsplit("::").next().unwrap_or_default()) {
            String::new()
        } else {
            format!(" (in {})", step.place.function)
        };
        let title = format!("{seen}{place}{repeats}");
        self.snippet(&format!("step {number}"), &step.place, &title, expected.as_deref())?;
        if step.is_key {
            self.note(&format!("{PROVEN}look here first{PROVEN:#}"))?;
        }
        wording::link(step, number).iter().try_for_each(|it| self.note(it))?;
        let objection = step.unusual.as_ref().map(whybroke_wording::anomalies::objection);
        old_line.iter().chain(&objection).try_for_each(|it| self.note(&one_line(it)))?;
        if let Some(proof) = step.proof {
            self.note(&format!("{PROVEN}confirmed{PROVEN:#}: {}", wording::proof(proof)))?;
        }
        // A block is often allocated and freed in a wrapper.
        let is_use = matches!(step.fact, Fact::Observed { deed: Deed::Use { .. }, .. });
        let frames =
            if step.kind == FindingKind::Crash { FRAMES } else { usize::from(is_use) * FRAMES / 2 };
        for caller in step.callers.iter().take(if self.stacks { usize::MAX } else { frames }) {
            self.note(&one_line(format!(
                "called from {} at {}:{}",
                caller.function, caller.file, caller.line
            )))?;
        }
        writeln!(self.text)
    }

    /// A source line under a title, with a remark below it.
    fn snippet(
        &mut self,
        name: &str,
        place: &Place,
        title: &str,
        remark: Option<&str>,
    ) -> fmt::Result {
        let line = self.analysis.line(&place.file, place.line);
        let mark = AnnotationKind::Primary.span(line.len() - line.trim_start().len()..line.len());
        let snippet = Snippet::source(&line)
            .path(one_line(&place.file))
            .line_start(place.line as usize)
            .annotation(mark.label(remark.map(one_line)));
        let group = Level::HELP.with_name(name).primary_title(one_line(title)).element(snippet);
        writeln!(self.text, "{}", Renderer::styled().render(&[group]))
    }

    fn note(&mut self, text: &str) -> fmt::Result {
        writeln!(self.text, "   {MARGIN}={MARGIN:#} {text}")
    }

    fn rest(&mut self, total: usize, shown: usize, noun: &str) -> fmt::Result {
        match total.saturating_sub(shown) {
            0 => Ok(()),
            more => writeln!(
                self.text,
                "  ... and {} in the JSON report",
                count(more, &format!("more {noun}"))
            ),
        }
    }
}
