//! The events of one stream as columns of bytes. `docs/artifacts.md` gives the format.
//!
//! A value is written as its difference from the stream's last visit to the same point. Loops then
//! repeat the same bytes, which is what zstd is good at.

use std::hint::select_unpredictable;
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Origin;
use crate::Bytes;
use crate::points::Value;

/// A lower byte is a small difference from the last number; 0 also repeats any other value.
const ABSENT: u8 = 0xf0;
const UNREADABLE: u8 = 0xf1;
const OPTIMIZED_OUT: u8 = 0xf2;
const NULL: u8 = 0xf3;
const SIGNED: u8 = 0xf4;
/// For what is too large to be signed.
const UNSIGNED: u8 = 0xf5;
const FLOAT: u8 = 0xf6;
const ADDRESS: u8 = 0xf7;
const SYMBOL: u8 = 0xf8;
const TEXT: u8 = 0xf9;
/// A byte that is N above this is a difference too, which follows in N bytes.
const WIDE: u8 = TEXT;
const WIDEST: u8 = u8::MAX - WIDE;

/// A [`Value`] that borrows its text.
#[derive(Clone, Copy)]
pub enum Sample<'a> {
    Absent,
    Unreadable,
    OptimizedOut,
    Signed(i64),
    Unsigned(u64),
    Float(u64),
    Null,
    Address(u64),
    Symbol(&'a str),
    Text(&'a [u8]),
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Columns {
    steps: Bytes,
    values: Bytes,
    origins: Bytes,
}

impl Columns {
    pub(crate) fn len(&self) -> usize {
        self.steps.len() + self.values.len() + self.origins.len()
    }
}

/// What the writer and the reader of a stream both remember.
pub(crate) struct History<Last> {
    pub point: u32,
    pub depth: u32,
    /// For each point, one more than where its last values start; 0 before its first visit.
    starts: Vec<u32>,
    pub values: Vec<Last>,
}

impl<Last> History<Last> {
    pub(crate) fn new(points: usize) -> Self {
        History { point: 0, depth: 0, starts: vec![0; points], values: Vec::new() }
    }

    /// Where the values of the last visit to the current point are.
    #[inline(always)]
    pub(crate) fn visit(&mut self, width: usize, absent: fn() -> Last) -> Range<usize> {
        let start = &mut self.starts[self.point as usize];
        if *start == 0 {
            *start = self.values.len() as u32 + 1;
            self.values.resize_with(self.values.len() + width, absent);
        }
        *start as usize - 1..*start as usize - 1 + width
    }
}

#[derive(Clone, Copy)]
struct Written {
    tag: u8,
    number: u64,
    /// The address that a pointer was named from.
    address: u64,
}

/// Writes the events of one stream: [`Encoder::open`], and then each of its values in turn.
pub struct Encoder {
    history: History<Written>,
    /// The values that the open event still lacks.
    lacking: Range<usize>,
    texts: FxHashMap<usize, Vec<u8>>,
    pub(crate) columns: Columns,
}

impl Encoder {
    pub(crate) fn new(points: usize) -> Encoder {
        let (lacking, texts, columns) = Default::default();
        Encoder { history: History::new(points), lacking, texts, columns }
    }

    /// How many values the open event still needs.
    #[inline(always)]
    pub fn lacks(&self) -> usize {
        self.lacking.end - self.lacking.start
    }

    #[inline(always)]
    pub fn open(&mut self, point: u32, depth: u32, width: usize) {
        let Encoder { history, columns, .. } = self;
        let step = zigzag(i64::from(point) - i64::from(history.point));
        put(&mut columns.steps.0, step << 1 | u64::from(depth != history.depth));
        if depth != history.depth {
            put(&mut columns.steps.0, zigzag(i64::from(depth) - i64::from(history.depth)));
        }
        (history.point, history.depth) = (point, depth);
        self.lacking = history.visit(width, || Written { tag: ABSENT, number: 0, address: 0 });
    }

    #[inline(always)]
    pub fn value(&mut self, sample: Sample) {
        match sample {
            Sample::Absent => self.number(ABSENT, 0),
            Sample::Unreadable => self.number(UNREADABLE, 0),
            Sample::OptimizedOut => self.number(OPTIMIZED_OUT, 0),
            Sample::Null => self.number(NULL, 0),
            Sample::Signed(number) => self.number(SIGNED, number as u64),
            Sample::Unsigned(number) => {
                self.number(if (number as i64) < 0 { UNSIGNED } else { SIGNED }, number)
            }
            Sample::Float(bits) => self.number(FLOAT, bits),
            Sample::Address(number) => self.number(ADDRESS, number),
            Sample::Symbol(name) => self.text(SYMBOL, name.as_bytes()),
            Sample::Text(text) => self.text(TEXT, text),
        }
    }

    /// Asks for the pointer's name only if it is not that of the last visit.
    #[inline(always)]
    pub fn pointer<'a>(&mut self, address: u64, name: impl FnOnce() -> Sample<'a>) {
        let last = &mut self.history.values[self.lacking.start];
        if last.address == address && last.tag == ADDRESS {
            self.lacking.start += 1;
            self.columns.values.0.push(0);
        } else {
            last.address = address;
            self.value(name());
        }
    }

    #[inline(always)]
    fn number(&mut self, tag: u8, number: u64) {
        let (last, out) =
            (&mut self.history.values[self.lacking.start], &mut self.columns.values.0);
        self.lacking.start += 1;
        let is_alike = last.tag == tag
            || (matches!(last.tag, SIGNED | UNSIGNED) && matches!(tag, SIGNED | UNSIGNED));
        let base = if is_alike { last.number } else { 0 };
        let difference = zigzag(number.wrapping_sub(base) as i64);
        if last.tag == tag && difference < ABSENT.into() {
            out.push(difference as u8);
        } else if last.tag == tag && tag != FLOAT && difference >> (8 * WIDEST) == 0 {
            let size = difference.ilog2() as u8 / 8 + 1;
            out.extend_from_slice(&(difference << 8 | u64::from(WIDE + size)).to_le_bytes());
            out.truncate(out.len() - usize::from(7 - size));
        } else {
            out.push(tag);
            match tag {
                // Round numbers end in zeros.
                FLOAT => put(out, number.swap_bytes()),
                SIGNED | UNSIGNED | ADDRESS => put(out, difference),
                _ => {}
            }
        }
        (last.tag, last.number) = (tag, number);
    }

    fn text(&mut self, tag: u8, text: &[u8]) {
        let (last, out) =
            (&mut self.history.values[self.lacking.start], &mut self.columns.values.0);
        let last_text = self.texts.entry(self.lacking.start).or_default();
        self.lacking.start += 1;
        if last.tag == tag && last_text == text {
            return out.push(0);
        }
        last.tag = tag;
        text.clone_into(last_text);
        out.push(tag);
        put(out, text.len() as u64);
        out.extend_from_slice(text);
    }
}

#[inline(always)]
pub(super) fn put(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}

/// Reads one block of columns. Each method gives `None` when the block is damaged.
#[derive(Default)]
pub(crate) struct Decoder {
    steps: Column,
    values: Column,
    origins: Column,
}

impl Decoder {
    pub(crate) fn new(columns: Columns) -> Decoder {
        let [steps, values, origins] =
            [columns.steps, columns.values, columns.origins].map(|bytes| Column { bytes, read: 0 });
        Decoder { steps, values, origins }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.steps.read == self.steps.bytes.len()
    }

    /// Moves `history` on to the next event's point and depth.
    #[inline]
    pub(crate) fn step(&mut self, history: &mut History<Value>) -> Option<()> {
        let step = self.steps.number()?;
        let moved = |from: u32, by| u32::try_from(i64::from(from).checked_add(signed(by))?).ok();
        history.point = moved(history.point, step >> 1)?;
        if step & 1 == 1 {
            history.depth = moved(history.depth, self.steps.number()?)?;
        }
        Some(())
    }

    /// Turns the last values into the new ones, and lists the indexes of those that differ.
    #[inline]
    pub(crate) fn values(&mut self, values: &mut [Value], changed: &mut Vec<u16>) -> Option<()> {
        changed.clear();
        if values.is_empty() { Some(()) } else { self.some_values(values, changed) }
    }

    /// Apart from its callers, the loop has registers enough.
    #[inline(never)]
    fn some_values(&mut self, values: &mut [Value], changed: &mut Vec<u16>) -> Option<()> {
        let mut rest = self.values.rest();
        for (index, value) in (0..).zip(values) {
            if let [0, later @ ..] = rest {
                rest = later;
                continue;
            }
            match (difference(&mut rest), value) {
                (None, value) => rest = tagged_value(rest, value)?,
                (Some(by), Value::Integer(last)) => {
                    let number = (*last as i64).wrapping_add(by);
                    let is_unsigned = *last > i64::MAX.into();
                    *last = if is_unsigned { (number as u64).into() } else { number.into() };
                }
                (Some(by), Value::Address(last) | Value::Float(last)) => {
                    *last = last.wrapping_add_signed(by);
                }
                _ => return None,
            }
            changed.push(index);
        }
        self.values.read = self.values.bytes.len() - rest.len();
        Some(())
    }

    #[inline]
    pub(crate) fn origin(&mut self) -> Option<Origin> {
        let marked = self.origins.number()?;
        let characters = if marked & 1 == 1 { self.origins.number()? } else { 0 };
        Some(Origin {
            value: (marked >> 1).try_into().ok()?,
            characters: characters.try_into().ok()?,
        })
    }
}

/// Takes a difference, if one comes next. Its size is hard to predict, so nothing branches on it.
#[inline(always)]
fn difference(bytes: &mut &[u8]) -> Option<i64> {
    let word = match bytes.first_chunk() {
        Some(chunk) => u64::from_le_bytes(*chunk),
        None => bytes.iter().rfold(0, |word, &it| word << 8 | u64::from(it)),
    };
    let tag = Some(word as u8).filter(|it| !(ABSENT..=TEXT).contains(it))?;
    let size = tag.saturating_sub(WIDE);
    *bytes = bytes.get(1 + usize::from(size)..)?;
    let wide = word >> 8 & !(u64::MAX << (8 * size));
    Some(signed(select_unpredictable(size == 0, tag.into(), wide)))
}

/// Gives the bytes that follow the value.
fn tagged_value<'b>(mut bytes: &'b [u8], value: &mut Value) -> Option<&'b [u8]> {
    let rest = &mut bytes;
    let moved = |from: u64, by| from.wrapping_add_signed(signed(by));
    let tag = *rest.split_off_first()?;
    *value = match (tag, &*value) {
        (ABSENT, _) => Value::Absent,
        (UNREADABLE, _) => Value::Unreadable,
        (OPTIMIZED_OUT, _) => Value::OptimizedOut,
        (NULL, _) => Value::Null,
        (FLOAT, _) => Value::Float(number(rest)?.swap_bytes()),
        (SIGNED | UNSIGNED, last) => {
            let base = if let Value::Integer(last) = last { *last as u64 } else { 0 };
            let number = moved(base, number(rest)?);
            Value::Integer(if tag == SIGNED { (number as i64).into() } else { number.into() })
        }
        (ADDRESS, Value::Address(last)) => Value::Address(moved(*last, number(rest)?)),
        (ADDRESS, _) => Value::Address(moved(0, number(rest)?)),
        (SYMBOL, _) => Value::Symbol(str::from_utf8(counted(rest)?).ok()?.into()),
        (TEXT, _) => Value::Text(Bytes(counted(rest)?.to_vec())),
        _ => return None,
    };
    Some(bytes)
}

#[inline(always)]
pub(super) fn number(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for place in 0..10 {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << (7 * place);
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

fn counted<'b>(bytes: &mut &'b [u8]) -> Option<&'b [u8]> {
    let count = number(bytes)?;
    bytes.split_off(..usize::try_from(count).ok()?)
}

#[inline(always)]
fn signed(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

#[derive(Default)]
struct Column {
    bytes: Bytes,
    read: usize,
}

impl Column {
    #[inline(always)]
    fn rest(&self) -> &[u8] {
        &self.bytes[self.read..]
    }

    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        let mut rest = self.rest();
        let number = number(&mut rest);
        self.read = self.bytes.len() - rest.len();
        number
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WIDTHS: [usize; 4] = [0, 1, 3, 7];

    fn any_value(random: &mut fastrand::Rng) -> (Sample<'static>, Value) {
        let edge =
            random.choice([0, 1, 200, i64::MAX as u64, 1 << 63, u64::MAX - 1, u64::MAX]).unwrap();
        let edge = if random.bool() { edge } else { edge ^ random.u64(..) >> random.u32(..64) };
        let text = random.choice(["", "é", "word"]).unwrap();
        match random.u8(0..14) {
            0 => (Sample::Absent, Value::Absent),
            1 => (Sample::Unreadable, Value::Unreadable),
            2 => (Sample::OptimizedOut, Value::OptimizedOut),
            3 => (Sample::Null, Value::Null),
            4 => (Sample::Symbol(text), Value::Symbol(text.into())),
            5 => (Sample::Text(text.as_bytes()), Value::Text(Bytes(text.into()))),
            6 | 7 => (Sample::Float(edge), Value::Float(edge)),
            8 | 9 => (Sample::Address(edge), Value::Address(edge)),
            10 | 11 => (Sample::Unsigned(edge), Value::Integer(edge.into())),
            _ => (Sample::Signed(edge as i64), Value::Integer((edge as i64).into())),
        }
    }

    type Event = (u32, u32, Vec<Value>);

    fn decode(columns: Columns) -> Option<Vec<Event>> {
        let (mut decoder, mut history) = (Decoder::new(columns), History::new(WIDTHS.len()));
        let mut events = Vec::new();
        while !decoder.is_done() {
            decoder.step(&mut history)?;
            let (point, depth) = (history.point, history.depth);
            let visit = history.visit(*WIDTHS.get(point as usize)?, || Value::Absent);
            let values = &mut history.values[visit];
            decoder.values(values, &mut Vec::new())?;
            events.push((point, depth, values.to_vec()));
        }
        Some(events)
    }

    #[test]
    fn the_bytes_of_each_sort_of_value_stay_as_stored_traces_have_them() {
        use Sample::*;
        let samples = [
            Unreadable,
            OptimizedOut,
            Null,
            Absent,
            Signed(-1),
            Signed(1),
            Signed(1000),
            Unsigned(u64::MAX),
            Float(2f64.to_bits()),
            Address(3),
            Symbol("f"),
            Text(b"t"),
        ];
        let mut encoder = Encoder::new(1);
        for sample in samples {
            encoder.open(0, 1, 1);
            encoder.value(sample);
        }
        let values = b"\xf1\xf2\xf3\xf0\xf4\x01\x04\xfb\xce\x07\xf5\xd1\x0f\xf6\x40\xf7\x06\xf8\x01f\xf9\x01t";
        assert_eq!(encoder.columns.values[..], values[..]);
        assert_eq!(encoder.columns.steps[..3], [1, 2, 0]);
    }

    #[test]
    fn the_origins_of_stored_traces_are_read() {
        let origins = Bytes(vec![6, 3, 2]);
        let mut decoder = Decoder::new(Columns { origins, ..Columns::default() });
        assert_eq!(decoder.origin(), Some(Origin { value: 3, characters: 0 }));
        assert_eq!(decoder.origin(), Some(Origin { value: 1, characters: 2 }));
    }

    #[test]
    fn events_come_back_as_they_were_and_damage_never_panics() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut encoder = Encoder::new(WIDTHS.len());
        let mut events = Vec::new();
        for _ in 0..2000 {
            let (point, depth) = (random.u32(0..4), random.u32(0..3));
            let (samples, values): (Vec<_>, _) =
                (0..WIDTHS[point as usize]).map(|_| any_value(&mut random)).unzip();
            encoder.open(point, depth, samples.len());
            samples.into_iter().for_each(|sample| encoder.value(sample));
            events.push((point, depth, values));
        }
        let Columns { steps, values, origins } = encoder.columns;
        let with = |values| Columns { steps: steps.clone(), values, origins: origins.clone() };
        assert_eq!(decode(with(values.clone())), Some(events));
        for _ in 0..200 {
            let mut damaged = values.clone();
            damaged.0[random.usize(..values.len())] = random.u8(..);
            decode(with(damaged));
        }
    }
}
