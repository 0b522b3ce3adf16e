//! Highlighted excerpts of the bad version, with an automaton or suspicion drawn on them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};
use std::rc::Rc;

use maud::{Markup, html};
use whybroke_schemas::changes::{HunkKind, LineMap, Side, Sides};
use whybroke_schemas::findings::{Course, Finding, Place};
use whybroke_schemas::suspects::Suspect;
use whybroke_syntax::TokenKind;
use whybroke_wording::{printable, suspect_text};

use crate::analysis::Analysis;
use crate::failure::Revert;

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
            .source tabindex="0" {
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
                span.bad.arcs { "━ the failing call's path" }
                @if course.failing.iter().filter(is_shown).any(is_new) { span.bad.arcs { "┅ where no passing test went" } }
                @if !course.passing.is_empty() { span.faint.arcs { "─ other ways of passing tests" } }
                @if window.clone().any(is_changed) { span.amber { "■ changed" } }
            }
        }
    }

    /// The source of each run, if the runs part at this step: by a branch, or by a hunk of `revert`.
    pub(super) fn side_by_side(&self, step: &Finding, revert: Option<&Revert>) -> Option<Markup> {
        let (file, here) = (self.file(&step.place.file), step.place.line);
        let mut hunks = Vec::from_iter(revert.into_iter().flat_map(|revert| {
            let own = revert.hunks().filter(|it| {
                it.kind == HunkKind::Lines && revert.file(it).path() == step.place.file
            });
            own.map(|it| {
                (it.lines.bad.clone(), it.restored(&revert.file(it).lines(Side::Good)).concat())
            })
        }));
        let is_changed =
            hunks.iter().any(|(lines, _)| (lines.start..=lines.end + 1).contains(&here));
        if !is_changed && step.onward == Sides::default() {
            return None;
        }
        hunks.sort_by_key(|it| it.0.start);
        // Each row holds the bad version's line, and the passing version's if that is another.
        let (window, mut rows) = (file.window(here, STEP_CONTEXT), Vec::new());
        let mut next = *window.start();
        for (lines, old) in
            hunks.iter().filter(|it| it.0.end >= *window.start() && it.0.start <= *window.end())
        {
            rows.extend((next..=lines.start).map(|it| (Some(it), None)));
            let (old, first) = (File::new(old[..].into()), next.max(lines.start + 1));
            let (mut own, mut other) =
                (first..=lines.end.min(*window.end()), old.window(1, 2 * STEP_CONTEXT));
            rows.extend(std::iter::from_fn(|| {
                let (own, other) = (own.next(), other.next());
                own.or(other).map(|_| (own, Some(other.map(|it| old.line(it)))))
            }));
            next = lines.end + 1;
        }
        rows.extend((next..=*window.end()).map(|it| (Some(it), None)));
        let cell = |side: Side, line: Option<u32>, is_changed: bool| {
            let is_onward = line.is_some() && line == step.onward[side];
            html! { .line.here[line == Some(here) && side == Side::Bad].onward[is_onward].added[is_changed && line.is_some()] {
                @if let Some(line) = line { i { (line) } (file.line(line)) }
            } }
        };
        Some(html! {
            .source.sides {
                b.bad { "Failing run" } b.good { "Passing run" }
                @for (line, old) in rows {
                    (cell(Side::Bad, line, old.is_some()))
                    @match old {
                        Some(old) => .line.removed[old.is_some()] { @if let Some(text) = old { i { "was" } (text) } },
                        None => (cell(Side::Good, line, false)),
                    }
                }
            }
            p.legend {
                @if let Some(line) = step.onward.bad { span.bad { "■ the failing run goes on at line " (line) } }
                @if let Some(line) = step.onward.good { span.good { "■ the passing run at line " (line) } }
                @if is_changed { span.amber { "■ changed" } }
            }
        })
    }

    pub(super) fn with_suspicion(&self, place: &Place, all: &[Suspect]) -> Markup {
        let file = self.file(&place.file);
        let own = all.iter().filter(|it| it.place.file == place.file);
        let suspects: HashMap<u32, &Suspect> = own.map(|it| (it.place.line, it)).collect();
        let best = all.first().map_or(1.0, |it| it.score).max(f64::MIN_POSITIVE);
        html! {
            .source tabindex="0" { .lines {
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
