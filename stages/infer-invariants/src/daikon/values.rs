//! Values and names as Daikon's files write them.

use whybroke_schemas::Bytes;
use whybroke_schemas::invariants::{Column, Sort};
use whybroke_schemas::points::Value;

/// `None` if the text is not of the column's type.
#[inline]
pub(super) fn parse(column: &Column, text: &[u8]) -> Option<Value> {
    match text {
        b"nonsensical" | b"uninit" | b"missing" => Some(Value::Absent),
        _ if !column.is_sequence => scalar(column.sort, text),
        b"null" => Some(Value::Absent),
        [b'[', elements @ .., b']'] => sequence(column.sort, elements),
        _ => None,
    }
}

/// Parses an array. If any element is unknown, so is the whole array.
fn sequence(sort: Sort, text: &[u8]) -> Option<Value> {
    let (mut elements, mut rest) = (Vec::new(), text.trim_ascii());
    while !rest.is_empty() {
        let (mut is_quoted, mut is_escaped) = (false, false);
        let length = rest.iter().position(|&byte| {
            is_quoted ^= byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            byte == b' ' && !is_quoted
        });
        let (element, later) = rest.split_at(length.unwrap_or(rest.len()));
        if element == b"nonsensical" {
            return Some(Value::Absent);
        }
        elements.push(scalar(sort, element)?);
        rest = later.trim_ascii_start();
    }
    Some(Value::Sequence(elements.into()))
}

#[inline]
fn scalar(sort: Sort, text: &[u8]) -> Option<Value> {
    Some(match (sort, text) {
        (Sort::Pointer | Sort::Text, b"null") => Value::Null,
        (Sort::Text, [b'"', inner @ .., b'"']) => Value::Text(Bytes(unescape(inner))),
        (Sort::Text, _) => return None,
        (Sort::Float, _) => Value::Float(str::from_utf8(text).ok()?.parse::<f64>().ok()?.to_bits()),
        (Sort::Pointer, _) => match integer(text)? {
            0 => Value::Null,
            address => Value::Address(address as u64),
        },
        (_, b"true") => Value::Integer(1),
        (_, b"false" | b"null") => Value::Integer(0),
        _ => Value::Integer(integer(text)?),
    })
}

/// Parses a signed or unsigned integer of up to 64 bits.
#[inline]
fn integer(text: &[u8]) -> Option<i128> {
    let (is_negative, size) = text.strip_prefix(b"-").map_or((false, text), |it| (true, it));
    let (radix, digits) = size.strip_prefix(b"0x").map_or((10, size), |it| (16, it));
    let shift = |all: u64, &digit: &u8| {
        all.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())
    };
    let size = i128::from(digits.iter().try_fold(0, shift).filter(|_| !digits.is_empty())?);
    Some(if is_negative { -size } else { size }).filter(|&it| it >= i64::MIN.into())
}

pub(super) fn unescape(text: &[u8]) -> Vec<u8> {
    let (mut plain, mut rest) = (Vec::with_capacity(text.len()), text);
    while let [first, later @ ..] = rest {
        let byte;
        (byte, rest) = match (first, later) {
            (b'\\', [a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', later @ ..]) => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, later)
            }
            (b'\\', [b'n', later @ ..]) => (b'\n', later),
            (b'\\', [b'r', later @ ..]) => (b'\r', later),
            (b'\\', [b't', later @ ..]) => (b'\t', later),
            (b'\\', [b'_', later @ ..]) => (b' ', later),
            (b'\\', [own @ (b'\\' | b'"'), later @ ..]) => (*own, later),
            _ => (*first, later),
        };
        plain.push(byte);
    }
    plain
}
