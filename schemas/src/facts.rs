//! What a step of a chain has observed. A report makes the sentences.

use serde::{Deserialize, Serialize};

use crate::Bytes;
use crate::anomalies::Anomaly;
use crate::changes::Sides;
use crate::complaints::Complaint;
use crate::evidence::Sighting;
use crate::findings::{Moment, Place};
use crate::outcomes::End;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Fact {
    /// Any finding of format version 1, or an anomaly of version 2.
    Worded { seen: String, expected: Option<String> },
    /// `operands` are the values that the statement works from.
    Observed { deed: Deed, operands: Vec<Operand>, doer: Doer },
    /// With no witness, its model comes from the regressed tests' own runs on the good version.
    Anomalous { anomaly: Box<Anomaly>, is_witnessed: bool },
}

impl Default for Fact {
    fn default() -> Fact {
        Fact::Worded { seen: String::new(), expected: None }
    }
}

/// Which run does it. The passing run is on the good side, whichever version it is of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Doer {
    /// Both, with some difference.
    Both,
    /// Only in format 2: both in the same way, and only the failing run, or only the passing run, later uses it.
    Alike { is_used: bool },
    /// The failing run, in code that has changed or that the other does not come to.
    Failing { is_changed: bool },
    /// The passing run, with the function in which it does so.
    Passing { is_changed: bool, function: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Deed {
    Read(Operand),
    Write(Operand),
    /// The function is given this parameter.
    Receive {
        function: String,
        parameter: Operand,
    },
    Return {
        function: String,
        result: Operand,
    },
    /// A `switch` has no clause, and neither has a test within a macro.
    Branch {
        clause: Option<(String, bool)>,
        ways: Sides<Option<Way>>,
    },
    Call(String),
    /// A line that touches no value, such as a `goto`.
    Pass(Option<Way>),
    /// A `longjmp` or a throw, by this function.
    Jump {
        callee: String,
        lands: Place,
    },
    /// The lines of output that hold the first wrong byte. `is_started` says that a program which
    /// the call has started writes them, and `is_part` that other calls write the rest of the line.
    Output {
        callee: Option<String>,
        is_started: bool,
        is_part: bool,
        descriptor: i32,
        lines: Sides<Option<Bytes>>,
    },
    /// The strings of a command that hold its first difference.
    Start {
        callee: Option<String>,
        strings: Sides<Option<Bytes>>,
    },
    End {
        callee: Option<String>,
        ends: Sides<Option<End>>,
        is_crash: bool,
    },
    /// The test of the loop in which the run was stopped, and its operands that were the same in
    /// so many last rounds.
    Spin {
        clause: Option<(String, bool)>,
        rounds: u32,
        still: Vec<String>,
    },
    /// By a library function, or else by the step's own. Threads count from 0 in their process.
    Use {
        usage: Usage,
        callee: Option<String>,
        thread: u32,
    },
    Complain(Complaint),
    /// The call, or else the test, that the failing run makes more often. If a trace is cut,
    /// `counts` go as far as the two runs can be compared.
    Repeat {
        callee: Option<String>,
        clause: Option<String>,
        counts: Sides<u64>,
        is_partial: bool,
    },
    /// A changed line makes a value that has no name.
    Compute,
    /// What a library call leaves in memory that it was given, as a later read finds it.
    Fill {
        callee: String,
        written: Operand,
    },
}

impl Deed {
    /// The value that it is about.
    pub fn subject(&self) -> Option<&Operand> {
        match self {
            Deed::Read(subject)
            | Deed::Write(subject)
            | Deed::Fill { written: subject, .. }
            | Deed::Receive { parameter: subject, .. }
            | Deed::Return { result: subject, .. } => Some(subject),
            _ => None,
        }
    }

    /// The function that is called, if the deed is a call or a part of one.
    pub fn callee(&self) -> Option<&str> {
        match self {
            Deed::Call(callee)
            | Deed::Jump { callee, .. }
            | Deed::Fill { callee, .. }
            | Deed::Use { callee: Some(callee), .. }
            | Deed::Receive { function: callee, .. }
            | Deed::Return { function: callee, .. } => Some(callee),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Resource {
    /// Of the heap, with its size.
    Block(u64),
    Descriptor,
    Lock,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Usage {
    Acquires(Resource),
    Releases(Resource),
    /// Acquires it for good, where the passing run does not come.
    Leaks(Resource),
    /// Touches `size` bytes at an offset from the start of a block of `block` bytes.
    Overruns {
        is_write: bool,
        offset: i64,
        size: u64,
        block: u64,
    },
    UsesFreed {
        is_write: bool,
    },
    FreesAgain,
    /// Is refused a descriptor, because the process has too many.
    Exhausts,
    /// For a lock whose holder, a thread, has ended or waits too.
    Waits {
        holder: u32,
    },
    /// Joins a thread, or gives or awaits a signal.
    Synchronises,
    /// Touches memory that another thread does too. `variable` is one of its event's.
    Shares {
        is_write: bool,
        variable: Option<u16>,
        clash: Option<Clash>,
    },
}

/// What is wrong with an access, given that of the `other` thread.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Clash {
    /// No synchronisation orders the two, and one is a write.
    Unordered { other: u32 },
    /// The other has written it since this thread has read it, and has released its lock.
    Stale { other: u32 },
}

/// What a run does after a branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Way {
    Calls(String),
    Sets(String),
    Returns,
    Throws,
    EndsLoop,
    Loops,
    /// In the lines of the bad version.
    Skips(u32, u32),
    GoesTo(u32),
}

/// A run has no value where it has no such moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operand {
    pub name: String,
    pub values: Sides<Option<Datum>>,
    pub sightings: Box<Sides<Option<Sighting>>>,
}

/// Two operands tell the same, at whichever moments they were seen.
impl PartialEq for Operand {
    fn eq(&self, other: &Operand) -> bool {
        (&self.name, &self.values) == (&other.name, &other.values)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Datum {
    /// As the source would write it.
    Literal(String),
    Text(Bytes),
    Null,
    /// A pointer that leads into no known variable or block.
    Pointer,
    /// Memory that nothing has written since it was allocated.
    Unwritten,
    Into(Box<Pointee>),
}

impl Datum {
    /// Whether it is a pointer that is neither null, a string, nor the address of a global.
    pub fn is_address(&self) -> bool {
        matches!(self, Datum::Pointer | Datum::Into(_))
    }
}

/// Where a pointer leads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pointee {
    pub home: Home,
    /// In bytes.
    pub offset: u64,
    /// Only a pointer to bytes has them, where it is written.
    pub bytes: Option<Bytes>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Home {
    Variable(String),
    /// With the call that has allocated it, and that call's place in the bad version.
    Block {
        allocation: Moment,
        place: Place,
    },
    /// Memory without a name, such as a string literal.
    Unknown,
}

/// Two runs number their allocations differently as soon as one has made another.
impl PartialEq for Home {
    fn eq(&self, other: &Home) -> bool {
        match (self, other) {
            (Home::Variable(own), Home::Variable(other)) => own == other,
            (Home::Block { place: own, .. }, Home::Block { place: other, .. }) => own == other,
            (Home::Unknown, Home::Unknown) => true,
            _ => false,
        }
    }
}

/// How a step follows from an earlier one. A link through several dependences is named after the
/// last of their kinds in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Link {
    Data,
    Address,
    Control,
    Omitted,
    Library,
    Thread,
    Process,
    /// Nothing between the steps was recorded, but a rerun with the earlier one undone passes.
    Rerun,
}
