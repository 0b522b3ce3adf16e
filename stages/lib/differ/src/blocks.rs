//! Another way to cut a file's changes, for a rewrite.
//!
//! A line diff pairs an old function with whichever new one stands in its place, so bringing back
//! the one takes away the other, and then all of its users. Here each definition that only one
//! version has is a hunk of its own.

use std::collections::BTreeMap;
use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};
use whybroke_schemas::changes::{FileChange, Hunk, HunkKind, Side, Sides};
use whybroke_syntax::{DefinitionKind, Token, tokens};

use crate::program::Program;

/// The places between two definitions, as numbers of lines above them, each with its depth of nesting.
type Cuts = BTreeMap<u32, i32>;

/// The line hunks of a file that compares by line. They may touch each other.
pub(crate) fn blocks(program: &Program, index: usize, file: &FileChange) -> Vec<Hunk> {
    let cuts = Sides::from_fn(|side| cuts(program, index, file, side));
    let marked_lines = |side: Side| {
        let mut lines: Vec<(Option<Side>, &[u8])> =
            file.lines(side).into_iter().map(|it| (None, it)).collect();
        let one_sided = program.sources[index]
            .functions
            .clone()
            .filter(|&it| program.definition(it, side.other()).is_none());
        for function in one_sided.filter_map(|it| program.definition(it, side)) {
            // Its comment goes with it.
            let start =
                cuts[side].range(..*function.lines.start()).next_back().map_or(0, |it| *it.0);
            lines[start as usize..*function.lines.end() as usize]
                .iter_mut()
                .for_each(|it| it.0 = Some(side));
        }
        lines.into_iter()
    };
    let mut input = InternedInput::default();
    input.update_before(marked_lines(Side::Good));
    input.update_after(marked_lines(Side::Bad));
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_no_heuristic(&input);
    let pieces =
        diff.hunks().flat_map(|it| pieces(Sides { good: it.before, bad: it.after }, &cuts));
    pieces
        .filter(|it| !(it.good.is_empty() && it.bad.is_empty()))
        .map(|it| Hunk::new(index, HunkKind::Lines, it))
        .collect()
}

/// What stands before the first cut and after the last stays paired. In between, each definition
/// of the good version comes alone, and then each of the bad version.
fn pieces(lines: Sides<Range<u32>>, cuts: &Sides<Cuts>) -> Vec<Sides<Range<u32>>> {
    let within = |side: Side| cuts[side].range(lines[side].start..=lines[side].end);
    let depth = Sides::from_fn(|side| within(side).map(|it| it.1).min());
    if depth.good.is_none() || depth.good != depth.bad {
        return vec![lines];
    }
    let Sides { good, bad } = Sides::from_fn(|side| -> Vec<u32> {
        within(side).filter(|it| Some(it.1) == depth[side]).map(|it| *it.0).collect()
    });
    let (last_good, last_bad) = (good[good.len() - 1], bad[bad.len() - 1]);
    let mut pieces = vec![Sides { good: lines.good.start..good[0], bad: lines.bad.start..bad[0] }];
    pieces.extend(good.windows(2).map(|it| Sides { good: it[0]..it[1], bad: bad[0]..bad[0] }));
    pieces.extend(bad.windows(2).map(|it| Sides { good: last_good..last_good, bad: it[0]..it[1] }));
    pieces.push(Sides { good: last_good..lines.good.end, bad: last_bad..lines.bad.end });
    pieces
}

fn cuts(program: &Program, index: usize, file: &FileChange, side: Side) -> Cuts {
    let source = file[side].as_ref().map_or(&[][..], |it| &it.bytes);
    let (code, lines) = (tokens(source), file.lines(side));
    let mut cuts = Cuts::from([(0, 0)]);
    let mut depth = 0;
    for (position, token) in code.iter().enumerate() {
        let is_keyword = position > 0 && code[position - 1].is("#");
        depth += match token.text {
            b"if" | b"ifdef" | b"ifndef" if is_keyword => 1,
            b"endif" if is_keyword => -1,
            _ => token.nesting(),
        };
        let next = code.get(position + 1);
        if ends_definition(token, next) && !opens_comment(&source[token.end()..]) {
            let blanks = lines[token.line as usize..]
                .iter()
                .take_while(|it| it.trim_ascii().is_empty())
                .count() as u32;
            cuts.extend((token.line..=token.line + blanks).map(|line| (line, depth)));
        }
    }
    for function in program.sources[index].outlines[side].of_kind(DefinitionKind::Function) {
        (*function.lines.start()..*function.lines.end()).for_each(|line| _ = cuts.remove(&line));
    }
    cuts
}

fn ends_definition(token: &Token, next: Option<&Token>) -> bool {
    let ends = match token.directive {
        Some(_) => next.is_none_or(|it| it.directive != token.directive),
        None => token.is(";") || token.is("{") || token.is("}"),
    };
    ends && next.is_none_or(|it| it.line > token.line)
}

/// Whether the line that `rest` starts in ends inside a comment.
fn opens_comment(rest: &[u8]) -> bool {
    let line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let last = |mark: &[u8]| line.windows(2).rposition(|it| it == mark);
    last(b"/*") > last(b"*/")
}
