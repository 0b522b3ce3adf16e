//! The failed checks of GoogleTest, Catch2, doctest and Unity.

use whybroke_schemas::complaints::{Complaint, Source};

use crate::{Locate, at, frame, patterns};

patterns! {
    GOOGLE_OR_CATCH = r"(\S+?):(\d+): (?:Failure|FAILED:)$";
    DOCTEST = r"(\S+?):(\d+): (?:FATAL )?ERROR: (\w+\(.*\)) (?:is NOT correct!|(.+))";
    UNITY = r"(\S+?):(\d+):(\w+):FAIL:? ?(.*)";
    END = r"^\s*$|^\[ |^===|: Failure$";
}

/// If the first line starts such a report. A file that is not the project's shows that it does not.
pub(crate) fn read(lines: &[&str], locate: Locate) -> Option<Complaint> {
    let parts = [&GOOGLE_OR_CATCH, &DOCTEST, &UNITY].iter().find_map(|it| it.captures(lines[0]))?;
    let place = frame("", &parts[1], &parts[2], locate)?;
    let rest = lines[1..].iter().take_while(|it| !END.is_match(it) && !UNITY.is_match(lines[0]));
    let own = parts.iter().skip(3).flatten().map(|it| it.as_str());
    let mut texts = own.chain(rest.map(|it| it.trim())).filter(|it| !it.is_empty());
    Some(at(Source::Check, texts.next()?, texts.map(String::from).collect(), Some(place)))
}
