//! Highlighted excerpts of the bad version, with an automaton or suspicion drawn on them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};
use std::rc::Rc;

use maud::{Markup, html};
use whybroke_schemas::changes::{LineMap, Side};
use whybroke_schemas::findings::{Course, Place};
use whybroke_schemas::suspects::Suspect;
use whybroke_syntax::TokenKind;
use whybroke_wording::{printable, suspect_text};

use crate::analysis::Analysis;

/// How many lines stand on each side of a step, and of a suspect.
const STEP_CONTEXT: u32 = 7;
const SUSPECT_CONTEXT: u32 = 13;
const LINE_BYTES: usize = 240;
/// In pixels.
const LINE_HEIGHT: i64 = 20;
const GUTTER: i64 = 60;
const KEYWORDS: &str = "auto bool break case catch char class const constexpr continue default delete do \
    double else enum extern false float for goto if inline int long namespace new nullptr private protected \
    public return short signed sizeof static struct switch template this throw true try typedef typename \
    union unsigned using virtual void volatile while";

pub(super) struct Sources<'a> {
    analysis: &'a Analysis,
    files: RefCell<HashMap<String, Rc<File>>>,
}

struct File {
    bytes: Rc<[u8]>,
    /// Where each line starts, and where the last ends.
    starts: Vec<usize>,
    tokens: Vec<(Range<usize>, TokenKind)>,
}

impl<'a> Sources<'a> {
    pub(super) fn new(analysis: &'a Analysis) -> Sources<'a> {
        Sources { analysis, files: RefCell::default() }
    }

    /// The automaton's states are the lines, and its moves are arcs beside them.
    pub(super) fn with_course(&self, place: &Place, course: &Course) -> Markup {
        let file = self.file(&place.file);
        let window = file.window(place.line, STEP_CONTEXT);
        let to_good = self
            .analysis
            .outer
            .changes
            .as_ref()
            .map_or(LineMap::SAME, |it| it.line_map(Side::Bad, &place.file));
        let is_changed = |line: u32| to_good.get(line).is_none();
        let y = |line: u32| {
            (i64::from(line) - i64::from(*window.start())) * LINE_HEIGHT + LINE_HEIGHT / 2
        };
        let is_shown = |&&(from, to): &&(u32, u32)| window.contains(&from) || window.contains(&to);
        let is_within = |&&(from, to): &&(u32, u32)| window.contains(&from) && window.contains(&to);
        // The automaton knows no changed line.
        let is_new = |it: &(u32, u32)| {
            !course.passing.is_empty()
                && !course.passing.contains(it)
                && !is_changed(it.0)
                && !is_changed(it.1)
        };
        let arc = |&(from, to): &(u32, u32), is_dashed: bool| {
            let (x, bulge) = (GUTTER - 5, (GUTTER - 16 - 5 * i64::from(from.abs_diff(to))).max(-8));
            let (start, end) = (y(from) + 2, y(to) - 2);
            html! {
                path.dashed[is_dashed] d=(format!("M{x} {start}C{bulge} {start} {bulge} {end} {x} {end}")) {}
                path d=(format!("M{} {}l4 3l-4 3", x - 4, end - 3)) {}
            }
        };
        html! {
            .source {
                svg.automaton width=(GUTTER) height=(y(*window.end()) + LINE_HEIGHT / 2) role="img" aria-label="The ways from line to line" {
                    g.faint { @for it in course.passing.difference(&course.failing).filter(is_within) { (arc(it, false)) } }
                    g.bad { @for it in course.failing.iter().filter(is_shown) { (arc(it, is_new(it))) } }
                }
                .lines {
                    @for line in window.clone() {
                        .line.here[line == place.line].added[is_changed(line)] { i { (line) } (file.line(line)) }
                    }
                }
            }
            p.legend {
                span.bad { "━ the failing call's path" }
                @if course.failing.iter().filter(is_shown).any(is_new) { span.bad { "┅ where no passing test went" } }
                @if !course.passing.is_empty() { span.faint { "─ other ways of passing tests" } }
                @if window.clone().any(is_changed) { span.amber { "■ changed" } }
            }
        }
    }

    pub(super) fn with_suspicion(&self, place: &Place, all: &[Suspect]) -> Markup {
        let file = self.file(&place.file);
        let own = all.iter().filter(|it| it.place.file == place.file);
        let suspects: HashMap<u32, &Suspect> = own.map(|it| (it.place.line, it)).collect();
        let best = all.first().map_or(1.0, |it| it.score).max(f64::MIN_POSITIVE);
        html! {
            .source { .lines {
                @for line in file.window(place.line, SUSPECT_CONTEXT) {
                    @let suspect = suspects.get(&line);
                    @let heat = suspect.map(|it| format!("--heat:{:.2}", (it.score / best).powi(2)));
                    @let title = suspect.map(|it| format!("{:.2}: {}", it.score, printable(suspect_text(it))));
                    .line.here[line == place.line].suspect[suspect.is_some()] style=[heat] title=[title] {
                        i { (line) } (file.line(line))
                    }
                }
            } }
            p.legend { span.bad { "■ the redder, the more suspect" } }
        }
    }

    fn file(&self, name: &str) -> Rc<File> {
        let read = || Rc::new(File::new(self.analysis.source(name)));
        self.files.borrow_mut().entry(name.to_owned()).or_insert_with(read).clone()
    }
}

impl File {
    fn new(bytes: Rc<[u8]>) -> File {
        let mut starts = vec![0];
        for line in bytes.split_inclusive(|&it| it == b'\n') {
            starts.push(starts[starts.len() - 1] + line.len());
        }
        let tokens = whybroke_syntax::tokens(&bytes)
            .iter()
            .map(|it| (it.offset..it.end(), it.kind))
            .collect();
        File { bytes, starts, tokens }
    }

    fn window(&self, line: u32, context: u32) -> RangeInclusive<u32> {
        let last = (self.starts.len() as u32 - 1).min(line + context);
        line.saturating_sub(context).max(1).min(last + 1)..=last
    }

    fn line(&self, number: u32) -> Markup {
        let start = self.starts[number as usize - 1];
        let end = start
            + self.bytes[start..self.starts[number as usize]]
                .trim_ascii_end()
                .len()
                .min(LINE_BYTES);
        let tokens = &self.tokens[self.tokens.partition_point(|it| it.0.end <= start)..];
        // What lies between two tokens is space or comment.
        let (mut parts, mut at) = (Vec::new(), start);
        for (range, kind) in tokens.iter().take_while(|it| it.0.start < end) {
            let text = &self.bytes[range.start.max(start)..range.end.min(end)];
            let class = match kind {
                TokenKind::Literal => Some("literal"),
                _ => KEYWORDS.split(' ').any(|it| it.as_bytes() == text).then_some("keyword"),
            };
            parts.extend([(Some("comment"), &self.bytes[at..range.start.max(at)]), (class, text)]);
            at = range.end.min(end);
        }
        parts.push((Some("comment"), &self.bytes[at..end]));
        html! {
            @for (class, text) in parts {
                @match class.filter(|_| !text.trim_ascii().is_empty()) {
                    Some(class) => span class=(class) { (printable(text)) },
                    None => (printable(text)),
                }
            }
        }
    }
}
