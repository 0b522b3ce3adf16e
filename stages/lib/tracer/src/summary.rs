//! A compact summary of each probe, with all that is needed to process its hits. It is small so
//! that the hot loop stays in the cache.

use whybroke_schemas::expr::Expr;
use whybroke_schemas::plan::{Layout, Module, Plan, Probe, Purpose};
use whybroke_schemas::points::PointKind;

#[derive(Clone, Copy)]
pub(crate) struct ProbeSummary {
    pub point: u32,
    pub action: Action,
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Open {
        width: u16,
        inlined: u8,
        kind: Opening,
    },
    /// The probe supplies one of the event's `width` values. `left` counts this value and those
    /// after it.
    Fill {
        left: u16,
        width: u16,
        form: ValueFormat,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Opening {
    Entry,
    LoopingEntry,
    Call,
    Returned,
    Exit,
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ValueFormat {
    /// An integer that fits an `i64`, with its number of unused high bits.
    Integer {
        unused: u8,
        signed: bool,
    },
    Unsigned64,
    Single,
    Double,
    Pointer,
    Word,
    Text,
    CountedText,
    /// The bytes behind a pointer, which end only where they are no longer written.
    Pointee,
}

impl ProbeSummary {
    pub(crate) fn new(plan: &Plan, module: &Module, probe: &Probe) -> ProbeSummary {
        let (point, capture) = (&plan.points.points[probe.point as usize], module.capture(probe));
        let width = point.variables.len() as u16;
        let Some(variable) = probe.purpose.variable() else {
            let kind = match &point.kind {
                PointKind::Entry if probe.purpose == Purpose::OpenOnce => Opening::LoopingEntry,
                PointKind::Entry if point.inlined == 0 => Opening::Entry,
                PointKind::Returned => Opening::Returned,
                PointKind::Exit => Opening::Exit,
                kind if kind.is_call() => Opening::Call,
                _ => Opening::Other,
            };
            let action = Action::Open { width, inlined: point.inlined, kind };
            return ProbeSummary { point: probe.point, action };
        };
        let form = match capture.layout {
            Layout::Integer { bits: 64, signed: false } => ValueFormat::Unsigned64,
            Layout::Integer { bits, signed } => ValueFormat::Integer { unused: 64 - bits, signed },
            Layout::Float { bytes: 4 } => ValueFormat::Single,
            Layout::Float { .. } => ValueFormat::Double,
            Layout::Pointer => ValueFormat::Pointer,
            Layout::Word => ValueFormat::Word,
            Layout::Text { .. } => ValueFormat::Text,
            Layout::CountedText(Expr::Constant(_)) => ValueFormat::Pointee,
            Layout::CountedText(_) => ValueFormat::CountedText,
        };
        let action = Action::Fill { left: width - variable as u16, width, form };
        ProbeSummary { point: probe.point, action }
    }
}
