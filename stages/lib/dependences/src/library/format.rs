//! Reads a `printf` format, to tell which argument each printed byte comes from.

use std::ops::Range;

#[derive(Debug, PartialEq)]
pub(super) enum Directive {
    /// These bytes of the format.
    Literal(Range<usize>),
    Conversion(Conversion),
    /// One that is not understood. Nothing is known from there on.
    Other,
}

#[derive(Debug, PartialEq)]
pub(super) struct Conversion {
    pub letter: u8,
    flags: Vec<u8>,
    pub width: Option<Count>,
    pub precision: Option<Count>,
    bits: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Count {
    Written(u64),
    /// `*`
    Argument,
}

pub(super) fn directives(format: &[u8]) -> Vec<Directive> {
    let (mut all, mut at) = (Vec::new(), 0);
    while at < format.len() {
        let literal = format[at..].iter().take_while(|&&it| it != b'%').count();
        if literal > 0 || format[at..].starts_with(b"%%") {
            all.push(Directive::Literal(at..at + literal.max(1)));
            at += if literal > 0 { literal } else { 2 };
            continue;
        }
        let mut rest = &format[at + 1..];
        let Some(conversion) = conversion(&mut rest) else {
            all.push(Directive::Other);
            break;
        };
        all.push(Directive::Conversion(conversion));
        at = format.len() - rest.len();
    }
    all
}

fn take<'f>(rest: &mut &'f [u8], allowed: &[u8]) -> &'f [u8] {
    let count = rest.iter().take_while(|it| allowed.contains(it)).count();
    rest.split_off(..count).unwrap_or_default()
}

fn conversion(rest: &mut &[u8]) -> Option<Conversion> {
    let count = |rest: &mut &[u8]| match take(rest, b"*") {
        [] => str::from_utf8(take(rest, b"0123456789")).ok()?.parse().ok().map(Count::Written),
        _ => Some(Count::Argument),
    };
    let (flags, width) = (take(rest, b"-+ #0").to_vec(), count(rest));
    let precision =
        (!take(rest, b".").is_empty()).then(|| count(rest).unwrap_or(Count::Written(0)));
    let bits = match take(rest, b"hlzjtq") {
        b"" => 32,
        b"h" => 16,
        b"hh" => 8,
        _ => 64,
    };
    let letter = *rest.split_off_first().filter(|it| b"diouxXcspaAeEfFgG".contains(it))?;
    let is_wide = b"cs".contains(&letter) && bits != 32;
    (!is_wide).then_some(Conversion { letter, flags, width, precision, bits })
}

impl Conversion {
    pub(super) fn is_float(&self) -> bool {
        b"aAeEfFgG".contains(&self.letter)
    }

    pub(super) fn is_left_aligned(&self) -> bool {
        self.flags.contains(&b'-')
    }

    /// How many characters it makes of a word that is no string, before any padding.
    pub(super) fn length(&self, word: u64, precision: Option<u64>) -> Option<u64> {
        let (unused, has) = (64 - self.bits, |flag: u8| self.flags.contains(&flag));
        let (signed, unsigned) = ((word as i64) << unused >> unused, word << unused >> unused);
        let (magnitude, radix, prefix) = match self.letter {
            b'c' => return Some(1),
            b'p' if word == 0 => return Some("(nil)".len() as u64),
            b'p' => (word, 16, 2),
            b'd' | b'i' => {
                (signed.unsigned_abs(), 10, u64::from(signed < 0 || has(b'+') || has(b' ')))
            }
            b'u' => (unsigned, 10, 0),
            b'o' if !has(b'#') => (unsigned, 8, 0),
            b'x' | b'X' => (unsigned, 16, 2 * u64::from(has(b'#') && unsigned != 0)),
            _ => return None,
        };
        let digits = magnitude.checked_ilog(radix).map_or(0, |it| u64::from(it) + 1);
        Some(prefix + digits.max(precision.unwrap_or(1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_conversion_knows_its_length() {
        let length = |format: &str, word: i64, precision| match &directives(format.as_bytes())[..] {
            [Directive::Conversion(it)] => it.length(word as u64, precision),
            other => panic!("{other:?}"),
        };
        assert_eq!(length("%d", -120, None), Some(4));
        assert_eq!(length("%u", -1, None), Some(10));
        assert_eq!(length("%+ld", 0, None), Some(2));
        assert_eq!(length("%#hhx", 0x1ff, None), Some(4));
        assert_eq!(length("%-8.3d", 7, Some(3)), Some(3));
        assert_eq!(length("%g", 0, None), None);
    }

    #[test]
    fn a_format_is_read_up_to_what_is_not_understood() {
        use Directive::{Literal, Other};
        assert_eq!(
            directives(b"ab%%c%1$d%s"),
            [Literal(0..2), Literal(2..3), Literal(4..5), Other]
        );
        assert_eq!(directives(b"%"), [Other]);
    }
}
