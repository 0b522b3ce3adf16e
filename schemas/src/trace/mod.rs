//! Runs of tests as streams of events. Neither end holds a whole trace in memory.

pub mod dependences;
pub mod effects;
mod events;
pub mod extent;
pub mod objects;
mod reader;
pub mod survey;
pub mod watches;
mod writer;

use serde::{Deserialize, Serialize};

use self::effects::Effects;
pub(crate) use self::events::Columns;
pub use self::events::{Encoder, Sample};
use self::extent::Extent;
use self::objects::Object;
pub use self::reader::{Details, Run, StreamReader, TraceFile, TraceReader};
use self::survey::Survey;
pub use self::writer::TraceWriter;
use crate::outcomes::End;
use crate::points::{Points, Value};
use crate::{Bytes, Digest};

/// The first record of a trace file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preamble<P = Points> {
    /// The digest of the sources that were built.
    pub tree: Digest,
    /// Whether events have [`Event::origins`], as some of format versions 1 and 2 do.
    pub origins: bool,
    /// Whether runs have [`dependences`] and [`effects`].
    pub dependences: bool,
    /// Whether the runs had address randomisation on, to show what differs by itself.
    pub randomised: bool,
    pub points: P,
}

impl<P> Preamble<P> {
    /// For runs that have only events.
    pub fn plain(tree: Digest, points: P) -> Preamble<P> {
        Preamble { tree, origins: false, dependences: false, randomised: false, points }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Entry {
    Run(String),
    /// Names the next stream number. A name is the path of spawns from the test's first process.
    NewStream(String),
    Events(u32, Columns),
    EndStream(u32),
    End(RunEnd),
    /// The next part of the run's dependence graph.
    Nodes(Bytes),
    Effects(Effects),
    Objects(Vec<Object>),
    Survey(Survey),
    Extent(Extent),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunEnd {
    pub end: End,
    pub passed: bool,
    /// Whether the test, untraced, fails on this version and passes on the good one, if there is one.
    pub regressed: bool,
    /// Whether the test ran on its reduced input.
    pub reduced: bool,
    /// How the same test ended when it was not traced.
    pub untraced_end: End,
    /// Whether it printed the same then.
    pub same_output: bool,
    /// The last stream that a signal killed, and the signal.
    pub crash: Option<(u32, i32)>,
    /// Whether recording stopped early, at the limit on events or on threads.
    pub truncated: bool,
    /// Where each stream stood when a signal or a limit ended it.
    pub stacks: Vec<Stack>,
    pub events: u64,
    /// How often a thread stopped at a breakpoint.
    pub traps: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stack {
    pub stream: String,
    /// The last point of each open call, innermost first.
    pub points: Vec<u32>,
}

/// What a reader yields. Streams are numbered from 0 within each run, and come in blocks: only
/// the order within a stream means anything.
#[derive(Debug)]
pub enum Item<'a> {
    Run(String),
    Event(Event<'a>),
    End(RunEnd),
}

#[derive(Debug)]
pub struct Event<'a> {
    pub stream: u32,
    pub stream_name: &'a str,
    pub point: u32,
    /// How many probed calls are open in the stream, this one included.
    pub depth: u32,
    pub values: &'a [Value],
    /// The indexes of the values that differ from the stream's last visit.
    pub changed: &'a [u16],
    /// One for each value, or none at all.
    pub origins: &'a [Origin],
}

/// How many events ago the stream last wrote a value that it reads; 0 if that is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub value: u32,
    /// For a string, the same of its characters.
    pub characters: u32,
}

impl Origin {
    /// The later of the two.
    pub fn latest(self) -> Option<u32> {
        [self.value, self.characters].into_iter().filter(|&it| it > 0).min()
    }
}

impl RunEnd {
    /// Whether the calls that are still open were left by the program's own will.
    pub fn is_natural(&self) -> bool {
        matches!(self.end, End::Exited(_)) && self.crash.is_none() && !self.truncated
    }
}
