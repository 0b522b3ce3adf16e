//! The report for a terminal, in the manner of a compiler's diagnostics.

use std::fmt::{self, Write};
use std::path::Path;

use annotate_snippets::renderer::{AnsiColor, Style};
use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use whybroke_cli::count;
use whybroke_schemas::changes::{FileChange, Hunk, HunkKind, Side};
use whybroke_schemas::culprits::{Culprit, Origin, Suspect};
use whybroke_schemas::findings::{Basis, Chain, Finding, Place, Proof};
use whybroke_schemas::outcomes::Class;
use whybroke_schemas::printable;
use whybroke_schemas::reductions::Reduction;
use whybroke_schemas::suspects;

use crate::analysis::{Analysis, Failure};
use crate::symptom::symptom;

/// How much of each list is shown. The JSON has all of it.
const FAILURES: usize = 5;
const TESTS: usize = 3;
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
    let mut page =
        Page { analysis, folder: json.parent().unwrap_or(json), stacks, text: String::new() };
    page.write(json).expect("a string takes any text");
    page.text
}

struct Page<'a> {
    analysis: &'a Analysis,
    folder: &'a Path,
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
            writeln!(self.text, "{WARNING}warning{WARNING:#}: {}", printable(warning))?;
        }
        let [passing, regressed, broken] =
            [Class::Passing, Class::Regressed, Class::Broken].map(|it| analysis.tests(it));
        let [passes, fails, breaks] = [&passing, &regressed, &broken].map(Vec::len);
        if analysis.suspects.is_some() {
            if fails == 0 {
                writeln!(
                    self.text,
                    "{BOLD}No test fails{BOLD:#}. Add one that shows the fault, with --test CMD."
                )?;
            }
            write!(self.text, "{fails} failing, {passes} passing. ")?;
        } else {
            if fails == 0 {
                self.nothing_regressed(&broken)?;
            }
            write!(self.text, "{fails} regressed, {passes} passing, {breaks} broken. ")?;
        }
        writeln!(self.text, "The report is in {}.", json.display())
    }

    fn suspects(&mut self, all: &[suspects::Suspect]) -> fmt::Result {
        let failing = self.analysis.tests(Class::Regressed);
        for test in failing.iter().take(TESTS) {
            writeln!(self.text, "{ERROR}failing{ERROR:#}{BOLD}: {}{BOLD:#}", printable(test))?;
        }
        self.rest(failing.len(), TESTS, "test")?;
        for (number, it) in (1..).zip(all).take(SUSPECTS) {
            writeln!(self.text)?;
            let title = format!("{}, score {:.2}", it.place.function, it.score);
            let remark = format!("{} {}", it.seen, it.tally);
            self.snippet(&format!("suspect {number}"), &it.place, &title, Some(&remark))?;
            it.rescue.iter().try_for_each(|it| self.note(&printable(it)))?;
        }
        self.rest(all.len(), SUSPECTS, "line")?;
        if failing.is_empty() { Ok(()) } else { writeln!(self.text) }
    }

    fn nothing_regressed(&mut self, broken: &[&String]) -> fmt::Result {
        write!(self.text, "{BOLD}No test regressed{BOLD:#}: ")?;
        if self.analysis.changes.files.is_empty() {
            return writeln!(self.text, "the two versions are the same. Check --good and --bad.");
        }
        let Some(outcome) = broken.first().and_then(|test| self.analysis.outcome(test)) else {
            return writeln!(
                self.text,
                "none fails on the bad version. Add one that shows the fault, with --test CMD."
            );
        };
        writeln!(
            self.text,
            "those that fail also fail on the good version. Check their commands, give a new test's files with --keep, or try an older --good."
        )?;
        let good = outcome.good_run();
        writeln!(
            self.text,
            "  On the good version, {} {}.",
            printable(&outcome.test.name),
            good.end
        )?;
        let complaints = printable(&good.stderr[..]);
        complaints.lines().take(TESTS).try_for_each(|line| writeln!(self.text, "  | {line:.200}"))
    }

    fn failure(&mut self, failure: &Failure) -> fmt::Result {
        let test = printable(&failure.tests[0]);
        writeln!(self.text, "{ERROR}regression{ERROR:#}{BOLD}: {test}{BOLD:#}")?;
        for (label, fact) in
            self.analysis.outcome(&failure.tests[0]).map(symptom).unwrap_or_default()
        {
            writeln!(self.text, "  {BOLD}{label:>8}{BOLD:#}  {fact}")?;
        }
        for other in failure.tests[1..].iter().take(TESTS) {
            writeln!(self.text, "  {BOLD}{:>8}{BOLD:#}  {}", "also", printable(other))?;
        }
        self.rest(failure.tests.len() - 1, TESTS, "test")?;
        writeln!(self.text)?;
        if let Some(culprit) = &failure.culprit {
            self.culprit(culprit, &self.folder.join(failure.patch_name()))?;
        }
        if let Some((path, input)) = &failure.input {
            self.input(input, &self.folder.join(path))?;
        }
        failure.chain.iter().try_for_each(|chain| self.chain(failure, chain))
    }

    fn chain(&mut self, failure: &Failure, chain: &Chain) -> fmt::Result {
        if chain.steps.is_empty() {
            let text = "No step: no traced value or branch differs from the passing runs.";
            return if chain.events > 0 { writeln!(self.text, "{text}\n") } else { Ok(()) };
        }
        let other = match chain.basis {
            Basis::Twin => "the passing run with the culprit reverted",
            Basis::Good => "the passing run of the good version",
            Basis::Models => "what all passing runs have in common",
        };
        let input = if chain.reduced { ", on the reduced input" } else { "" };
        writeln!(
            self.text,
            "{HEADING}chain{HEADING:#}{BOLD}: the failing run against {other}{input}{BOLD:#}"
        )?;
        failure
            .weakness()
            .iter()
            .try_for_each(|it| self.note(&format!("this chain is weaker: {it}")))?;
        if chain.omitted > 0 {
            let artifact = self.folder.join("artifacts/findings");
            let omitted = count(chain.omitted, "step");
            self.note(&format!("it leaves out {omitted} before the last two; for all differences: whybroke show {}", artifact.display()))?;
        }
        writeln!(self.text)?;
        (1..).zip(&chain.steps).try_for_each(|(number, step)| self.step(number, step))
    }

    fn culprit(&mut self, culprit: &Culprit, patch: &Path) -> fmt::Result {
        let size = count(culprit.hunks.len(), "hunk");
        let all = self.analysis.changes.hunks.len();
        writeln!(
            self.text,
            "{HEADING}culprit{HEADING:#}{BOLD}: reverting {size} of {all} makes the test pass{BOLD:#}"
        )?;
        for Suspect { hunk, evidence } in culprit.hunks.iter().take(HUNKS) {
            self.hunk(hunk, &self.analysis.changes.files[hunk.file])?;
            evidence.iter().filter(|_| culprit.hunks.len() > 1).try_for_each(|it| self.note(it))?;
        }
        self.rest(culprit.hunks.len(), HUNKS, "hunk")?;
        match &culprit.origin {
            Some(Origin::Commit { id, subject }) => {
                self.note(&format!("first bad commit: {id:.10} {}", printable(subject)))?
            }
            Some(Origin::Uncommitted) => {
                self.note("the last commit passes; the fault came with the uncommitted edits")?
            }
            None => {}
        }
        if !culprit.minimal {
            self.note("fewer hunks may do; a large --max-builds tests each one")?;
        }
        let passing = self.analysis.tests(Class::Passing).len();
        match culprit.twin.as_ref().filter(|_| passing > 0).map(|twin| &twin.breaks[..]) {
            None => {}
            Some([]) => self.note("the revert breaks no passing test")?,
            Some(all @ [first, ..]) => {
                let how_many = count(all.len(), "passing test");
                self.note(&format!("the revert breaks {how_many}, such as {}", printable(first)))?;
            }
        }
        self.note(&format!("to revert, in the bad version's root: git apply {}", patch.display()))?;
        writeln!(self.text)
    }

    fn hunk(&mut self, hunk: &Hunk, file: &FileChange) -> fmt::Result {
        write!(self.text, "  {MARGIN}-->{MARGIN:#} {}", printable(file.path()))?;
        if hunk.kind == HunkKind::File {
            let change = match (&file.good, &file.bad) {
                (None, _) => "added".to_owned(),
                (_, None) => "deleted".to_owned(),
                (Some(good), Some(bad)) if good.path != bad.path => {
                    format!("renamed from {}", printable(&good.path))
                }
                _ if file.compares_by_line() => "given another mode".to_owned(),
                _ => "replaced".to_owned(),
            };
            return writeln!(self.text, " was {change}");
        }
        let function =
            hunk.function.as_ref().map_or(String::new(), |name| format!(" in {}", printable(name)));
        writeln!(self.text, ":{}{function}", hunk.line())?;
        let width = hunk.lines.bad.end.to_string().len().max(2);
        for (side, mark, colour) in
            [(Side::Good, '-', AnsiColor::Red), (Side::Bad, '+', AnsiColor::Green)]
        {
            let (style, lines) = (colour.on_default(), file.lines(side));
            for index in hunk.span(side).take(HUNK_LINES) {
                let number =
                    if side == Side::Bad { (index + 1).to_string() } else { String::new() };
                let line = printable(lines[index].trim_ascii_end()).replace('\t', "    ");
                writeln!(
                    self.text,
                    "{MARGIN}{number:>width$}{MARGIN:#} {style}{mark} {line:.160}{style:#}"
                )?;
            }
            if let more @ 1.. = hunk.span(side).len().saturating_sub(HUNK_LINES) {
                writeln!(
                    self.text,
                    "{:>width$} {style}{mark} ... {}{style:#}",
                    "",
                    count(more, "more line")
                )?;
            }
        }
        Ok(())
    }

    fn input(&mut self, input: &Reduction, path: &Path) -> fmt::Result {
        let (file, size) = (printable(&input.file), input.content.len());
        let title = format!("{size} of the {} bytes of {file} are enough", input.bytes_before);
        writeln!(self.text, "{HEADING}input{HEADING:#}{BOLD}: {title}{BOLD:#}")?;
        writeln!(self.text, "  {MARGIN}-->{MARGIN:#} {}", path.display())?;
        let content = printable(input.content.trim_ascii());
        if content.lines().count() <= INPUT_LINES && !input.content.contains(&0) {
            content
                .lines()
                .try_for_each(|line| writeln!(self.text, "   {MARGIN}|{MARGIN:#} {line:.400}"))?;
        }
        if !input.complete {
            self.note("less may do; --reduce-time sets how long the search goes on")?;
        }
        writeln!(self.text)
    }

    fn step(&mut self, number: usize, step: &Finding) -> fmt::Result {
        let repeats =
            if step.count > 1 { format!(" ({} times)", step.count) } else { String::new() };
        let place =
            if step.seen.contains(step.place.function.rsplit("::").next().unwrap_or_default()) {
                String::new()
            } else {
                format!(" in {}", step.place.function)
            };
        let title = format!("{}{place}{repeats}", step.seen);
        self.snippet(&format!("step {number}"), &step.place, &title, step.expected.as_deref())?;
        step.unusual.iter().try_for_each(|it| self.note(&printable(it)))?;
        match step.proof {
            Some(Proof::Alone) => self.note(&format!("{PROVEN}confirmed{PROVEN:#}: a rerun with only this undone passes"))?,
            Some(Proof::Together) => self.note(&format!("{PROVEN}confirmed{PROVEN:#}: a rerun passes with this and the other confirmed steps undone"))?,
            None => {}
        }
        for caller in step.callers.iter().take(if self.stacks { usize::MAX } else { 0 }) {
            self.note(&printable(format!(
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
        let source = self.analysis.source(&place.file);
        let line = source.split(|&byte| byte == b'\n').nth((place.line as usize).saturating_sub(1));
        let line = printable(line.unwrap_or_default().trim_ascii_end());
        let mark = AnnotationKind::Primary.span(line.len() - line.trim_start().len()..line.len());
        let snippet = Snippet::source(&line)
            .path(printable(&place.file))
            .line_start(place.line as usize)
            .annotation(mark.label(remark.map(printable)));
        let group = Level::HELP.with_name(name).primary_title(printable(title)).element(snippet);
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
