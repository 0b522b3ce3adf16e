//! Reads what sanitizers, runtimes, test frameworks and compilers say of a failure. It does no I/O.
//!
//! Output may be coloured, cut short, or mixed with that of other processes. What cannot be
//! attributed to one report is left out.

mod checks;
mod compilers;
mod runtimes;
mod sanitizers;
#[cfg(test)]
mod tests;
mod valgrind;

use std::sync::LazyLock;

use regex::Regex;
use whybroke_schemas::complaints::{Backtrace, Complaint, Source};
use whybroke_schemas::findings::Place;

pub use crate::compilers::{build_errors, build_excerpt};

/// The most complaints of one run, the most bytes of one, and the most that are tried.
const COMPLAINTS: usize = 8;
const WINDOW: usize = 1 << 16;
const ATTEMPTS: usize = 1000;
/// The most details of a complaint and frames of a stack, and the most characters of a line.
const DETAILS: usize = 8;
const FRAMES: usize = 16;
const WIDTH: usize = 300;

/// Each complaint has one of these in its first line.
const MARKS: [&str; 10] = [
    "Sanitizer: ",
    ": runtime error: ",
    "==    at 0x",
    " Assertion ",
    "terminate called ",
    " exception of type ",
    ": Failure",
    ": FAILED:",
    " ERROR: ",
    ":FAIL",
];

/// Gives a path that a tool has printed as the project knows it, unless it is not the project's.
pub type Locate<'l> = &'l dyn Fn(&str) -> Option<String>;

/// Declares patterns that are compiled when first used.
macro_rules! patterns {
    ($($name:ident = $pattern:literal;)*) => {
        $(static $name: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("the pattern is valid"));)*
    };
}
use patterns;

/// The different complaints in some outputs, the most telling first.
pub fn read(outputs: &[&[u8]], locate: Locate) -> Vec<Complaint> {
    static MARK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&MARKS.join("|")).expect("the pattern is valid"));
    let mut all = Vec::<Complaint>::new();
    for output in outputs {
        let (text, mut open) = (plain(output), 0);
        let mut next = 0;
        for _ in 0..ATTEMPTS {
            let Some(mark) = MARK.find_at(&text, next) else { break };
            let mut starts = text[..mark.start()].rmatch_indices('\n').map(|it| it.0 + 1);
            let (start, before) = (starts.next().unwrap_or(0), starts.next().unwrap_or(0));
            next = text[mark.end()..].find('\n').map_or(text.len(), |it| mark.end() + it);
            // An unfinished line may end anywhere.
            let window = &text[start..text.floor_char_boundary(start + WINDOW)];
            let lines = Vec::from_iter(window[..window.rfind('\n').map_or(0, |it| it + 1)].lines());
            if lines.is_empty() {
                continue;
            }
            let found = sanitizers::read(&lines, &mut open, locate)
                .or_else(|| valgrind::read(text[before..start].trim_end(), &lines, locate))
                .or_else(|| runtimes::read(&lines, locate))
                .or_else(|| checks::read(&lines, locate));
            all.extend(found.map(shortened).filter(|own| !all.iter().any(|it| it.is_like(own))));
        }
    }
    all.sort_by(|a, b| a.source.cmp(&b.source));
    all.truncate(COMPLAINTS);
    all
}

/// Where a sanitizer first reports something, if one does.
pub fn sanitizer_mark(output: &[u8]) -> Option<usize> {
    ["Sanitizer:", " runtime error: "]
        .iter()
        .filter_map(|it| memchr::memmem::find(output, it.as_bytes()))
        .min()
}

/// Without colours.
fn plain(output: &[u8]) -> String {
    anstream::adapter::strip_str(&String::from_utf8_lossy(output)).to_string()
}

fn shortened(mut complaint: Complaint) -> Complaint {
    complaint.details.truncate(DETAILS);
    for text in complaint.details.iter_mut().chain([&mut complaint.kind]) {
        text.truncate(text.floor_char_boundary(WIDTH));
    }
    complaint.stacks.truncate(DETAILS);
    complaint.stacks.iter_mut().for_each(|it| it.frames.truncate(FRAMES));
    complaint
}

fn frame(function: &str, file: &str, line: &str, locate: Locate) -> Option<Place> {
    // The parameters start at the bracket that the last one closes.
    let mut depth = 0;
    let parameters = function.rmatch_indices(['(', ')']).find(|&(_, bracket)| {
        depth += if bracket == ")" { 1 } else { -1 };
        depth == 0
    });
    let function = function[..parameters.map_or(function.len(), |it| it.0)].to_owned();
    Some(Place { file: locate(file)?, line: line.parse().ok()?, function })
}

/// A complaint that has at most one place.
fn at(source: Source, kind: &str, details: Vec<String>, place: Option<Place>) -> Complaint {
    let stacks =
        Vec::from_iter(place.map(|it| Backtrace { title: String::new(), frames: vec![it] }));
    Complaint { source, kind: kind.to_owned(), details, stacks }
}

/// A message up to its first quotation or colon, less its numbers and the words that only lead up to a value.
fn gist(message: &str) -> String {
    let words = message.split([':', '\'', '(']).next().unwrap_or_default().split_whitespace();
    let mut words = Vec::from_iter(words.filter(|it| !it.contains(|it: char| it.is_ascii_digit())));
    while words.last().is_some_and(|it| ["of", "for", "type", "size", "at"].contains(it)) {
        words.pop();
    }
    words.join(" ")
}
