//! Makes sentences of the facts of a chain.

use whybroke_schemas::Bytes;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::complaints::Source;
use whybroke_schemas::facts::Usage;
use whybroke_schemas::facts::{Datum, Deed, Doer, Fact, Operand, Way};
use whybroke_schemas::findings::Finding;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::points::TEXT_LIMIT;

use crate::{complaints, count, ending};

/// How much of a long string is shown before its first difference, and from there on.
const BEFORE: usize = 40;
const AFTER: usize = 48;

pub struct Sentence {
    /// What the failing run did.
    pub seen: String,
    /// What the passing run or runs did.
    pub expected: Option<String>,
}

pub fn sentence(finding: &Finding) -> Sentence {
    let (deed, operands, doer) = match &finding.fact {
        Fact::Worded { seen, expected } => {
            return Sentence { seen: seen.clone(), expected: expected.clone() };
        }
        Fact::Observed { deed, operands, doer } => (deed, operands, doer),
    };
    let teller = |side| Teller { side, function: short(&finding.place.function), deed, operands };
    let (seen, expected) = match doer {
        Doer::Both => (teller(Side::Bad).whole(), teller(Side::Good).contrast()),
        Doer::Alike { is_used: true } => (
            teller(Side::Bad).whole(),
            Some("so does the passing run, but only this one still goes by that value".to_owned()),
        ),
        Doer::Alike { is_used: false } => (
            teller(Side::Bad).whole(),
            Some("the passing run goes by that newer value, and this one does not".to_owned()),
        ),
        Doer::Failing { is_changed: true } => (teller(Side::Bad).whole(), None),
        Doer::Failing { is_changed: false } => (
            teller(Side::Bad).whole(),
            Some("at this point the passing run does not come here".to_owned()),
        ),
        Doer::Passing { is_changed, function } => {
            let passing = Teller { function: short(function), ..teller(Side::Good) };
            let own = if *is_changed { "in its place" } else { "here" };
            let lead = if function == &finding.place.function {
                format!("in the passing run, {own}")
            } else {
                format!("in the passing run's {}", short(function))
            };
            (passing.omission(), Some(format!("{lead}, {}", passing.whole())))
        }
    };
    let context = finding
        .context
        .as_ref()
        .and_then(|it| Some(format!(" (for {} = {})", it.name, value(&it.values, Side::Bad)?)));
    Sentence { seen: seen + &context.unwrap_or_default(), expected }
}

/// Tells a deed as one of the runs has it.
#[derive(Clone, Copy)]
struct Teller<'t> {
    side: Side,
    function: &'t str,
    deed: &'t Deed,
    operands: &'t [Operand],
}

impl Teller<'_> {
    fn whole(self) -> String {
        let Teller { side, function, .. } = self;
        let shown = |it: &Operand| value(&it.values, side).unwrap_or_default();
        let with = |lead: &str| self.operands(lead, |_| true);
        match self.deed {
            Deed::Read(it) if it.values[side] == Some(Datum::Unwritten) => {
                format!("{} is read, but was never written{}", it.name, with(", with "))
            }
            Deed::Read(it) => format!("{} is {}{}", it.name, shown(it), with(", with ")),
            Deed::Write(it) if it.values[side] == Some(Datum::Pointer) => {
                format!("{} is set{}", it.name, with(", with "))
            }
            Deed::Write(it) => format!("{} becomes {}{}", it.name, shown(it), with(", from ")),
            Deed::Receive { function, parameter } => format!(
                "{} is called with {} = {}{}",
                short(function),
                parameter.name,
                shown(parameter),
                with(", ")
            ),
            Deed::Return { function, result } => {
                format!("{} returns {}{}", short(function), shown(result), with(", with "))
            }
            Deed::Branch { clause, ways } => {
                let test = match clause {
                    Some((text, holds)) => format!("`{text}` is {holds}{}", with(", as ")),
                    None => with(""),
                };
                let onward = ways[side].as_ref().map(|it| way(function, it));
                Vec::from_iter(Some(test).filter(|it| !it.is_empty()).into_iter().chain(onward))
                    .join(", so ")
            }
            Deed::Spin { clause, rounds, still } => {
                let test = clause.as_ref().map_or(with(", with "), |(text, holds)| {
                    format!(": `{text}` stays {holds}{}", with(", as "))
                });
                let verb = if still.len() == 1 { "has" } else { "have" };
                let stand = if still.is_empty() {
                    String::new()
                } else {
                    format!(
                        "; {} {verb} not changed in the last {}",
                        list(still),
                        count(*rounds, "round")
                    )
                };
                format!("{function} keeps looping{test}{stand}")
            }
            Deed::Use { usage: usage @ Usage::Shares { clash, .. }, thread, .. } => {
                let subject =
                    self.operands.first().map_or("shared memory".to_owned(), |it| {
                        match it.values[side] {
                            Some(Datum::Literal(_) | Datum::Null) => {
                                format!("{} = {}", it.name, shown(it))
                            }
                            _ => it.name.clone(),
                        }
                    });
                let access = format!("{} {subject}", complaints::usage(*usage, function, *thread));
                clash.map_or(access.clone(), |it| complaints::clash(&access, it))
            }
            Deed::Repeat { callee, clause, counts, is_partial } => {
                let what = match (callee, clause) {
                    (Some(callee), _) => format!("{} is called", short(callee)),
                    (_, Some(clause)) => format!("`{clause}` is tested"),
                    _ => "this line runs".to_owned(),
                };
                let part = if *is_partial && side == Side::Bad {
                    " in the part that was traced"
                } else {
                    ""
                };
                format!("{what} {}{part}", count(counts[side], "time"))
            }
            Deed::Use { usage, callee, thread } => {
                complaints::usage(*usage, callee.as_deref().map_or(function, short), *thread)
                    + &with(", with ")
            }
            Deed::Complain(complaint) => {
                let message = match (&complaint.source, &complaint.details[..]) {
                    (Source::Exception, [message, ..]) => format!(": {message:?}"),
                    (Source::Check, [_, ..]) => format!(" {}", complaint.details.join(" | ")),
                    _ => String::new(),
                };
                format!("{}{message}{}", complaints::headline(complaint), with(", with "))
            }
            Deed::Compute => {
                format!("{function} makes the value on this changed line{}", with(", from "))
            }
            Deed::Call(callee) => format!("{function} calls {}{}", short(callee), with(" with ")),
            Deed::Pass(onward) => {
                onward.as_ref().map_or(format!("{function} runs this line"), |it| way(function, it))
            }
            Deed::Jump { callee, lands } => {
                let verb = if callee.contains("longjmp") {
                    format!("{callee} jumps")
                } else {
                    "an exception is thrown".to_owned()
                };
                format!("{verb} from {function} to {}", short(&lands.function))
            }
            Deed::Output { callee, is_started, is_part, descriptor, lines } => {
                let writer = match callee {
                    Some(callee) if *is_started => format!("the program that {callee} has started"),
                    Some(callee) => short(callee).to_owned(),
                    None => "after this, the program".to_owned(),
                };
                let stream = ["", "", " to standard error"]
                    .get(*descriptor as usize)
                    .unwrap_or(&" to a file");
                excerpt(lines, side).map_or(format!("nothing more is written{stream}"), |it| {
                    let part = if *is_part { "a part of " } else { "" };
                    format!("{writer} writes {part}{it}{stream}{}", with(", with "))
                })
            }
            Deed::Start { callee, strings } => {
                let given = excerpt(strings, side).unwrap_or("nothing more".to_owned());
                format!("{} starts a program with {given}", callee.as_deref().unwrap_or(function))
            }
            Deed::End { callee, ends, .. } => {
                let place = match (ends[side], callee) {
                    (Some(End::Exited(_)), _) => with(", with "),
                    (_, Some(callee)) => {
                        format!(" in this call of {}{}", short(callee), with(" with "))
                    }
                    _ => format!(" here{}", with(", with ")),
                };
                let end = ends[side].map(|it| {
                    if it == End::TimedOut {
                        "is still running, and is stopped".to_owned()
                    } else {
                        ending(it)
                    }
                });
                // Code outside the project may have made the status.
                let is_later = matches!(ends[side], Some(End::Exited(_)))
                    && callee.is_none()
                    && function != "main";
                format!(
                    "{}the program {}{place}",
                    if is_later { "after this, " } else { "" },
                    end.unwrap_or_default()
                )
            }
        }
    }

    /// What is otherwise in this run, which is the passing one.
    fn contrast(self) -> Option<String> {
        let (side, differing) = (
            self.side,
            self.operands("", |it| value(&it.values, Side::Good) != value(&it.values, Side::Bad)),
        );
        Some(match self.deed {
            Deed::Read(it)
            | Deed::Write(it)
            | Deed::Receive { parameter: it, .. }
            | Deed::Return { result: it, .. } => {
                let own = match it.values {
                    Sides { ref good, ref bad } if good == bad && *good != Some(Datum::Pointer) => {
                        "the same".to_owned()
                    }
                    Sides { good: Some(Datum::Pointer), bad: Some(Datum::Pointer) } => {
                        "another pointer".to_owned()
                    }
                    _ => value(&it.values, side)?,
                };
                format!(
                    "the passing run has {own}{}",
                    if differing.is_empty() { differing } else { format!(", with {differing}") }
                )
            }
            Deed::Branch { ways, .. } => {
                let onward = ways
                    .good
                    .as_ref()
                    .filter(|_| ways.good != ways.bad)
                    .map(|it| way(self.function, it));
                match Vec::from_iter(
                    Some(differing).filter(|it| !it.is_empty()).into_iter().chain(onward),
                )
                .join(", and ")
                {
                    facts if facts.is_empty() => "the passing run goes the other way".to_owned(),
                    facts => format!("in the passing run {facts}"),
                }
            }
            Deed::Repeat { counts, .. } => {
                format!("in the passing run, {}", count(counts.good, "time"))
            }
            Deed::Use { usage: Usage::Shares { .. }, .. } => return None,
            Deed::Call(_) | Deed::Use { .. } | Deed::Complain(_) | Deed::Spin { .. }
                if !differing.is_empty() =>
            {
                format!("the passing run has {differing}")
            }
            Deed::Output { lines, .. } => format!(
                "the passing run writes {}",
                excerpt(lines, side).unwrap_or("nothing more".to_owned())
            ),
            Deed::Start { strings, .. } => format!(
                "the passing run gives it {}",
                excerpt(strings, side).unwrap_or("nothing more".to_owned())
            ),
            Deed::End { is_crash: true, .. } if !differing.is_empty() => {
                format!("the passing run has {differing}")
            }
            Deed::End { ends, .. } => format!(
                "in the passing run it {}{}",
                ending(ends.good?),
                if differing.is_empty() { differing } else { format!(", with {differing}") }
            ),
            _ => return None,
        })
    }

    /// Says that the failing run does not do it.
    fn omission(self) -> String {
        match self.deed {
            Deed::Write(it) => format!("{} is not set", it.name),
            Deed::Use { usage, .. } => complaints::omission(*usage).to_owned(),
            Deed::Call(callee)
            | Deed::Jump { callee, .. }
            | Deed::Receive { function: callee, .. }
            | Deed::Return { function: callee, .. }
                if short(callee) != self.function =>
            {
                format!("{} is not called", short(callee))
            }
            Deed::Branch { clause: Some((text, _)), .. } => format!("`{text}` is not tested"),
            _ => format!("{} no longer has the old code", self.function),
        }
    }

    /// Empty without any.
    fn operands(self, lead: &str, is_wanted: impl Fn(&Operand) -> bool) -> String {
        let is_subject = |own: &Operand| matches!(self.deed, Deed::Read(it) | Deed::Return { result: it, .. } if it == own);
        let wanted = self.operands.iter().filter(|it| is_wanted(it) && !is_subject(it));
        let all = Vec::from_iter(
            wanted
                .filter_map(|it| Some(format!("{} = {}", it.name, value(&it.values, self.side)?))),
        );
        if all.is_empty() { String::new() } else { format!("{lead}{}", all.join(", ")) }
    }
}

fn list(names: &[String]) -> String {
    match names {
        [others @ .., last] if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}

fn way(function: &str, way: &Way) -> String {
    match way {
        Way::Calls(callee) => format!("{function} calls {}", short(callee)),
        Way::Sets(name) => format!("{function} sets {name}"),
        Way::Returns => format!("{function} returns"),
        Way::Throws => format!("{function} throws"),
        Way::EndsLoop => "the loop ends".to_owned(),
        Way::Loops => "the loop goes on".to_owned(),
        Way::Skips(first, last) if first == last => format!("{function} skips line {first}"),
        Way::Skips(first, last) => format!("{function} skips lines {first} to {last}"),
        Way::GoesTo(line) => format!("{function} goes on at line {line}"),
    }
}

fn value(values: &Sides<Option<Datum>>, side: Side) -> Option<String> {
    let text = |side: Side| {
        if let Some(Datum::Text(text)) = &values[side] { Some(text.clone()) } else { None }
    };
    match values[side].as_ref()? {
        // A string that fills a probe may go on.
        Datum::Text(own) => excerpt(&Sides::from_fn(text), side).map(|it| {
            if own.len() == TEXT_LIMIT && !it.ends_with("...") { it + "..." } else { it }
        }),
        own => Some(datum(own)),
    }
}

pub fn datum(datum: &Datum) -> String {
    match datum {
        Datum::Literal(text) => text.clone(),
        Datum::Text(text) => quoted(text),
        Datum::Null => "NULL".to_owned(),
        Datum::Pointer => "non-NULL".to_owned(),
        Datum::Unwritten => "(never written)".to_owned(),
    }
}

/// One run's string, around its first difference from the other's.
fn excerpt(texts: &Sides<Option<Bytes>>, side: Side) -> Option<String> {
    let own = texts[side].as_ref()?;
    let common = texts[side.other()]
        .as_ref()
        .filter(|it| *it != own)
        .map_or(0, |other| own.iter().zip(other.iter()).take_while(|(a, b)| a == b).count());
    let shown = common.saturating_sub(BEFORE)..own.len().min(common.max(BEFORE) + AFTER);
    let dots = |is_cut| if is_cut { "..." } else { "" };
    Some(format!(
        "{}{}{}",
        dots(shown.start > 0),
        quoted(&own[shown.clone()]),
        dots(shown.end < own.len())
    ))
}

fn quoted(text: &[u8]) -> String {
    match str::from_utf8(text) {
        Ok(text) => format!("{text:?}"),
        Err(_) => format!("\"{}\"", text.escape_ascii()),
    }
}

/// A method with its class, and without the namespaces.
fn short(function: &str) -> &str {
    function.rmatch_indices("::").nth(1).map_or(function, |(at, _)| &function[at + 2..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_string_is_shown_around_its_first_difference() {
        let text = |middle: &str| {
            Some(Bytes(format!("{}{middle}{}", "a".repeat(100), "z".repeat(100)).into()))
        };
        let shown = excerpt(&Sides { bad: text("1"), good: text("2") }, Side::Bad).unwrap();
        assert_eq!(shown, format!("...\"{}1{}\"...", "a".repeat(BEFORE), "z".repeat(AFTER - 1)));
    }
}
