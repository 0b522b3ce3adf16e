//! Findings of format version 2, which did not say at which moments their facts hold.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Bytes;
use crate::anomalies::Objection;
use crate::changes::Sides;
use crate::complaints::Complaint;
use crate::evidence::{Evidence, Omission};
use crate::facts::{self, Doer, Usage, Way};
use crate::findings::{
    self, Basis, Course, FindingKind, Force, Moment, Place, Proof, Range, Reading,
};
use crate::outcomes::End;
use crate::v1::converted;

#[derive(Serialize, Deserialize)]
pub(crate) struct Findings {
    chains: Vec<Chain>,
    warnings: Vec<String>,
}

impl From<Findings> for findings::Findings {
    fn from(Findings { chains, warnings }: Findings) -> Self {
        Self { chains: converted(chains), warnings }
    }
}

#[derive(Serialize, Deserialize)]
struct Chain {
    test: String,
    basis: Basis,
    reduced: bool,
    steps: Vec<Finding>,
    omitted: u64,
    folded: Vec<(u32, Finding)>,
    differences: Vec<Finding>,
    anomalies: Vec<Finding>,
    filtered: u64,
    events: u64,
    flaw: Option<Flaw>,
    complaint: Option<Complaint>,
}

impl From<Chain> for findings::Chain {
    fn from(old: Chain) -> Self {
        let Chain { test, basis, reduced, omitted, filtered, events, complaint, .. } = old;
        let [steps, differences, anomalies] =
            [old.steps, old.differences, old.anomalies].map(converted);
        Self {
            test,
            basis,
            reduced,
            steps,
            omitted,
            folded: old.folded.into_iter().map(|(next, step)| (next, step.into())).collect(),
            differences,
            anomalies,
            filtered,
            events,
            flaw: old.flaw.map(|flaw| match flaw {
                Flaw::Unrooted => findings::Flaw::Unrooted,
                Flaw::Unanchored => findings::Flaw::Unanchored,
                Flaw::UnsoundTwin => findings::Flaw::UnsoundTwin,
            }),
            complaint,
            ..Self::default()
        }
    }
}

#[derive(Serialize, Deserialize)]
enum Flaw {
    Unrooted,
    Unanchored,
    UnsoundTwin,
}

#[derive(Serialize, Deserialize)]
struct Finding {
    kind: FindingKind,
    place: Place,
    column: Option<u32>,
    fact: Fact,
    context: Option<Operand>,
    follows: Option<(u32, Link)>,
    is_key: bool,
    unusual: Option<String>,
    count: u64,
    moment: Moment,
    callers: Vec<Place>,
    remedies: Vec<Vec<Force>>,
    proof: Option<Proof>,
    extends: bool,
    values: Vec<Reading>,
    origins: BTreeMap<String, Place>,
    onward: Sides<Option<u32>>,
    range: Option<Range>,
    course: Course,
}

impl From<Finding> for findings::Finding {
    fn from(old: Finding) -> Self {
        let link = |link| match link {
            Link::Data => facts::Link::Data,
            Link::Address => facts::Link::Address,
            Link::Control => facts::Link::Control,
            Link::Omitted => facts::Link::Omitted,
            Link::Library => facts::Link::Library,
            Link::Thread => facts::Link::Thread,
            Link::Process => facts::Link::Process,
        };
        // That version said of each event of one run alone that the other run lacks it.
        let omission =
            Omission::Absent { from: Moment::default(), until: None, points: Vec::new() };
        Self {
            kind: old.kind,
            role: findings::StepRole::default(),
            place: old.place,
            column: old.column,
            fact: match old.fact {
                Fact::Worded { seen, expected } => facts::Fact::Worded { seen, expected },
                Fact::Observed { deed, operands, doer } => {
                    facts::Fact::Observed { deed: deed.into(), operands: converted(operands), doer }
                }
            },
            context: old.context.map(Into::into),
            follows: old.follows.map(|(step, kind)| (step, link(kind))),
            is_key: old.is_key,
            unusual: old.unusual.map(Objection::Worded),
            unusualness: 0.0,
            count: old.count,
            moment: old.moment,
            callers: old.callers,
            remedies: old.remedies,
            proof: old.proof,
            extends: old.extends,
            values: old.values,
            origins: old.origins,
            onward: old.onward,
            range: old.range,
            course: old.course,
            evidence: Evidence { omission: Some(omission), ..Evidence::default() },
        }
    }
}

#[derive(Serialize, Deserialize)]
enum Fact {
    Worded { seen: String, expected: Option<String> },
    Observed { deed: Deed, operands: Vec<Operand>, doer: Doer },
}

#[derive(Serialize, Deserialize)]
enum Deed {
    Read(Operand),
    Write(Operand),
    Receive {
        function: String,
        parameter: Operand,
    },
    Return {
        function: String,
        result: Operand,
    },
    Branch {
        clause: Option<(String, bool)>,
        ways: Sides<Option<Way>>,
    },
    Call(String),
    Pass(Option<Way>),
    Jump {
        callee: String,
        lands: Place,
    },
    Output {
        callee: Option<String>,
        is_started: bool,
        is_part: bool,
        descriptor: i32,
        lines: Sides<Option<Bytes>>,
    },
    Start {
        callee: Option<String>,
        strings: Sides<Option<Bytes>>,
    },
    End {
        callee: Option<String>,
        ends: Sides<Option<End>>,
        is_crash: bool,
    },
    Spin {
        clause: Option<(String, bool)>,
        rounds: u32,
        still: Vec<String>,
    },
    Use {
        usage: Usage,
        callee: Option<String>,
        thread: u32,
    },
    Complain(Complaint),
    Repeat {
        callee: Option<String>,
        clause: Option<String>,
        counts: Sides<u64>,
        is_partial: bool,
    },
    Compute,
}

impl From<Deed> for facts::Deed {
    fn from(deed: Deed) -> Self {
        match deed {
            Deed::Read(operand) => Self::Read(operand.into()),
            Deed::Write(operand) => Self::Write(operand.into()),
            Deed::Receive { function, parameter } => {
                Self::Receive { function, parameter: parameter.into() }
            }
            Deed::Return { function, result } => Self::Return { function, result: result.into() },
            Deed::Branch { clause, ways } => Self::Branch { clause, ways },
            Deed::Call(callee) => Self::Call(callee),
            Deed::Pass(way) => Self::Pass(way),
            Deed::Jump { callee, lands } => Self::Jump { callee, lands },
            Deed::Output { callee, is_started, is_part, descriptor, lines } => {
                Self::Output { callee, is_started, is_part, descriptor, lines }
            }
            Deed::Start { callee, strings } => Self::Start { callee, strings },
            Deed::End { callee, ends, is_crash } => Self::End { callee, ends, is_crash },
            Deed::Spin { clause, rounds, still } => Self::Spin { clause, rounds, still },
            Deed::Use { usage, callee, thread } => Self::Use { usage, callee, thread },
            Deed::Complain(complaint) => Self::Complain(complaint),
            Deed::Repeat { callee, clause, counts, is_partial } => {
                Self::Repeat { callee, clause, counts, is_partial }
            }
            Deed::Compute => Self::Compute,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Operand {
    name: String,
    values: Sides<Option<Datum>>,
}

impl From<Operand> for facts::Operand {
    fn from(Operand { name, values }: Operand) -> Self {
        let datum = |datum| match datum {
            Datum::Literal(text) => facts::Datum::Literal(text),
            Datum::Text(text) => facts::Datum::Text(text),
            Datum::Null => facts::Datum::Null,
            Datum::Pointer => facts::Datum::Pointer,
            Datum::Unwritten => facts::Datum::Unwritten,
        };
        let values = Sides { good: values.good.map(datum), bad: values.bad.map(datum) };
        Self { name, values, sightings: Box::default() }
    }
}

#[derive(Serialize, Deserialize)]
enum Datum {
    Literal(String),
    Text(Bytes),
    Null,
    Pointer,
    Unwritten,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Link {
    Data,
    Address,
    Control,
    Omitted,
    Library,
    Thread,
    Process,
}
