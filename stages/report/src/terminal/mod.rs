//! The report for a terminal, in the manner of a compiler's diagnostics.

mod explanation;

use std::fmt::{self, Write};
use std::path::Path;

use annotate_snippets::renderer::{AnsiColor, Style};
use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use whybroke_schemas::changes::{Hunk, Side};
use whybroke_schemas::findings::{Finding, Place};
use whybroke_schemas::outcomes::Class;
use whybroke_schemas::suspects;
use whybroke_wording::{count, one_line};

use crate::analysis::Analysis;
use crate::broken::Broken;
use crate::excerpts::Excerpt;
use crate::failure::{Failure, REWRITE, Revert};
use crate::inputs::{self, InputFile};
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
        let has_stack = symptom.as_ref().is_some_and(|symptom| symptom.has_stack);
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
        let excerpts = self.analysis.excerpts(failure);
        self.explanation(failure, &excerpts, has_stack)?;
        self.inputs(failure)?;
        for revert in failure.reverts_to_show() {
            self.revert(revert, &revert.patch_name(failure), &excerpts)?;
        }
        Ok(())
    }

    /// What failed, which commit, and perhaps the place to look first.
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
        self.heading(&label, &fact)?;
        if let Some(place) = failure.first_place() {
            self.heading("look first", &place)?;
        }
        writeln!(self.text)
    }

    /// Shows only the hunks that the excerpts do not, and none of a large culprit.
    fn revert(&mut self, revert: &Revert, patch: &str, excerpts: &[Excerpt]) -> fmt::Result {
        let (analysis, culprit) = (self.analysis, &revert.culprit);
        self.heading(revert.title(), &analysis.claim(revert))?;
        let is_listed = |hunk: &Hunk| {
            let mut own = excerpts.iter().filter(|own| own.place.file == revert.file(hunk).path());
            hunk.function
                .as_ref()
                .is_some_and(|name| own.any(|own| own.place.function.ends_with(name)))
        };
        let is_small = culprit.hunks.len() <= if excerpts.is_empty() { REWRITE } else { HUNKS };
        let unlisted =
            Vec::from_iter(culprit.hunks.iter().filter(|own| is_small && !is_listed(&own.hunk)));
        let shown = &unlisted[..unlisted.len().min(if excerpts.is_empty() { HUNKS } else { 2 })];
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
        self.rest(unlisted.len(), shown.len(), "hunk")?;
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
        self.heading(label, title)?;
        writeln!(self.text, "  {MARGIN}-->{MARGIN:#} {path}")?;
        let text = inputs::text(file.content, INPUT_LINES).unwrap_or_default();
        text.lines().try_for_each(|line| writeln!(self.text, "   {MARGIN}|{MARGIN:#} {line}"))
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

    fn heading(&mut self, label: &str, title: &str) -> fmt::Result {
        writeln!(self.text, "{HEADING}{label}{HEADING:#}{BOLD}: {title}{BOLD:#}")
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
