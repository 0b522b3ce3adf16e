//! Finds secrets in a text, whole or in pieces: a trace cuts long strings, and a program takes them apart.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;
use rustc_hash::{FxHashMap, FxHashSet};

/// The shortest piece that is looked for within a text. A shorter one is there by chance too often.
pub(crate) const WINDOW: usize = 8;
/// The shortest secret, where its name says that it is one.
const SHORTEST: usize = 4;
/// A piece with fewer distinct characters, such as the zeros of a round number, is in many a file.
const VARIETY: usize = 4;
/// Of the places in the secrets that have one window, so many are tried.
const CANDIDATES: usize = 4;
/// A table of so many flags rules out most windows of a text faster than a map would.
const SIEVE_BITS: u32 = 16;

pub(crate) struct Secret {
    /// What stands in its place.
    label: String,
    pub(crate) value: Vec<u8>,
    /// Whether its name or its file says that it is a secret. Others may well be plain words.
    is_declared: bool,
}

impl Secret {
    /// `None` if it is too short to be told from other text.
    pub(crate) fn new(label: String, value: &[u8], is_declared: bool) -> Option<Secret> {
        (value.len() >= if is_declared { SHORTEST } else { WINDOW }).then(|| Secret {
            label,
            value: value.to_vec(),
            is_declared,
        })
    }

    /// Pieces of different length or place keep different labels, so that runs still compare.
    fn label_of(&self, piece: Range<usize>) -> String {
        match piece.len() == self.value.len() {
            true => self.label.clone(),
            false => format!("{}[{piece:?}]", self.label),
        }
    }

    /// Words such as `encoding` are in many a harmless value, and in many an output.
    fn is_given_away_by(&self, piece: Range<usize>) -> bool {
        let is_whole = piece.len() == self.value.len();
        if !is_whole && FxHashSet::from_iter(&self.value[piece.clone()]).len() < VARIETY {
            return false;
        }
        self.is_declared
            || piece.len() >= self.value.len().min(2 * WINDOW)
            || self.value[piece][1..]
                .iter()
                .any(|it| it.is_ascii_digit() || it.is_ascii_uppercase())
    }
}

/// A stretch of a text, and what is to stand in its place.
pub struct Span {
    pub range: Range<usize>,
    pub label: String,
}

pub struct Secrets {
    all: Vec<Secret>,
    /// The secrets that have each window, and where.
    windows: FxHashMap<[u8; WINDOW], Vec<(usize, usize)>>,
    sieve: Vec<bool>,
    /// The starts and the ends of declared secrets that are shorter than a window.
    ends: FxHashSet<Vec<u8>>,
    /// The secrets that are themselves.
    short: Vec<usize>,
}

fn sieve_index(window: [u8; WINDOW]) -> usize {
    (u64::from_le_bytes(window).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SIEVE_BITS)) as usize
}

fn window_at(text: &[u8], start: usize) -> Option<[u8; WINDOW]> {
    text.get(start..)?.first_chunk().copied()
}

impl Secrets {
    pub(crate) fn new(all: Vec<Secret>) -> Secrets {
        let (mut windows, mut ends) = (FxHashMap::<_, Vec<_>>::default(), FxHashSet::default());
        let mut sieve = vec![false; 1 << SIEVE_BITS];
        for (index, Secret { value, is_declared, .. }) in all.iter().enumerate() {
            for (start, window) in (0..).map_while(|it| Some((it, window_at(value, it)?))) {
                sieve[sieve_index(window)] = true;
                let places = windows.entry(window).or_default();
                places.extend((start == 0 || places.len() < CANDIDATES).then_some((index, start)));
            }
            for length in (SHORTEST..WINDOW.min(value.len())).filter(|_| *is_declared) {
                ends.extend([&value[..length], &value[value.len() - length..]].map(Vec::from));
            }
        }
        let short = (0..all.len()).filter(|&it| all[it].value.len() < WINDOW).collect();
        Secrets { all, windows, sieve, ends, short }
    }

    /// The value and the name of each variable that a shell can expand, unless it may be a plain word.
    pub fn unmistakable_variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let is_odd = |it: &&Secret| {
            it.value.iter().any(u8::is_ascii_digit) || it.is_declared && it.value.len() >= WINDOW
        };
        self.all.iter().filter(is_odd).filter_map(|it| {
            let is_name =
                |name: &&str| name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
            Some((str::from_utf8(&it.value).ok()?, it.label.strip_prefix('$').filter(is_name)?))
        })
    }

    pub fn are_in(&self, text: &[u8]) -> bool {
        !self.spans(text).is_empty()
    }

    pub fn mask<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        let (spans, mut masked, mut copied) = (self.spans(text), Vec::new(), 0);
        if spans.is_empty() {
            return text.into();
        }
        for Span { range, label } in spans {
            masked.extend(text[copied..range.start].iter().chain(label.as_bytes()));
            copied = range.end;
        }
        masked.extend(&text[copied..]);
        masked.into()
    }

    /// As [`Secrets::mask`], for a string of a program that may be walking along a secret.
    #[inline]
    pub fn mask_value<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        if self.all.is_empty() {
            return text.into();
        } else if text.len() >= WINDOW || !self.ends.contains(text) {
            return self.mask(text);
        }
        let place = |it: &Secret| Some(it.label_of(find(&it.value, text)?));
        self.all.iter().find_map(place).unwrap_or_default().into_bytes().into()
    }

    /// In order, and apart.
    pub fn spans(&self, text: &[u8]) -> Vec<Span> {
        let (mut spans, mut start, mut free) = (Vec::new(), 0, 0);
        while let Some(window) = window_at(text, start).filter(|_| !self.windows.is_empty()) {
            let span = self.sieve[sieve_index(window)].then(|| self.span_at(text, free, start));
            start += 1;
            if let Some(span) = span.flatten() {
                (start, free) = (span.range.end, span.range.end);
                spans.push(span);
            }
        }
        if !self.short.is_empty() {
            spans.extend(self.short.iter().flat_map(|&it| words(text, &self.all[it])));
            spans.sort_by_key(|it| it.range.start);
            spans.dedup_by(|later, first| {
                let overlaps = later.range.start < first.range.end;
                first.range.end = first.range.end.max(if overlaps { later.range.end } else { 0 });
                overlaps
            });
        }
        spans
    }

    /// The longest piece of a secret through the window at `start`, which begins at `free` or later.
    fn span_at(&self, text: &[u8], free: usize, start: usize) -> Option<Span> {
        let piece = |&(index, at): &(usize, usize)| {
            let secret = &self.all[index];
            let alike = |(own, other): &(&u8, &u8)| own == other;
            let earlier = text[free..start].iter().rev().zip(secret.value[..at].iter().rev());
            let before = earlier.take_while(alike).count();
            let after = text[start..].iter().zip(&secret.value[at..]).take_while(alike).count();
            let piece = at - before..at + after;
            secret.is_given_away_by(piece.clone()).then_some((secret, piece, before))
        };
        let pieces = self.windows.get(&window_at(text, start)?)?.iter().filter_map(piece);
        let (secret, piece, before) = pieces
            .max_by_key(|(secret, piece, _)| (piece.len(), piece.len() == secret.value.len()))?;
        let range = start - before..start - before + piece.len();
        Some(Span { range, label: secret.label_of(piece) })
    }
}

fn find(text: &[u8], part: &[u8]) -> Option<Range<usize>> {
    memmem::find(text, part).map(|it| it..it + part.len())
}

/// Where a short secret stands as a word of its own.
fn words<'t>(text: &'t [u8], secret: &'t Secret) -> impl Iterator<Item = Span> {
    let is_letter = |index: usize| text.get(index).is_some_and(u8::is_ascii_alphanumeric);
    memmem::find_iter(text, &secret.value)
        .map(|it| it..it + secret.value.len())
        .filter(move |it| !is_letter(it.start.wrapping_sub(1)) && !is_letter(it.end))
        .map(|range| Span { range, label: secret.label.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets() -> Secrets {
        let all = [
            ("$API_TOKEN", "madeUpM4p8Vw1Zk2", true),
            ("$PASS", "4711", true),
            ("$DATABASE", "postgres://me:Hunter22@localhost", false),
            ("$MIRROR", "postgres://mirror", false),
            ("$TIMEOUT", "1000000000", false),
        ];
        let secret = |(label, value, is_declared): (&str, &str, bool)| {
            Secret::new(label.to_owned(), value.as_bytes(), is_declared).unwrap()
        };
        Secrets::new(all.map(secret).into())
    }

    #[test]
    fn a_secret_is_masked_whole_and_in_telling_pieces() {
        for (text, masked) in [
            ("a madeUpM4p8Vw1Zk2madeUpM4p8Vw1Zk2!", "a $API_TOKEN$API_TOKEN!"),
            ("Bearer madeUpM4p8", "Bearer $API_TOKEN[0..10]"),
            ("pin 4711, not 47110", "pin $PASS, not 47110"),
            ("postgres://mirror", "$MIRROR"),
            ("0x00000000 1000000000", "0x00000000 $TIMEOUT"),
            ("user me, Hunter22", "user me, $DATABASE[14..22]"),
            ("postgres on localhost", "postgres on localhost"),
        ] {
            assert_eq!(String::from_utf8_lossy(&secrets().mask(text.as_bytes())), masked);
        }
    }

    #[test]
    fn a_walk_along_a_secret_shows_no_more_than_its_last_three_characters() {
        let (secrets, token) = (secrets(), b"madeUpM4p8Vw1Zk2");
        for start in 0..=token.len() - SHORTEST {
            assert!(secrets.mask_value(&token[start..]).starts_with(b"$API_TOKEN"), "{start}");
        }
        assert_eq!(&*secrets.mask_value(b"other"), b"other");
    }
}
