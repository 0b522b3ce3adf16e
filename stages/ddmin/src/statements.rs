//! Trims the large hunks of a culprit to the statements that matter.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;
use whybroke_delta_debugging::{EvenSplitter, NoResolver, ddmin, union};
use whybroke_schemas::changes::{Changes, FileChange, Function, Hunk, HunkKind, Side, Sides};
use whybroke_syntax::{Token, tokens};

use crate::experiment::VariantLab;
use crate::variant::Variants;

/// A hunk with fewer statements is read at a glance, and not worth the builds.
const LARGE: usize = 6;
/// Pairing statements takes time in the product of their numbers.
const PAIRING_LIMIT: usize = 250_000;
/// The share of tokens that makes two statements versions of one.
const LIKENESS: f64 = 0.4;

struct Statement {
    lines: Range<u32>,
    tokens: HashSet<Vec<u8>>,
    balanced: bool,
}

/// `hunks` are in order, and their reversal passes. So does that of the result.
pub(crate) fn trim(
    lab: &mut VariantLab,
    variants: Variants,
    mut hunks: Vec<Hunk>,
) -> Result<Vec<Hunk>> {
    for index in (0..hunks.len()).rev() {
        let whole = hunks[index].clone();
        if whole.kind != HunkKind::Lines || whole.earlier.is_some() {
            continue;
        }
        let pieces = pieces(&variants.changes.files[whole.file], &whole);
        let chosen = |deltas: &[usize]| {
            let deltas = std::collections::BTreeSet::from_iter(deltas);
            merged(pieces.iter().filter(|it| deltas.contains(&it.0)).map(|it| &it.1))
        };
        let assemble = |deltas: &[usize]| {
            let own = chosen(deltas);
            variants.reverting(
                &hunks[..index].iter().chain(&own).chain(&hunks[index + 1..]).collect::<Vec<_>>(),
            )
        };
        let all = union(&pieces.iter().map(|it| it.0).collect::<Vec<_>>(), &[]);
        if all.len() < LARGE {
            continue;
        }
        let parts = chosen(&ddmin(lab, all, assemble, &EvenSplitter, &mut NoResolver)?.deltas);
        // Scraps that add up to most of the hunk are harder to read than the hunk.
        if parts.iter().map(|it| size(it) + 1).sum::<usize>() * 3 <= size(&whole) * 2 {
            hunks.splice(index..=index, parts.into_iter().map(|it| placed(it, variants.changes)));
        }
    }
    Ok(hunks)
}

/// The whole may have spanned several functions.
fn placed(part: Hunk, changes: &Changes) -> Hunk {
    let holds = |function: &&Function| {
        Side::BOTH.into_iter().any(|side| {
            let (file, own) = (&changes.files[part.file][side], &part.lines[side]);
            function.places[side].as_ref().zip(file.as_ref()).is_some_and(|(place, file)| {
                place.file == file.path
                    && own.start < *place.lines.end()
                    && *place.lines.start() <= own.end
            })
        })
    };
    let function = part.affects.iter().map(|&it| &changes.functions[it]).find(holds);
    Hunk { function: function.map(|it| it.name.clone()), ..part }
}

fn size(hunk: &Hunk) -> usize {
    hunk.lines.good.len() + hunk.lines.bad.len()
}

/// The hunk's statements as hunks, each with its delta. Those that open or close a block share one.
fn pieces(file: &FileChange, hunk: &Hunk) -> Vec<(usize, Hunk)> {
    let all = Sides::from_fn(|side| {
        statements(&file.lines(side)[hunk.span(side)], hunk.lines[side].start)
    });
    let mut next = Sides::from_fn(|side| hunk.lines[side].start);
    let piece = |(index, pair): (usize, Sides<Option<&Statement>>)| {
        let lines =
            Sides::from_fn(|side| pair[side].map_or(next[side]..next[side], |it| it.lines.clone()));
        next = Sides::from_fn(|side| lines[side].end);
        let balanced = Side::BOTH.iter().all(|&side| pair[side].is_none_or(|it| it.balanced));
        (if balanced { index } else { 0 }, Hunk { lines, ..hunk.clone() })
    };
    (1..).zip(pair_up(&all.good, &all.bad)).map(piece).collect()
}

/// Text without semicolons is no C, and each of its lines counts as a statement.
fn statements(lines: &[&[u8]], first: u32) -> Vec<Statement> {
    let text = lines.concat();
    let code = tokens(&text);
    let by_line = !code.iter().any(|it| it.is(";"));
    let mut statements: Vec<Statement> = Vec::new();
    let (mut start, mut parentheses) = (0, 0);
    for (index, token) in code.iter().enumerate() {
        parentheses += if token.is("(") || token.is(")") { token.nesting() } else { 0 };
        let next = code.get(index + 1);
        let ends = match token.directive {
            Some(_) => next.is_none_or(|it| it.directive != token.directive),
            None => {
                by_line || parentheses <= 0 && [";", "{", "}", ":"].iter().any(|it| token.is(it))
            }
        };
        if next.is_none_or(|it| ends && it.line > token.line && !it.is("else")) {
            let own = &code[start..=index];
            let from = statements.last().map_or(first, |it| it.lines.end);
            let to = first + if next.is_some() { token.line } else { lines.len() as u32 };
            let is_conditional = own[0].is("#")
                && own.get(1).is_some_and(|it| !it.is("define") && !it.is("include"));
            let balanced =
                own.iter().map(Token::nesting).sum::<i32>() == 0 && (by_line || !is_conditional);
            statements.push(Statement {
                lines: from..to,
                tokens: own.iter().map(|it| it.text.to_vec()).collect(),
                balanced,
            });
            start = index + 1;
        }
    }
    if statements.is_empty() && !lines.is_empty() {
        statements.push(Statement {
            lines: first..first + lines.len() as u32,
            tokens: HashSet::new(),
            balanced: true,
        });
    }
    statements
}

/// Keeps the order of both versions, and pairs as much that is alike as it can.
fn pair_up<'a>(good: &'a [Statement], bad: &'a [Statement]) -> Vec<Sides<Option<&'a Statement>>> {
    let likeness = |g: usize, b: usize| {
        let (first, second) = (&good[g].tokens, &bad[b].tokens);
        Some(first.intersection(second).count() as f64 / first.union(second).count() as f64)
            .filter(|&it| it >= LIKENESS)
    };
    // The most likeness to be had from each pair of positions on.
    let mut best = Vec::new();
    if good.len() * bad.len() <= PAIRING_LIMIT {
        best = vec![vec![0.0; bad.len() + 1]; good.len() + 1];
        for g in (0..good.len()).rev() {
            for b in (0..bad.len()).rev() {
                let paired = likeness(g, b).map_or(0.0, |it| it + best[g + 1][b + 1]);
                best[g][b] = paired.max(best[g + 1][b]).max(best[g][b + 1]);
            }
        }
    }
    let (mut g, mut b, mut pairs) = (0, 0, Vec::new());
    while g < good.len() || b < bad.len() {
        let (takes_good, takes_bad) = match (g < good.len(), b < bad.len()) {
            (true, true) if best.is_empty() => (true, true),
            (true, true) if best[g][b] == best[g + 1][b] => (true, false),
            (true, true) if best[g][b] == best[g][b + 1] => (false, true),
            left => left,
        };
        pairs.push(Sides {
            good: good.get(g).filter(|_| takes_good),
            bad: bad.get(b).filter(|_| takes_bad),
        });
        (g, b) = (g + usize::from(takes_good), b + usize::from(takes_bad));
    }
    pairs
}

/// Joins the pieces that touch in both versions.
pub(crate) fn merged<'a>(pieces: impl Iterator<Item = &'a Hunk>) -> Vec<Hunk> {
    let mut hunks: Vec<Hunk> = Vec::new();
    for piece in pieces {
        match hunks.last_mut() {
            Some(last)
                if last.file == piece.file
                    && last.kind == piece.kind
                    && Side::BOTH
                        .iter()
                        .all(|&side| last.lines[side].end == piece.lines[side].start) =>
            {
                last.lines = Sides::from_fn(|side| last.lines[side].start..piece.lines[side].end);
                last.affects = union(&last.affects, &piece.affects);
            }
            _ => hunks.push(piece.clone()),
        }
    }
    hunks
}
