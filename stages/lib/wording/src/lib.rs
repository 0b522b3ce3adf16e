//! The phrases that several commands print. What only the reports say is in the stage `report`.

pub mod anomalies;
pub mod claims;
pub mod complaints;
pub mod conditions;
mod deeds;
pub mod facts;
pub mod impact;
pub mod invariants;
pub mod listings;
pub mod values;

use std::fmt;

use nix::sys::signal::Signal;
use whybroke_schemas::automata::Step;
use whybroke_schemas::findings::Finding;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::suspects::Suspect;
use whybroke_schemas::trace::extent::Limit;

/// Makes the subject's text safe to show: control characters other than tab and newline become
/// escapes, as do the marks that turn the direction of text, and a CRLF becomes a newline.
pub fn printable(bytes: impl AsRef<[u8]>) -> String {
    escaped(&decoded(bytes.as_ref()).replace("\r\n", "\n"), &['\t', '\n'])
}

/// As [`printable`], for a name or a subject, which must not start a line of its own.
pub fn one_line(bytes: impl AsRef<[u8]>) -> String {
    escaped(&decoded(bytes.as_ref()), &['\t'])
}

/// Bytes that are not UTF-8 become escapes, so that two texts in another encoding stay different.
fn decoded(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|it| format!("{}{}", it.valid(), it.invalid().escape_ascii())).collect()
}

fn escaped(text: &str, allowed: &[char]) -> String {
    let steers = |it: char| {
        it.is_control()
            || matches!(it, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut safe = String::new();
    for character in text.chars() {
        match steers(character) && !allowed.contains(&character) {
            true => safe.extend(character.escape_default()),
            false => safe.push(character),
        }
    }
    safe
}

/// "1 test" or "3 tests".
pub fn count<N: fmt::Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    format!("{number} {noun}{}", if number == N::from(1) { "" } else { "s" })
}

/// Completes the sentence "the test ...".
pub fn ending(end: End) -> String {
    match end {
        End::Exited(status) => format!("exited with status {status}"),
        End::Signalled(number) => match Signal::try_from(number) {
            Ok(signal) => format!("was killed by {signal}"),
            Err(_) => format!("was killed by signal {number}"),
        },
        End::TimedOut => "ran past its time limit".to_owned(),
        End::Flooded => "printed more than the limit of 128 MiB".to_owned(),
    }
}

/// Follows "the limit on".
pub fn limit(limit: Limit) -> &'static str {
    match limit {
        Limit::Events => "events",
        Limit::Stops => "stops at breakpoints",
        Limit::Threads => "live threads",
        Limit::Nodes => "dependences",
        Limit::Memory => "memory that is written",
        Limit::Output => "output",
    }
}

/// The label of an edge in an automaton.
pub fn transition(step: &Step) -> String {
    match step {
        Step::Line(line) => format!("line {line}"),
        Step::Call(name) => format!("a call of {name}"),
        Step::UnknownCall => "a call through a pointer".to_owned(),
        Step::Return => "the return".to_owned(),
        Step::Abandon => "an exception, longjmp or exit".to_owned(),
    }
}

/// What the failing run did, and then what the passing runs did.
pub fn finding_text(finding: &Finding) -> String {
    let facts::Sentence { seen, expected, .. } = facts::sentence(finding);
    let objection = finding.unusual.as_ref().map(anomalies::objection);
    expected.into_iter().chain(objection).fold(seen, |text, remark| format!("{text}; {remark}"))
}

pub fn suspect_text(suspect: &Suspect) -> String {
    let rescue = suspect.rescue.as_ref().map_or(String::new(), |it| format!("; {it}"));
    format!("{} {}{rescue}", suspect.seen, suspect.tally)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_subjects_text_cannot_steer_a_terminal() {
        assert_eq!(printable(b"a\tb\r\n\x1b[2J\xff"), "a\tb\n\\u{1b}[2J\\xff");
        assert_eq!(one_line("a\nwarning: \u{202e}b"), "a\\nwarning: \\u{202e}b");
    }

    #[test]
    fn a_signal_is_named_where_it_has_a_name() {
        assert_eq!(ending(End::Signalled(11)), "was killed by SIGSEGV");
        assert_eq!(ending(End::Signalled(40)), "was killed by signal 40");
    }
}
