//! The reduced input and the nearest one that passes: their files, and their text.

use std::path::Path;

use serde_json::{Value, json};
use whybroke_schemas::Digest;
use whybroke_schemas::outcomes::Run;
use whybroke_schemas::reductions::Reduction;
use whybroke_wording::{one_line, printable};

use crate::failure::Failure;

/// How many characters of a line are shown.
const WIDTH: usize = 400;

pub(crate) struct InputFile<'f> {
    /// In the output folder.
    pub path: String,
    pub content: &'f [u8],
    /// What it should print, with that file's path, if all of it is known.
    pub expected: Option<(String, &'f [u8])>,
}

impl Failure {
    pub(crate) fn failing_input(&self) -> Option<InputFile<'_>> {
        let (path, input) = self.input.as_ref()?;
        Some(InputFile::new(path.clone(), &input.content, input.outcome.good_run(), input))
    }

    /// It keeps the file's name, which a program may look at.
    pub(crate) fn passing_input(&self) -> Option<InputFile<'_>> {
        let (path, input) = self.input.as_ref()?;
        let (passing, name) = (input.passing.as_ref()?, path.strip_prefix("reduced/")?);
        Some(InputFile::new(format!("passing/{name}"), &passing.content, &passing.run, input))
    }
}

impl<'f> InputFile<'f> {
    fn new(path: String, content: &'f [u8], right: &'f Run, input: &Reduction) -> InputFile<'f> {
        let name = Path::new(&path).with_extension("expected").to_string_lossy().into_owned();
        let is_known = input.outcome.test.oracle.compares_output()
            && Digest::of(&right.stdout) == right.output;
        let expected = (is_known && name != path).then_some((name, &right.stdout[..]));
        InputFile { path, content, expected }
    }

    pub(crate) fn json(&self) -> Value {
        json!({ "file": self.path, "expected": self.expected.as_ref().map(|(path, _)| path) })
    }
}

pub(crate) fn shrinkage(input: &Reduction) -> String {
    let (file, size) = (one_line(&input.file), input.content.len());
    format!("{size} of the {} bytes of {file} are enough", input.bytes_before)
}

/// `None` unless it is text of at most so many lines. Each byte of a reduced input is needed, so
/// line breaks and the blanks at the ends of a line get marks.
pub(crate) fn text(content: &[u8], line_limit: usize) -> Option<String> {
    let lines = || content.split_inclusive(|&byte| byte == b'\n');
    if content.contains(&0) || lines().nth(line_limit).is_some() {
        return None;
    }
    Some(match content.is_empty() {
        true => "(empty)".to_owned(),
        false => Vec::from_iter(lines().map(marked)).join("\n"),
    })
}

fn marked(line: &[u8]) -> String {
    let (line, end) = line.strip_suffix(b"\n").map_or((line, ""), |line| (line, "↵"));
    let (line, blanks) = (printable(line), [' ', '\t']);
    let start = line.len() - line.trim_start_matches(blanks).len();
    let stop = line.trim_end_matches(blanks).len().max(start);
    let marks = |edge: &str| edge.replace(' ', "␣").replace('\t', "⇥");
    let line = [&marks(&line[..start]), &line[start..stop], &marks(&line[stop..]), end].concat();
    format!("{line:.WIDTH$}")
}

#[cfg(test)]
mod tests {
    use super::text;

    #[test]
    fn blanks_that_could_not_be_seen_have_marks() {
        assert_eq!(text(b"GET ", 8).unwrap(), "GET␣");
        assert_eq!(text(b"\ta b\r\n \n\n", 8).unwrap(), "⇥a b\\r↵\n␣↵\n↵");
        assert_eq!(text(b"", 8).unwrap(), "(empty)");
    }

    #[test]
    fn a_long_or_binary_input_is_not_shown() {
        assert_eq!([text(b"a\nb\nc", 2), text(b"a\0", 2)], [None, None]);
    }
}
