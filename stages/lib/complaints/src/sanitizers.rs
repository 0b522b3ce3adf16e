//! The reports of the sanitizers of GCC and Clang.

use whybroke_schemas::complaints::{Backtrace, Complaint, Source};

use crate::{Locate, at, frame, gist, patterns};

patterns! {
    HEADER = r"(?:==\d+==\s?(?:ERROR|WARNING)|^WARNING): (\w+Sanitizer): (?:attempting )?(.+?)(?: on (?:unknown )?(?:address )?0x| on unknown address| \(| 0x|:|$)";
    UNDEFINED = r"(\S+?):(\d+):\d+: runtime error: (.+)";
    FRAME = r"^\s+#(\d+) (?:0x[0-9a-f]+ +)?(?:in )?(?:(.+?) (\S+?):(\d+)(?::\d+)?(?: \(.*\))?$)?";
    DETAIL = r"^(?:==\d+==)?\s*((?:READ|WRITE) of size \d+|The signal is caused by .*|Hint: .*|Location is .*? of size \d+)|(?:^0x[0-9a-f]+|^Address 0x[0-9a-f]+) (is located .*?)(?: [\[(]0x.*| in frame)?$|^\s+\[\d+, \d+\) ('.*<== .*)";
    TITLE = r"^\s*((?:previously allocated|allocated|freed) by thread .*|(?:Direct|Indirect) leak of .*|(?:Previous )?(?i:atomic )?(?i:read|write) of size \d+ at .*|Uninitialized value was .*?|Mutex M\d+ (?:previously )?acquired .*):?$";
    LEAKED = r"^SUMMARY: \w+: (.* leaked in .*)\.";
    ADDRESS = r" at 0x[0-9a-f]+|:$";
}

/// If a report starts at the first line. `open` counts the reports that have begun and not ended.
pub(crate) fn read(lines: &[&str], open: &mut usize, locate: Locate) -> Option<Complaint> {
    *open = open.saturating_sub(is_summary(lines[0]).into());
    if let Some((_, [file, line, message])) = UNDEFINED.captures(lines[0]).map(|it| it.extract()) {
        let source = Source::Sanitizer("UndefinedBehaviorSanitizer".to_owned());
        return Some(at(
            source,
            &gist(message),
            vec![message.to_owned()],
            frame("", file, line, locate),
        ));
    }
    let (_, [tool, kind]) = HEADER.captures(lines[0])?.extract();
    let kind = if kind == "detected memory leaks" { Complaint::LEAK } else { kind };
    let mut complaint = at(Source::Sanitizer(tool.to_owned()), kind, Vec::new(), None);
    let body = lines[1..].split(|it| is_summary(it)).next()?;
    *open += 1;
    // The lines of two reports at once cannot be told apart.
    if *open == 1 && !body.iter().any(|it| HEADER.is_match(it)) {
        read_body(body, &mut complaint, locate);
        let total = lines.get(1 + body.len()).and_then(|it| LEAKED.captures(it));
        complaint.details.extend(total.map(|it| it[1].to_owned()));
    }
    Some(complaint)
}

/// UndefinedBehaviorSanitizer's ends no report that has a header.
fn is_summary(line: &str) -> bool {
    line.starts_with("SUMMARY: ") && !line.contains(": undefined-behavior")
}

fn read_body(lines: &[&str], complaint: &mut Complaint, locate: Locate) {
    // The title of the next stack, and the number of the next frame of a stack that is kept.
    let (mut title, mut next) = (Some(String::new()), None);
    for line in lines {
        if let Some(parts) = FRAME.captures(line) {
            let number = parts[1].parse::<u32>().ok();
            if number == Some(0) {
                next = title
                    .take()
                    .map(|title| complaint.stacks.push(Backtrace { title, frames: Vec::new() }))
                    .and(number);
            }
            next = next.filter(|_| next == number).map(|it| it + 1);
            let place = || frame(parts.get(2)?.as_str(), &parts[3], &parts[4], locate);
            complaint
                .stacks
                .last_mut()
                .filter(|_| next.is_some())
                .into_iter()
                .for_each(|it| it.frames.extend(place()));
        } else if let Some(parts) = DETAIL.captures(line) {
            complaint.details.extend(
                parts
                    .iter()
                    .skip(1)
                    .flatten()
                    .map(|it| it.as_str().replace("is located", "the address is")),
            );
        } else if let Some(parts) = TITLE.captures(line) {
            title = Some(ADDRESS.replace_all(&parts[1], "").into_owned());
        }
    }
}
