//! The parts of one failure's explanation: the change as it ran, its origins, the condition and the effects.

use std::fmt::{self, Write};

use annotate_snippets::renderer::{AnsiColor, Style};
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::{Deed, Fact};
use whybroke_schemas::findings::{FindingKind, Place, StepRole};
use whybroke_wording::{finding_text, one_line};

use super::{BOLD, HEADING, MARGIN, PROVEN, Page};
use crate::excerpts::Excerpt;
use crate::failure::Failure;
use crate::{debugger, wording};
use whybroke_schemas::strands::STACK_LINES;

impl Page<'_> {
    /// `has_stack` says that the symptom has shown the stack already.
    pub(super) fn explanation(
        &mut self,
        failure: &Failure,
        excerpts: &[Excerpt],
        has_stack: bool,
    ) -> fmt::Result {
        for (index, excerpt) in excerpts.iter().enumerate() {
            self.heading(
                if index == 0 { "the change, as it ran" } else { "and" },
                &excerpt.title(),
            )?;
            self.excerpt(excerpt)?;
        }
        Excerpt::legend(excerpts).iter().try_for_each(|legend| self.note(legend))?;
        if !excerpts.is_empty() {
            writeln!(self.text)?;
        }
        self.steps(failure, None, &[StepRole::Change], has_stack)?;
        self.steps(failure, Some("origins"), &[StepRole::Origin], has_stack)?;
        if let Some(condition) = failure.condition() {
            self.heading("condition", &one_line(condition.sentence()))?;
            writeln!(self.text)?;
        }
        self.steps(failure, Some("effects"), &[StepRole::Effect, StepRole::Symptom], has_stack)?;
        let Some(chain) = &failure.chain else { return Ok(()) };
        if chain.steps.is_empty() {
            let text = "No step: nothing that was traced explains the failure.";
            return if chain.events > 0 { writeln!(self.text, "{text}\n") } else { Ok(()) };
        }
        self.heading(
            "chain",
            &format!("the failing run against {}", failure.comparison().unwrap_or_default()),
        )?;
        if let Some(weakness) = failure.weakness() {
            self.note(&format!("this chain is weaker: {weakness}"))?;
        }
        let step = failure.key_step().map_or(1, |(number, _)| number);
        if let Some(command) = debugger::command(&self.analysis.folder, failure, step, Side::Bad) {
            self.note(&format!("each step has a script that stops the run there: {command}"))?;
        }
        writeln!(self.text)
    }

    fn excerpt(&mut self, excerpt: &Excerpt) -> fmt::Result {
        for (mark, [margin, source, values]) in excerpt.layout() {
            let style = match mark {
                '-' => AnsiColor::Red.on_default(),
                '+' | '~' => AnsiColor::Green.on_default(),
                _ => Style::new(),
            };
            writeln!(
                self.text,
                "  {MARGIN}{margin}{MARGIN:#} {style}{source}{style:#}{BOLD}{values}{BOLD:#}"
            )?;
        }
        Ok(())
    }

    fn steps(
        &mut self,
        failure: &Failure,
        title: Option<&str>,
        roles: &[StepRole],
        has_stack: bool,
    ) -> fmt::Result {
        let own = (1..).zip(failure.steps()).filter(|(_, step)| roles.contains(&step.role));
        let numbers = Vec::from_iter(own.map(|(number, _)| number));
        if numbers.is_empty() {
            return Ok(());
        }
        title.iter().try_for_each(|title| writeln!(self.text, "{HEADING}{title}{HEADING:#}:"))?;
        numbers.into_iter().try_for_each(|number| self.step(failure, number, has_stack))?;
        writeln!(self.text)
    }

    /// `number` counts from 1.
    fn step(&mut self, failure: &Failure, number: usize, has_stack: bool) -> fmt::Result {
        let step = &failure.steps()[number - 1];
        let is_anomaly = !matches!(step.fact, Fact::Observed { .. });
        let repeats = (is_anomaly && step.count > 1).then(|| format!(" ({} times)", step.count));
        let text = one_line(finding_text(step) + &repeats.unwrap_or_default());
        writeln!(self.text, "{BOLD}step {number}{BOLD:#}: {text}")?;
        let Place { file, line, function } = &step.place;
        let traced = &failure.traced_steps[number - 1];
        // A function that only the passing run has stands at its caller's line.
        let callee = traced.evidence.statement.as_ref().map(|own| &own.place.function);
        let callee = callee.filter(|&own| own != function);
        let source = match self.analysis.line_of(failure, traced) {
            Some((_, text)) if callee.is_some() => {
                format!(", from where the passing run comes to: {text:.120}")
            }
            Some((Side::Good, text)) => format!(", where the passing version has: {text:.120}"),
            Some((Side::Bad, text)) if failure.old_line(number).is_some() => {
                format!(", edited since; at that commit: {text:.120}")
            }
            Some((Side::Bad, text)) => format!(": {text:.120}"),
            None => String::new(),
        };
        writeln!(
            self.text,
            "  {MARGIN}-->{MARGIN:#} {}{source}",
            one_line(format!("{file}:{line} in {function}"))
        )?;
        if let Some(text) = self.analysis.predecessor_of(failure, traced) {
            self.note(&format!("compared with the passing version's: {text:.120}"))?;
        }
        let proof = step
            .proof
            .map(|proof| format!("{PROVEN}confirmed{PROVEN:#}: {}", wording::proof(proof)));
        let link = wording::link(step, number).into_iter();
        link.chain(proof)
            .reduce(|link, proof| format!("{link}; {proof}"))
            .iter()
            .try_for_each(|own| self.note(own))?;
        // A block is often allocated and freed in a wrapper, whose caller tells more.
        let frames = match &step.fact {
            _ if self.stacks => usize::MAX,
            _ if has_stack => 0,
            _ if step.role == StepRole::Symptom && step.kind == FindingKind::Crash => STACK_LINES,
            Fact::Observed { deed: Deed::Use { .. }, .. } => 1,
            _ => 0,
        };
        for (depth, Place { file, line, function }) in step.callers.iter().take(frames).enumerate()
        {
            let ran =
                (step.role == StepRole::Symptom).then(|| self.analysis.caller_line(failure, depth));
            let ran = ran.flatten().map(|text| format!(": {text}")).unwrap_or_default();
            self.note(&one_line(format!("called from {function} at {file}:{line}{ran}")))?;
        }
        Ok(())
    }
}
