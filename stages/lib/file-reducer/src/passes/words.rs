//! Passes over literals, names and blanks.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;

use crate::draft::{Edit, Patch};
use crate::search::EditSearch;
use crate::tokens::{Lexeme, LexemeKind, is_wordy, solid_tokens, tokens};

/// Empties strings and makes numbers one digit. Equal literals change together.
pub fn shorten_literals(search: &mut EditSearch) -> Result<()> {
    let text = &search.text().to_vec();
    let mut edits = Vec::new();
    for (literal, places) in occurrences(text, LexemeKind::Quoted) {
        let quote = literal[0];
        edits.push(everywhere(&places, &[quote, quote]));
        edits.extend((places.len() > 1).then(|| everywhere(&places, &[quote, b'a', quote])));
    }
    for (_, places) in occurrences(text, LexemeKind::Number) {
        edits.extend([b"0", b"1", b"9"].map(|digit| everywhere(&places, digit)));
    }
    search.offer_each(edits.iter().cloned())
}

/// Renames each word, wherever it occurs, to a letter that is not yet in use.
pub fn shorten_names(search: &mut EditSearch) -> Result<()> {
    let text = &search.text().to_vec();
    let words = occurrences(text, LexemeKind::Word);
    let unused = |letter: &u8| !words.contains_key(&[*letter][..]);
    let mut letters = (b'a'..=b'z').chain(b'A'..=b'Z').filter(unused).peekable();
    let mut rest = words.values();
    while let (Some(places), Some(&letter)) = (rest.next(), letters.peek()) {
        let rename = |places: &Vec<_>| everywhere(places, &[letter]);
        if search.offer(&rename(places), rest.clone().map(rename))? {
            letters.next();
        }
    }
    Ok(())
}

/// Deletes a line `... name = value`, and puts the value for each later use of the name.
pub fn inline_definitions(search: &mut EditSearch) -> Result<()> {
    let text = &search.text().to_vec();
    let tokens = solid_tokens(text);
    let words = occurrences(text, LexemeKind::Word);
    let mut edits = Vec::new();
    for (index, pair) in tokens.windows(2).enumerate().rev() {
        let (LexemeKind::Word, LexemeKind::Mark(b'=')) = (pair[0].kind, pair[1].kind) else {
            continue;
        };
        let places = &words[&text[pair[0].range()]];
        if places[0] != pair[0].range() {
            continue;
        }
        let Some(value) = value(text, &tokens[index + 2..]) else { continue };
        let keywords = text[..places[0].start].iter().rev();
        let start = places[0].start - keywords.take_while(|b| is_wordy(b) || **b == b' ').count();
        let end = value.end + usize::from(text.get(value.end) == Some(&b';'));
        if (places.len() - 1) * value.len().saturating_sub(places[0].len()) >= end - start {
            continue;
        }
        let uses = places.iter().filter(|place| place.start >= end);
        let uses = uses.map(|place| Patch::new(place.clone(), &text[value.clone()]));
        edits.push(Edit::Exact([Patch::new(start..end, b"")].into_iter().chain(uses).collect()));
    }
    search.offer_each(edits.iter().cloned())
}

/// The expression that `tokens` start with, if it is short.
fn value(text: &[u8], tokens: &[Lexeme]) -> Option<Range<usize>> {
    let mut depth = 0;
    let last = (0..tokens.len().min(32)).find(|&index| {
        depth += tokens[index].nesting();
        depth == 0
            && tokens.get(index + 1).is_none_or(|next| {
                let blank = &text[tokens[index].range().end..next.range().start];
                next.kind == LexemeKind::Mark(b';') || blank.contains(&b'\n')
            })
    })?;
    Some(tokens[0].range().start..tokens[last].range().end)
}

/// Tries to drop all blanks at once, except one between two words. If that fails, it tries each
/// half.
pub fn squeeze_blanks(search: &mut EditSearch) -> Result<()> {
    let text = search.text();
    let blanks = tokens(text).filter(|token| token.kind == LexemeKind::Blank).map(Lexeme::range);
    let patches: Vec<Patch> = blanks
        .filter_map(|mut blank| {
            let sides = [text[..blank.start].last(), text.get(blank.end)];
            blank.start += usize::from(sides.iter().all(|side| side.is_some_and(is_wordy)));
            (!blank.is_empty()).then(|| Patch::new(blank, b""))
        })
        .collect();
    let edit = |lot: &&[Patch]| Edit::Exact(lot.to_vec());
    let mut lots = vec![&patches[..]];
    while let Some(lot) = lots.pop() {
        if !search.offer(&edit(&lot), lots.iter().rev().map(edit))? && lot.len() > 1 {
            lots.extend(lot.chunks(lot.len().div_ceil(2)));
        }
    }
    Ok(())
}

fn occurrences(text: &[u8], kind: LexemeKind) -> BTreeMap<&[u8], Vec<Range<usize>>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for token in tokens(text).filter(|token| token.kind == kind) {
        found.entry(&text[token.range()]).or_default().push(token.range());
    }
    found
}

fn everywhere(places: &[Range<usize>], with: &[u8]) -> Edit {
    Edit::Exact(places.iter().map(|place| Patch::new(place.clone(), with)).collect())
}
