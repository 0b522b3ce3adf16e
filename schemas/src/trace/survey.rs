//! What a run at nearly full speed notes, so that the next knows where to record.
//!
//! A thread's time is counted in *ticks*: its calls, and the rounds of its loops. An *epoch* is a
//! fixed number of ticks. A survey has no events, and the positions of its nodes hold epochs.

use serde::{Deserialize, Serialize};

use super::events::{number, put};
use super::watches::{Inherited, Watched};
use crate::Bytes;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    pub series: Vec<Series>,
    pub watched: Vec<Watched>,
    /// Only a run with windows has these, in the order of their nodes.
    pub inherited: Vec<Inherited>,
}

/// The values that one thread gives to one variable or result, or the calls that it makes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Series {
    pub stream: u32,
    /// The same in each version.
    pub name: String,
    /// Each checkpoint, as its difference from the one before.
    checkpoints: Bytes,
    pub last: Checkpoint,
}

/// An epoch keeps the count with the most trailing zeros. So two runs have checkpoints at the same
/// counts, even when their epochs have drifted apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// How many values there have been, and a hash of their sum.
    pub count: u64,
    pub sum: u16,
    pub epoch: u32,
}

impl Series {
    pub fn new(stream: u32, name: String) -> Series {
        Series { stream, name, ..Series::default() }
    }

    /// One that does not go on from the last is dropped.
    pub fn push(&mut self, next: Checkpoint) {
        if next.count > self.last.count && next.epoch >= self.last.epoch {
            put(&mut self.checkpoints.0, next.count - self.last.count);
            put(&mut self.checkpoints.0, (next.epoch - self.last.epoch).into());
            self.checkpoints.0.extend(next.sum.to_le_bytes());
            self.last = next;
        }
    }

    pub fn checkpoints(&self) -> impl Iterator<Item = Checkpoint> {
        let (mut rest, mut last) = (&self.checkpoints[..], Checkpoint::default());
        std::iter::from_fn(move || {
            last = Checkpoint {
                count: last.count.checked_add(number(&mut rest)?)?,
                epoch: last.epoch.checked_add(number(&mut rest)?.try_into().ok()?)?,
                sum: u16::from_le_bytes(rest.split_off(..2)?.try_into().ok()?),
            };
            Some(last)
        })
    }
}
