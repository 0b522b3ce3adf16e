//! Tells what one run does at a step.

use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::complaints::{Complaint, Source};
use whybroke_schemas::evidence::Evidence;
use whybroke_schemas::facts::{Datum, Deed, Operand, Usage, Way};
use whybroke_schemas::outcomes::End;

use crate::claims::{Assertion, Ledger};
use crate::values::{excerpt, is_truth, value};
use crate::{complaints, count, ending};

#[derive(Clone, Copy)]
pub(crate) struct Narrator<'n> {
    pub side: Side,
    pub function: &'n str,
    pub deed: &'n Deed,
    pub operands: &'n [Operand],
    pub evidence: &'n Evidence,
    pub ledger: &'n Ledger,
}

impl Narrator<'_> {
    pub(crate) fn whole(self) -> String {
        let Narrator { side, function, .. } = self;
        let with = |lead: &str| self.operands(lead, |_| true);
        let say = |operand: &Operand, words: &str| {
            let shown = value(&operand.values, side).unwrap_or_default();
            self.value(operand, format!("{words} {shown}"))
        };
        match self.deed {
            Deed::Read(it) if it.values[side] == Some(Datum::Unwritten) => {
                self.value(it, format!("{} is read, but was never written", it.name))
                    + &with(", with ")
            }
            Deed::Read(it) => say(it, &format!("{} is", it.name)) + &with(", with "),
            Deed::Write(it) => say(it, &format!("{} becomes", it.name)) + &with(", from "),
            Deed::Receive { function, parameter } => {
                say(parameter, &format!("{} is called with {} =", short(function), parameter.name))
                    + &with(", ")
            }
            Deed::Return { function, result } => {
                say(result, &format!("{} returns", short(function))) + &with(", with ")
            }
            Deed::Fill { callee, written } => {
                let mut text =
                    say(written, &format!("{} leaves {} =", short(callee), written.name));
                if let Some(read) = written.sightings[side].clone() {
                    text = self.say(
                        Assertion::Write { name: written.name.clone(), read, is_possible: true },
                        text,
                    );
                }
                text + &with(", with ")
            }
            Deed::Branch { clause, ways } => {
                let test = match clause {
                    Some((text, holds)) => {
                        // A truth value that is tested by itself says nothing more.
                        let is_news =
                            |own: &Operand| self.operands.len() > 1 || !is_truth(&own.values, side);
                        self.test(format!("`{text}` is {holds}")) + &self.operands(", as ", is_news)
                    }
                    None => with(""),
                };
                let parts = Some(test)
                    .filter(|it| !it.is_empty())
                    .into_iter()
                    .chain(ways[side].as_ref().map(|it| self.way(it)));
                Some(Vec::from_iter(parts).join(", so "))
                    .filter(|it| !it.is_empty())
                    .unwrap_or_else(|| self.runs_line())
            }
            Deed::Spin { clause, rounds, still } => self.spin(clause.as_ref(), *rounds, still),
            Deed::Repeat { callee, clause, .. } => match (callee, clause) {
                (Some(callee), _) => self.times(&format!("{} is called ", short(callee))),
                (_, Some(clause)) => self.times(&format!("`{clause}` is tested ")),
                _ => self.times("this line runs "),
            },
            Deed::Use { usage, callee, thread } => self.usage(*usage, callee.as_deref(), *thread),
            Deed::Complain(complaint) => self.complaint(complaint) + &with(", with "),
            Deed::Compute => self.runs_line() + &with(", with "),
            Deed::Call(callee) => {
                self.call(callee, format!("{function} calls {}", short(callee))) + &with(" with ")
            }
            Deed::Pass(onward) => {
                onward.as_ref().map_or_else(|| self.runs_line(), |it| self.way(it))
            }
            Deed::Jump { callee, lands } => {
                let verb = match callee.contains("longjmp") {
                    true => format!("{callee} jumps"),
                    false => "an exception is thrown".to_owned(),
                };
                let text = format!("{verb} from {function} to {}", short(&lands.function));
                self.say(Assertion::Jump { lands: lands.function.clone() }, text)
            }
            Deed::Output { callee, is_started, is_part, descriptor, lines } => {
                let writer = match callee {
                    Some(callee) if *is_started => {
                        self.call(callee, format!("the program that {callee} has started"))
                    }
                    Some(callee) => self.call(callee, short(callee).to_owned()),
                    None => "after this, the program".to_owned(),
                };
                let stream = ["", "", " to standard error"]
                    .get(*descriptor as usize)
                    .unwrap_or(&" to a file");
                let part = if *is_part { "a part of " } else { "" };
                match excerpt(lines, side) {
                    Some(line) => format!(
                        "{writer} {}{}",
                        self.output(format!("writes {part}{line}{stream}")),
                        with(", with ")
                    ),
                    None => self.output(format!("nothing more is written{stream}")),
                }
            }
            Deed::Start { callee, strings } => {
                let given = excerpt(strings, side).unwrap_or("nothing more".to_owned());
                let text = format!(
                    "{} starts a program with {given}",
                    callee.as_deref().unwrap_or(function)
                );
                self.say(Assertion::Command(strings[side].clone()), text)
            }
            Deed::End { callee, ends, is_crash } => self.end(ends, callee.as_deref(), *is_crash),
        }
    }

    /// What is otherwise in this run, which is the passing one.
    pub(crate) fn contrast(self) -> Option<String> {
        let side = self.side;
        let differing = |lead| {
            self.operands(lead, |it| value(&it.values, Side::Good) != value(&it.values, Side::Bad))
        };
        let has = || Some(differing("the passing run has ")).filter(|it| !it.is_empty());
        Some(match self.deed {
            Deed::Read(it)
            | Deed::Write(it)
            | Deed::Fill { written: it, .. }
            | Deed::Receive { parameter: it, .. }
            | Deed::Return { result: it, .. } => {
                let own = match (value(&it.values, side)?, &it.values.bad) {
                    // Nothing is known of either pointer.
                    (_, Some(Datum::Pointer)) if it.values.good == it.values.bad => return has(),
                    (own, _) if Some(&own) == value(&it.values, Side::Bad).as_ref() => {
                        "the same".to_owned()
                    }
                    (own, _) => own,
                };
                self.value(it, format!("the passing run has {own}")) + &differing(", with ")
            }
            Deed::Branch { ways, .. } => {
                let onward =
                    ways.good.as_ref().filter(|_| ways.good != ways.bad).map(|it| self.way(it));
                let mut facts = Vec::from_iter(
                    Some(differing("")).filter(|it| !it.is_empty()).into_iter().chain(onward),
                );
                if facts.is_empty() {
                    let Sides { bad, good } = &self.evidence.tests;
                    let own = good
                        .as_ref()
                        .filter(|own| bad.as_ref().is_some_and(|it| it.holds != own.holds))?;
                    facts.push(self.test(format!("`{}` is {}", own.clause, own.holds)));
                }
                format!("in the passing run {}", facts.join(", and "))
            }
            Deed::Repeat { .. } => self.times("in the passing run, "),
            Deed::Use { usage: Usage::Shares { .. }, .. } => return None,
            Deed::Output { lines, .. } => {
                let line = excerpt(lines, side).unwrap_or("nothing more".to_owned());
                self.output(format!("the passing run writes {line}"))
            }
            Deed::Start { strings, .. } => {
                let given = excerpt(strings, side).unwrap_or("nothing more".to_owned());
                self.say(
                    Assertion::Command(strings[side].clone()),
                    format!("the passing run gives it {given}"),
                )
            }
            Deed::End { is_crash: true, .. } if has().is_some() => has()?,
            Deed::End { ends, .. } => {
                let (end, is_fault) = (ends.good?, false);
                self.say(
                    Assertion::End { end, is_fault },
                    format!("in the passing run it {}", ending(end)),
                ) + &differing(", with ")
            }
            _ => has()?,
        })
    }

    fn end(self, ends: &Sides<Option<End>>, callee: Option<&str>, is_fault: bool) -> String {
        let Some(end) = ends[self.side] else { return self.runs_line() };
        let say = |text: String| self.say(Assertion::End { end, is_fault }, text);
        let place = || match callee {
            Some(callee) => {
                self.call(callee, format!("in this call of {}", short(callee)))
                    + &self.operands(" with ", |_| true)
            }
            None => format!("here{}", self.operands(", with ", |_| true)),
        };
        match end {
            End::Exited(status) if is_fault => {
                let (fault, exit) = (
                    "the program faults".to_owned(),
                    format!("its handler exits with status {status}"),
                );
                format!("{} {}, and {}", say(fault), place(), say(exit))
            }
            End::Exited(_) => {
                // Code outside the project may have made the status.
                let lead =
                    if callee.is_none() && self.function != "main" { "after this, " } else { "" };
                format!(
                    "{lead}{}{}",
                    say(format!("the program {}", ending(end))),
                    self.operands(", with ", |_| true)
                )
            }
            End::TimedOut => format!(
                "{} {}",
                say("the program is still running, and is stopped".to_owned()),
                place()
            ),
            _ => format!("{} {}", say(format!("the program {}", ending(end))), place()),
        }
    }

    fn spin(self, clause: Option<&(String, bool)>, rounds: u32, still: &[String]) -> String {
        let test = match clause {
            Some((text, holds)) => format!(
                ": {}{}",
                self.test(format!("`{text}` stays {holds}")),
                self.operands(", as ", |_| true)
            ),
            None => self.operands(", with ", |_| true),
        };
        let times = self.evidence.moments[self.side].as_ref().map_or(0, |it| it.hit + 1);
        let loops = self.say(
            Assertion::Count { times, is_least: true },
            format!("{} keeps looping", self.function),
        );
        let names = match still {
            [] => return loops + &test,
            [only] => format!("{only} has"),
            [others @ .., last] => format!("{} and {last} have", others.join(", ")),
        };
        let stand = format!("{names} not changed in the last {}", count(rounds, "round"));
        for operand in self.operands.iter().filter(|it| still.contains(&it.name)) {
            if let Some(sighting) = operand.sightings[self.side].clone() {
                let (moment, name) = (sighting.moment.clone(), operand.name.clone());
                self.ledger.say(
                    self.side,
                    Some(&moment),
                    Assertion::Still { name, rounds, sighting },
                    stand.clone(),
                );
            }
        }
        format!("{loops}{test}; {stand}")
    }

    fn usage(self, usage: Usage, callee: Option<&str>, thread: u32) -> String {
        let mut text = complaints::usage(usage, callee.map_or(self.function, short), thread);
        let mut rest = String::new();
        if let Usage::Shares { clash, .. } = usage {
            let subject = self.operands.first().map_or("shared memory".to_owned(), |it| {
                match it.values[self.side] {
                    Some(Datum::Literal(_) | Datum::Null) => self.equation(it).unwrap_or_default(),
                    _ => it.name.clone(),
                }
            });
            text = format!("{text} {subject}");
            text = clash.map_or(text.clone(), |it| complaints::clash(&text, it));
        } else {
            rest = self.operands(", with ", |_| true);
        }
        let (callee, allocation) = (callee.map(str::to_owned), self.evidence.allocation.clone());
        self.say(Assertion::Use { usage, callee, allocation }, text) + &rest
    }

    fn complaint(self, complaint: &Complaint) -> String {
        let message = match (&complaint.source, &complaint.details[..]) {
            (Source::Exception, [message, ..]) => format!(": {message:?}"),
            (Source::Check, [_, ..]) => format!(" {}", complaint.details.join(" | ")),
            _ => String::new(),
        };
        self.say(
            Assertion::Complaint(complaint.kind.clone()),
            complaints::headline(complaint) + &message,
        )
    }

    fn way(self, way: &Way) -> String {
        let function = self.function;
        let text = match way {
            Way::Calls(callee) => format!("{function} calls {}", short(callee)),
            Way::Sets(name) => format!("{function} sets {name}"),
            Way::Returns => format!("{function} returns"),
            Way::Throws => format!("{function} throws"),
            Way::EndsLoop => "the loop ends".to_owned(),
            Way::Loops => "the loop goes on".to_owned(),
            Way::Skips(first, last) if first == last => format!("{function} skips line {first}"),
            Way::Skips(first, last) => format!("{function} skips lines {first} to {last}"),
            Way::GoesTo(line) => format!("{function} goes on at line {line}"),
        };
        self.say(Assertion::Way(way.clone()), text)
    }

    fn times(self, lead: &str) -> String {
        let Deed::Repeat { counts, is_partial, .. } = *self.deed else { return String::new() };
        let part =
            if is_partial && self.side == Side::Bad { " in the part that was traced" } else { "" };
        let times = counts[self.side];
        self.say(
            Assertion::Count { times, is_least: is_partial },
            format!("{lead}{}{part}", count(times, "time")),
        )
    }

    fn output(self, text: String) -> String {
        let Deed::Output { descriptor, lines, .. } = self.deed else { return text };
        self.say(
            Assertion::Output { descriptor: *descriptor, bytes: lines[self.side].clone() },
            text,
        )
    }

    fn runs_line(self) -> String {
        self.here(format!("{} runs this line", self.function))
    }

    pub(crate) fn here(self, text: String) -> String {
        self.evidence.statement.as_ref().map_or(text.clone(), |it| self.ledger.place(it, text))
    }

    fn call(self, callee: &str, text: String) -> String {
        self.say(Assertion::Call { callee: callee.to_owned() }, text)
    }

    fn test(self, text: String) -> String {
        self.ledger.test(self.side, self.evidence.tests[self.side].as_ref(), text)
    }

    fn say(self, assertion: Assertion, text: String) -> String {
        self.ledger.say(self.side, self.evidence.moments[self.side].as_ref(), assertion, text)
    }

    fn value(self, Operand { name, values, sightings }: &Operand, text: String) -> String {
        let Some(datum) = &values[self.side] else { return text };
        self.ledger.value(self.side, (name, datum, sightings[self.side].as_ref()), text)
    }

    pub(crate) fn equation(self, operand: &Operand) -> Option<String> {
        Some(
            self.value(
                operand,
                format!("{} = {}", operand.name, value(&operand.values, self.side)?),
            ),
        )
    }

    /// Empty without any.
    fn operands(self, lead: &str, is_wanted: impl Fn(&Operand) -> bool) -> String {
        let is_subject = |own: &Operand| matches!(self.deed, Deed::Read(it) | Deed::Return { result: it, .. } if it == own);
        let wanted = self.operands.iter().filter(|it| is_wanted(it) && !is_subject(it));
        let all = Vec::from_iter(wanted.filter_map(|it| self.equation(it)));
        if all.is_empty() { String::new() } else { format!("{lead}{}", all.join(", ")) }
    }
}

/// A method with its class, and without the namespaces.
pub(crate) fn short(function: &str) -> &str {
    function.rmatch_indices("::").nth(1).map_or(function, |(at, _)| &function[at + 2..])
}
