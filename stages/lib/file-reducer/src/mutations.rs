//! Random small edits of a text, which mostly keep its syntax.

use fastrand::Rng;

use crate::tokens::{Lexeme, LexemeKind, tokens};

const EDIT_LIMIT: usize = 3;
const ALPHABET: &[u8] = b"aAbexzZ0159 _+-.,:/%\n";

/// The same seed gives the same text.
pub fn mutation(text: &[u8], seed: u64) -> Vec<u8> {
    let (mut random, mut text) = (Rng::with_seed(seed), text.to_vec());
    for _ in 0..random.usize(1..=EDIT_LIMIT) {
        edit(&mut text, &mut random);
    }
    text
}

fn edit(text: &mut Vec<u8>, random: &mut Rng) {
    let all = Vec::from_iter(tokens(text));
    // Literals are a program's data, and an edit there seldom breaks the syntax.
    let is_literal =
        |token: &&Lexeme| matches!(token.kind, LexemeKind::Number | LexemeKind::Quoted);
    let literals = Vec::from_iter(all.iter().filter(is_literal));
    let literal = random.choice(literals).filter(|_| random.u8(..4) > 0);
    let Some(&token) = literal.or(random.choice(&all)) else {
        return text.push(character(&[], random));
    };
    let (range, old) = (token.range(), &text[token.range()]);
    let new = match (token.kind, random.u8(..8)) {
        (LexemeKind::Number, 0..=6) => number(old, random),
        (LexemeKind::Quoted, 0..=6) => {
            let inside = edited_inside(&old[1..old.len() - 1], text, random);
            [&old[..1], &inside, &old[..1]].concat()
        }
        (_, 0) => Vec::new(),
        (_, 1) => old.repeat(2),
        (kind, 2 | 3) => {
            let alike = all.iter().filter(|other| {
                std::mem::discriminant(&other.kind) == std::mem::discriminant(&kind)
            });
            text[random.choice(Vec::from_iter(alike)).unwrap_or(&token).range()].to_vec()
        }
        _ => edited_character(old, text, random),
    };
    text.splice(range, new);
}

fn edited_inside(quoted: &[u8], text: &[u8], random: &mut Rng) -> Vec<u8> {
    match random.u8(..8) {
        0 => Vec::new(),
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
    match random.u8(..3) {
        0 if at < word.len() => _ = word.remove(at),
        1 if at < word.len() => word[at] = new,
        _ => word.insert(at, new),
    }
    word
}

fn character(text: &[u8], random: &mut Rng) -> u8 {
    let pool = if text.is_empty() || random.bool() { ALPHABET } else { text };
    pool[random.usize(..pool.len())]
}

fn number(digits: &[u8], random: &mut Rng) -> Vec<u8> {
    let old =
        str::from_utf8(digits).ok().and_then(|digits| digits.parse::<i64>().ok()).unwrap_or(0);
    let new = match random.u8(..8) {
        0 | 1 => old.saturating_add(random.i64(-3..=3)),
        2 | 3 => random.i64(0..=12),
        4 => old.saturating_mul(random.i64(2..=10)),
        5 => -random.i64(1..=12),
        6 => random.i64(0..=old.saturating_mul(2)),
        _ => random.i64(1..=30) * 10_i64.pow(random.u32(..3)),
    };
    new.to_string().into_bytes()
}

#[test]
fn mutations_are_many_and_repeat_by_their_seed() {
    for text in [&b""[..], b"buy 20 \"ab\" \xe9", b"9223372036854775807 ''"] {
        let all = Vec::from_iter((0..300).map(|seed| mutation(text, seed)));
        assert!(std::collections::BTreeSet::from_iter(&all).len() > 50);
        assert_eq!(all[7], mutation(text, 7));
    }
}
