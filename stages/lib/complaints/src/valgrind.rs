//! Valgrind's reports. Each line starts with the id of its process.

use whybroke_schemas::complaints::{Backtrace, Complaint, Source};

use crate::{Locate, at, frame, gist, patterns};

patterns! {
    LINE = r"==(\d+)== ?(.*)";
    FRAME = r"^   (at|by) 0x[0-9A-F]+: (?:(.+) \(([^ ()]+):(\d+)\)$)?";
    LEAK = r"are (?:definitely|indirectly|possibly) lost";
    HARMLESS = r"^ |^Process terminating|are still reachable|^Thread #";
    ADDRESS = r"^Address 0x[0-9a-f]+ ";
}

/// If the first line starts the stack of a report, which then has this `header`.
pub(crate) fn read(header: &str, lines: &[&str], locate: Locate) -> Option<Complaint> {
    let (_, [process, message]) = LINE.captures(header)?.extract();
    let own =
        |line: &&'_ str| Some(LINE.captures(line).filter(|it| it[1] == *process)?[2].to_owned());
    let is_error = !message.is_empty() && !HARMLESS.is_match(message);
    own(&lines[0]).filter(|it| is_error && it.starts_with("   at "))?;
    let kind = if LEAK.is_match(message) { Complaint::LEAK.to_owned() } else { gist(message) };
    let mut complaint = at(
        Source::Sanitizer("Valgrind".to_owned()),
        &kind,
        Vec::from_iter(message.contains(char::is_numeric).then(|| message.to_owned())),
        None,
    );
    let mut title = String::new();
    for line in lines.iter().filter_map(own).take_while(|it| it.starts_with(' ')) {
        let Some(parts) = FRAME.captures(&line) else {
            complaint.details.extend(Some(std::mem::take(&mut title)).filter(|it| !it.is_empty()));
            title = ADDRESS.replace(line.trim(), "the address ").into_owned();
            continue;
        };
        if &parts[1] == "at" {
            complaint
                .stacks
                .push(Backtrace { title: std::mem::take(&mut title), frames: Vec::new() });
        }
        let place = parts.get(2).and_then(|it| frame(it.as_str(), &parts[3], &parts[4], locate));
        complaint.stacks.last_mut()?.frames.extend(place);
    }
    complaint.details.extend(Some(title).filter(|it| !it.is_empty()));
    Some(complaint)
}
