//! Deletes runs of tokens that do not correspond to a node of the tree.

use std::collections::{HashMap, HashSet};
use std::iter::successors;

use anyhow::Result;

use crate::draft::Edit;
use crate::search::EditSearch;
use crate::tokens::{Lexeme, LexemeKind, solid_tokens};

/// The widest range to try, where a bracketed group counts as one token. Pruning has already tried
/// the longer runs that matter.
const WIDEST: usize = 12;

/// A text with fewer tokens says too little about which tokens may be neighbours.
const FEW_TOKENS: usize = 32;

/// Deletes ranges that close as many brackets as they open, in either order. Narrow ranges
/// come first, and the pass ends when widening has stopped paying.
pub fn balanced(search: &mut EditSearch) -> Result<()> {
    let tokens = &solid_tokens(search.text())[..];
    // Without a grammar, a cut is most likely to be valid if the tokens that it brings together are
    // also neighbours elsewhere.
    let neighbours: HashSet<(LexemeKind, LexemeKind)> =
        tokens.windows(2).map(|t| (t[0].kind, t[1].kind)).collect();
    let try_all = search.gate.knows_syntax() || tokens.len() <= FEW_TOKENS;
    let returns = returns(tokens);
    for width in 1..=WIDEST {
        let edits = (0..tokens.len()).rev().filter_map(|first| {
            let last = successors(returns[first], |&it| returns[it]).nth(width - 1)? - 1;
            let sides = tokens[..first].last().zip(tokens.get(last + 1));
            let plausible = sides.is_none_or(|(a, b)| neighbours.contains(&(a.kind, b.kind)));
            Some([
                (try_all || plausible).then(|| cut(tokens, first, last)),
                join(tokens, first, last),
            ])
        });
        search.offer_each(edits.flatten().flatten())?;
        if search.misses > tokens.len().max(64) {
            break;
        }
    }
    Ok(())
}

/// For the position before each token, and for the end of the text, finds the next position at the
/// same bracket depth.
fn returns(tokens: &[Lexeme]) -> Vec<Option<usize>> {
    let (mut returns, mut latest) = (vec![None; tokens.len() + 1], HashMap::from([(0, 0)]));
    let mut depth = 0;
    for (place, token) in (1..).zip(tokens) {
        depth += token.nesting();
        if let Some(before) = latest.insert(depth, place) {
            returns[before] = Some(place);
        }
    }
    returns
}

/// Deletes a range of tokens with the blanks on one side of it, without joining two words.
fn cut(tokens: &[Lexeme], first: usize, last: usize) -> Edit {
    let mut range = tokens[first].range().start..tokens[last].range().end;
    let mut filler: &[u8] = b"";
    if let Some((before, after)) = tokens[..first].last().zip(tokens.get(last + 1)) {
        let wordy = |token: &Lexeme| matches!(token.kind, LexemeKind::Word | LexemeKind::Number);
        match (before.range().end < range.start, range.end < after.range().start) {
            (true, true) => range.start = before.range().end,
            (false, false) if wordy(before) && wordy(after) => filler = b" ",
            _ => {}
        }
    }
    Edit::replace(range, filler)
}

/// Joins two adjacent lists, by replacing a range such as `}, "key": {` with a comma.
fn join(tokens: &[Lexeme], first: usize, last: usize) -> Option<Edit> {
    let listed = tokens[first..last].iter().any(|token| token.kind == LexemeKind::Mark(b','));
    (tokens[first].nesting() < 0 && tokens[last].nesting() > 0 && listed)
        .then(|| Edit::replace(tokens[first].range().start..tokens[last].range().end, b","))
}
