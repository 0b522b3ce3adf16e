//! Random edits of a text, which mostly keep its syntax.

use std::ops::Range;

use fastrand::Rng;

use crate::tokens::{Lexeme, LexemeKind, pairs, tokens};

const EDIT_LIMIT: usize = 3;
/// The most tokens that one edit deletes or repeats.
const SPAN_LIMIT: usize = 6;
const ALPHABET: &[u8] = b"aAbexzZ0159 _+-.,:/%\n";

/// The same seed gives the same text.
pub fn mutation(text: &[u8], seed: u64) -> Vec<u8> {
    let (mut random, mut text) = (Rng::with_seed(seed), text.to_vec());
    // Numbers that only ever change one at a time leave their relations as they are.
    if random.u8(..3) == 0 {
        for digits in numbers(&text).into_iter().rev() {
            if random.bool() {
                edit_number(&mut text, digits, &mut random);
            }
        }
    }
    for _ in 0..random.usize(1..=EDIT_LIMIT).min(random.usize(1..=EDIT_LIMIT)) {
        edit(&mut text, &mut random);
    }
    text
}

/// Literals are a program's data, and an edit there seldom breaks the syntax.
fn edit(text: &mut Vec<u8>, random: &mut Rng) {
    let (all, numbers) = (Vec::from_iter(tokens(text)), numbers(text));
    let strings = Vec::from_iter(all.iter().filter(|token| token.kind == LexemeKind::Quoted));
    let literals = numbers.len() + strings.len();
    if random.u8(..6) == 0
        && let Some(group) = random.choice(groups(&all))
    {
        return edit_group(text, &all[group], random);
    }
    if literals == 0 || random.u8(..3) == 0 {
        return edit_tokens(text, &all, random);
    }
    match random.usize(..literals) {
        index if index < numbers.len() => edit_number(text, numbers[index].clone(), random),
        index => {
            let Range { start, end } = strings[index - numbers.len()].range();
            let inside = edited_inside(&text[start + 1..end - 1], text, random);
            text.splice(start + 1..end - 1, inside);
        }
    }
}

fn edit_tokens(text: &mut Vec<u8>, all: &[Lexeme], random: &mut Rng) {
    let Some(index) = random.choice(0..all.len()) else {
        return text.push(character(&[], random));
    };
    let token = all[index];
    // A span that ends before a mark such as its first is likely an element of a list.
    let later = &all[index + 1..all.len().min(index + 1 + SPAN_LIMIT)];
    let next = later.iter().find(|other| other.kind == token.kind).or(random.choice(later));
    let span = token.range().start..next.map_or(text.len(), |next| next.range().start);
    let is_alike = |other: &&Lexeme| {
        std::mem::discriminant(&other.kind) == std::mem::discriminant(&token.kind)
    };
    let (range, new) = match random.u8(..8) {
        0 => (token.range(), Vec::new()),
        1 => (span, Vec::new()),
        2 => (span.clone(), text[span].repeat(2)),
        3 | 4 => {
            let other = random.choice(Vec::from_iter(all.iter().filter(is_alike)));
            (token.range(), text[other.unwrap_or(&token).range()].to_vec())
        }
        _ => (token.range(), edited_character(&text[token.range()], text, random)),
    };
    text.splice(range, new);
}

/// The tokens from each opening bracket to its closing one, unless it is empty.
fn groups(all: &[Lexeme]) -> Vec<Range<usize>> {
    pairs(all).map(|[open, close]| open..close + 1).filter(|group| group.len() > 2).collect()
}

/// Empties it, or puts one of its parts in its place.
fn edit_group(text: &mut Vec<u8>, group: &[Lexeme], random: &mut Rng) {
    let span = |all: &[Lexeme]| all[0].range().start..all[all.len() - 1].range().end;
    let inside = &group[1..group.len() - 1];
    let atoms = inside
        .iter()
        .filter(|token| !matches!(token.kind, LexemeKind::Mark(_) | LexemeKind::Blank));
    let parts = groups(inside)
        .into_iter()
        .map(|own| span(&inside[own]))
        .chain(atoms.map(|atom| atom.range()));
    let (range, new) = match random.choice(Vec::from_iter(parts)).filter(|_| random.bool()) {
        Some(part) => (span(group), text[part].to_vec()),
        None => (span(inside), Vec::new()),
    };
    text.splice(range, new);
}

fn edited_inside(quoted: &[u8], text: &[u8], random: &mut Rng) -> Vec<u8> {
    match random.u8(..8) {
        0 => quoted[..random.usize(..=quoted.len() / 2)].to_vec(),
        1 => quoted.repeat(random.usize(2..5)),
        2..=4 => edited_character(quoted, if random.bool() { quoted } else { text }, random),
        _ => {
            let mut inside = quoted.to_vec();
            edit(&mut inside, random);
            inside
        }
    }
}

fn edited_character(word: &[u8], text: &[u8], random: &mut Rng) -> Vec<u8> {
    let (mut word, new) = (word.to_vec(), character(text, random));
    let at = random.usize(..=word.len());
    match (random.u8(..4), word.get(at)) {
        (0, Some(_)) => _ = word.remove(at),
        (1, Some(old)) if old.is_ascii_alphabetic() => word[at] ^= b'a' ^ b'A',
        (1 | 2, Some(_)) => word[at] = new,
        _ => word.insert(at, new),
    }
    word
}

fn character(text: &[u8], random: &mut Rng) -> u8 {
    let pool = if text.is_empty() || random.bool() { ALPHABET } else { text };
    pool[random.usize(..pool.len())]
}

/// Each run of digits, also within a word or a string, as in `"%8.3f"`.
fn numbers(text: &[u8]) -> Vec<Range<usize>> {
    let mut end = 0;
    let runs = text.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).filter_map(|run| {
        end += run.len();
        run[0].is_ascii_digit().then_some(end - run.len()..end)
    });
    runs.collect()
}

/// It leaves the text before the number's sign as it is.
fn edit_number(text: &mut Vec<u8>, Range { start, end }: Range<usize>, random: &mut Rng) {
    let (digits, before) = (String::from_utf8_lossy(&text[start..end]), text[..start].last());
    let old = digits.parse::<u64>().unwrap_or(0);
    let (start, new) = match (random.u8(..12), before) {
        (0 | 1, Some(b'-' | b'+')) => (start - 1, digits.to_string()),
        (0 | 1, _) if before != Some(&b'.') => (start, format!("-{digits}")),
        (2, _) if text[end..].starts_with(b".") || before == Some(&b'.') => (start, "0".to_owned()),
        (2, _) => (start, format!("{digits}.5")),
        (3 | 4, _) => (start, old.saturating_add_signed(random.i64(-3..=3)).to_string()),
        (5..=7, _) => (start, random.u8(0..=12).to_string()),
        (8, _) => (start, old.saturating_mul(random.u64(2..=10)).to_string()),
        (9 | 10, _) => (start, random.u64(0..=old.saturating_mul(2)).to_string()),
        _ => (start, (random.u64(1..=30) * 10_u64.pow(random.u32(..3))).to_string()),
    };
    text.splice(start..end, new.into_bytes());
}

#[test]
fn mutations_are_many_and_repeat_by_their_seed() {
    for text in [&b""[..], b"buy 20 \"ab\" \xe9", b"18446744073709551615 '' 1-2-3"] {
        let all = Vec::from_iter((0..300).map(|seed| mutation(text, seed)));
        assert!(std::collections::BTreeSet::from_iter(&all).len() > 50);
        assert_eq!(all[7], mutation(text, 7));
    }
}

#[test]
fn brackets_are_emptied_and_give_way_to_their_parts() {
    let all = Vec::from_iter((0..1000).map(|seed| mutation(b"{a: [10, 20]}", seed)));
    for wanted in ["{}", "{a: []}", "[10, 20]", "{a: 20}"] {
        assert!(all.iter().any(|text| text == wanted.as_bytes()), "{wanted}");
    }
}

#[test]
fn a_letter_changes_its_case() {
    assert!((0..300).any(|seed| mutation(b"%g", seed) == b"%G"));
}

#[test]
fn a_number_within_a_word_changes_alone() {
    assert!((0..300).any(|seed| mutation(b"%.8f", seed) == b"%.9f"));
}
