//! Finds the cause in the output of a failed build.

use whybroke_schemas::complaints::{Complaint, Source};

use crate::{COMPLAINTS, DETAILS, Locate, at, frame, patterns, plain, shortened};

patterns! {
    // GNU ld writes its reasons with no "error:".
    CAUSE = r"(?i:\berror\b[^\s:]*: |CMake Error )(.*)|(undefined reference to .*|multiple definition of [^;]*|cannot find -l.*|No rule to make target .*|relocation .* against .*|\S+: (?:command )?not found$)";
    PLACE = r"^(\S+?):(\d+):";
    LEAD = r"[Ii]n (?:\w+ )*function .*:$|required from here$";
    END = r"^(?:g?make(?:\[\d+\])?|ninja|collect2): ";
}

/// Each different error, in order.
pub fn build_errors(output: &[u8], locate: Locate) -> Vec<Complaint> {
    let text = plain(output);
    let (lines, mut all) = (Vec::from_iter(text.lines()), Vec::<Complaint>::new());
    for (index, cause) in
        lines.iter().enumerate().filter_map(|(index, it)| Some((index, CAUSE.captures(it)?)))
    {
        let place = PLACE.captures(lines[index]).and_then(|it| frame("", &it[1], &it[2], locate));
        let kind = cause.iter().skip(1).flatten().next().map_or("", |it| it.as_str());
        let own = shortened(at(Source::Compiler, kind, around(&lines, index), place));
        if all.len() < COMPLAINTS && !all.iter().any(|it| it.is_like(&own)) {
            all.push(own);
        }
    }
    all
}

/// The lines of the first error, or else the last lines.
pub fn build_excerpt(output: &[u8]) -> Vec<String> {
    let text = plain(output);
    let lines = Vec::from_iter(text.lines());
    match lines.iter().position(|it| CAUSE.is_match(it)) {
        Some(index) => around(&lines, index),
        None => {
            lines[lines.len().saturating_sub(DETAILS)..].iter().map(|it| it.to_string()).collect()
        }
    }
}

/// The line of a cause, with the one that leads up to it and those that explain it.
fn around(lines: &[&str], cause: usize) -> Vec<String> {
    let lead = lines[..cause].last().filter(|it| LEAD.is_match(it));
    let rest = lines[cause + 1..].iter().take_while(|it| !END.is_match(it));
    lead.into_iter()
        .chain([&lines[cause]])
        .chain(rest)
        .take(DETAILS)
        .map(|it| it.to_string())
        .collect()
}
