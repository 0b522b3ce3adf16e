//! What glibc says of a failed `assert`, and libstdc++ and libc++ of an uncaught exception.

use whybroke_schemas::complaints::{Complaint, Source};

use crate::{Locate, at, frame, patterns};

patterns! {
    ASSERTION = r"(\S+?):(\d+): .*: Assertion [`'](.*)' failed\.$";
    GNU_EXCEPTION = r"terminate called after throwing an instance of '(.+)'$";
    LLVM_EXCEPTION = r"terminating (?:with|due to) uncaught exception of type (.+?)(?:: (.*))?$";
}

/// If the first line is such a message.
pub(crate) fn read(lines: &[&str], locate: Locate) -> Option<Complaint> {
    if let Some((_, [file, line, expression])) = ASSERTION.captures(lines[0]).map(|it| it.extract())
    {
        return Some(at(Source::Assertion, expression, Vec::new(), frame("", file, line, locate)));
    }
    let parts = GNU_EXCEPTION.captures(lines[0]).or_else(|| LLVM_EXCEPTION.captures(lines[0]))?;
    let message =
        parts.get(2).map(|it| it.as_str()).or_else(|| lines.get(1)?.strip_prefix("  what():  "));
    Some(at(Source::Exception, &parts[1], Vec::from_iter(message.map(String::from)), None))
}
