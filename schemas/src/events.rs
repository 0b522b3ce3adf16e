//! The events of one stream as columns of bytes. `docs/artifacts.md` gives the format.
//!
//! A value is written as its difference from the stream's last visit to the same point. Loops then
//! repeat the same bytes, which is what zstd is good at.

use serde::{Deserialize, Serialize};

use crate::Bytes;
use crate::points::Value;

const SAME: u8 = 0;
const ABSENT: u8 = 1;
const UNREADABLE: u8 = 2;
const OPTIMIZED_OUT: u8 = 3;
const NULL: u8 = 4;
const INTEGER: u8 = 5;
const WIDE_INTEGER: u8 = 6;
const FLOAT: u8 = 7;
const ADDRESS: u8 = 8;
const SYMBOL: u8 = 9;
const TEXT: u8 = 10;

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
pub(crate) struct History {
    pub point: u32,
    pub depth: u32,
    /// For each point, one more than where its last values start; 0 before its first visit.
    starts: Vec<u32>,
    values: Vec<Value>,
}

impl History {
    pub(crate) fn new(points: usize) -> History {
        History { point: 0, depth: 0, starts: vec![0; points], values: Vec::new() }
    }

    /// The values of the last visit to the current point.
    #[inline]
    pub(crate) fn values(&mut self, width: usize) -> &mut [Value] {
        let start = &mut self.starts[self.point as usize];
        if *start == 0 {
            *start = self.values.len() as u32 + 1;
            self.values.resize(self.values.len() + width, Value::Absent);
        }
        &mut self.values[*start as usize - 1..][..width]
    }
}

pub(crate) struct Encoder {
    history: History,
    pub columns: Columns,
}

impl Encoder {
    pub(crate) fn new(points: usize) -> Encoder {
        Encoder { history: History::new(points), columns: Columns::default() }
    }

    /// Leaves stale values in `values`.
    #[inline]
    pub(crate) fn event(&mut self, point: u32, depth: u32, values: &mut [Value], origins: &[u32]) {
        let Encoder { history, columns } = self;
        let step = zigzag(i64::from(point) - i64::from(history.point));
        put(&mut columns.steps.0, step << 1 | u64::from(depth != history.depth));
        if depth != history.depth {
            put(&mut columns.steps.0, zigzag(i64::from(depth) - i64::from(history.depth)));
        }
        (history.point, history.depth) = (point, depth);
        for (last, value) in history.values(values.len()).iter_mut().zip(values) {
            if last == value {
                columns.values.0.push(SAME);
            } else {
                put_value(&mut columns.values.0, last, value);
                std::mem::swap(last, value);
            }
        }
        origins.iter().for_each(|&origin| put(&mut columns.origins.0, origin.into()));
    }
}

#[inline]
fn put_value(out: &mut Vec<u8>, last: &Value, value: &Value) {
    let mut tagged = |tag, number| {
        out.push(tag);
        put(out, number);
    };
    match value {
        Value::Absent => out.push(ABSENT),
        Value::Unreadable => out.push(UNREADABLE),
        Value::OptimizedOut => out.push(OPTIMIZED_OUT),
        Value::Null => out.push(NULL),
        Value::Integer(number) => match i64::try_from(number.wrapping_sub(base(last))) {
            Ok(difference) => tagged(INTEGER, zigzag(difference)),
            Err(_) => {
                tagged(WIDE_INTEGER, *number as u64);
                put(out, (number >> 64) as u64);
            }
        },
        // Round numbers end in zeros.
        Value::Float(bits) => tagged(FLOAT, bits.swap_bytes()),
        Value::Address(number) => {
            tagged(ADDRESS, zigzag(number.wrapping_sub(base(last) as u64) as i64));
        }
        Value::Symbol(name) => {
            tagged(SYMBOL, name.len() as u64);
            out.extend_from_slice(name.as_bytes());
        }
        Value::Text(text) => {
            tagged(TEXT, text.len() as u64);
            out.extend_from_slice(text);
        }
    }
}

fn base(last: &Value) -> i128 {
    match *last {
        Value::Integer(number) => number,
        Value::Address(number) => number.into(),
        _ => 0,
    }
}

#[inline]
fn put(out: &mut Vec<u8>, mut number: u64) {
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
    pub(crate) fn step(&mut self, history: &mut History) -> Option<()> {
        let step = self.steps.number()?;
        let moved = |from: u32, by| u32::try_from(i64::from(from).checked_add(signed(by))?).ok();
        history.point = moved(history.point, step >> 1)?;
        if step & 1 == 1 {
            history.depth = moved(history.depth, self.steps.number()?)?;
        }
        Some(())
    }

    /// Turns the last value into the new one, and tells whether they differ.
    #[inline]
    pub(crate) fn value(&mut self, value: &mut Value) -> Option<bool> {
        let column = &mut self.values;
        *value = match column.take(1)?[0] {
            SAME => return Some(false),
            ABSENT => Value::Absent,
            UNREADABLE => Value::Unreadable,
            OPTIMIZED_OUT => Value::OptimizedOut,
            NULL => Value::Null,
            INTEGER => Value::Integer(base(value).wrapping_add(signed(column.number()?).into())),
            WIDE_INTEGER => {
                Value::Integer(i128::from(column.number()?) | i128::from(column.number()?) << 64)
            }
            FLOAT => Value::Float(column.number()?.swap_bytes()),
            ADDRESS => {
                Value::Address((base(value) as u64).wrapping_add_signed(signed(column.number()?)))
            }
            SYMBOL => Value::Symbol(str::from_utf8(column.counted()?).ok()?.into()),
            TEXT => Value::Text(Bytes(column.counted()?.to_vec())),
            _ => return None,
        };
        Some(true)
    }

    #[inline]
    pub(crate) fn origin(&mut self) -> Option<u32> {
        self.origins.number()?.try_into().ok()
    }
}

fn signed(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

#[derive(Default)]
struct Column {
    bytes: Bytes,
    read: usize,
}

impl Column {
    #[inline]
    fn take(&mut self, count: usize) -> Option<&[u8]> {
        let taken = self.bytes.get(self.read..)?.get(..count)?;
        self.read += count;
        Some(taken)
    }

    #[inline]
    fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.take(1)?[0];
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    fn counted(&mut self) -> Option<&[u8]> {
        let count = self.number()?;
        self.take(count.try_into().ok()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WIDTHS: [usize; 4] = [0, 1, 3, 7];

    fn any_value(random: &mut fastrand::Rng) -> Value {
        let edge = [0, 1, -1, i64::MIN.into(), i64::MAX.into(), u64::MAX.into()];
        match random.u8(0..9) {
            0 => Value::Absent,
            1 => random.choice([Value::Unreadable, Value::OptimizedOut, Value::Null]).unwrap(),
            2 => Value::Float(random.u64(..)),
            3 => Value::Address(random.u64(..) >> random.u32(0..64)),
            4 => Value::Symbol("é".repeat(random.usize(0..3)).into()),
            5 => Value::Text(Bytes(vec![random.u8(..); random.usize(0..3)])),
            _ => Value::Integer(random.choice(edge).unwrap()),
        }
    }

    type Event = (u32, u32, Vec<Value>, u32);

    fn decode(columns: Columns) -> Option<Vec<Event>> {
        let (mut decoder, mut history) = (Decoder::new(columns), History::new(WIDTHS.len()));
        let mut events = Vec::new();
        while !decoder.is_done() {
            decoder.step(&mut history)?;
            let (point, depth) = (history.point, history.depth);
            let values = history.values(*WIDTHS.get(point as usize)?);
            values.iter_mut().try_for_each(|value| decoder.value(value).map(drop))?;
            events.push((point, depth, values.to_vec(), decoder.origin()?));
        }
        Some(events)
    }

    #[test]
    fn events_come_back_as_they_were_and_damage_never_panics() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut encoder = Encoder::new(WIDTHS.len());
        let mut events = Vec::new();
        for _ in 0..2000 {
            let (point, depth, origin) = (random.u32(0..4), random.u32(0..3), random.u32(..));
            let values: Vec<_> =
                (0..WIDTHS[point as usize]).map(|_| any_value(&mut random)).collect();
            encoder.event(point, depth, &mut values.clone(), &[origin]);
            events.push((point, depth, values, origin));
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
