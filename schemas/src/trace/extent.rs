//! How much of a run its trace holds.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Extent {
    /// Whether the run had the fixed clock and randomness.
    pub is_pinned: bool,
    /// What has ended the recording early.
    pub limit: Option<Limit>,
    /// `None` if the run was recorded from its start, with no gap.
    pub windows: Option<Windows>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    Events,
    Stops,
    Threads,
    Nodes,
    Memory,
    Output,
}

/// Each window of a thread is a stream of its own, with the thread's name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Windows {
    /// By the numbers of their streams.
    pub streams: Vec<Window>,
    /// For each thread, by its name, the visits of the whole run.
    pub totals: Vec<(String, Visits)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Window {
    /// The same in the runs that are compared.
    pub number: u32,
    pub first_epoch: u32,
    /// Whether the thread went on after it.
    pub precedes_gap: bool,
    /// So many of its first events are the calls that were open. They have no values, and no
    /// known moments.
    pub open_calls: u32,
    /// Those before its first own event.
    pub visits: Visits,
}

/// How often a thread has come to each point, in order, less the points that it has not reached.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Visits(pub Vec<(u32, u64)>);

impl Window {
    /// Whether the thread did something before it.
    pub fn follows_gap(&self) -> bool {
        self.first_epoch > 0
    }
}

impl Visits {
    pub fn of(&self, point: u32) -> u64 {
        let index = self.0.binary_search_by_key(&point, |&(point, _)| point);
        index.map_or(0, |index| self.0[index].1)
    }
}
