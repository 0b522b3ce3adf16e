//! A compact summary of each probe, with all that is needed to process its hits. It is small so
//! that the hot loop stays in the cache.

use whybroke_schemas::plan::{Layout, Module, Plan, Probe, Purpose};
use whybroke_schemas::points::{PointKind, Role};

#[derive(Clone, Copy)]
pub(crate) struct Guide {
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
        form: Form,
        touch: Touch,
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
pub(crate) enum Form {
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
}

/// How many bytes the program reads or writes.
#[derive(Clone, Copy)]
pub(crate) enum Touch {
    Read(u8),
    Write(u8),
    None,
}

impl Guide {
    pub(crate) fn new(plan: &Plan, module: &Module, probe: &Probe) -> Guide {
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
            return Guide { point: probe.point, action };
        };
        let form = match capture.layout {
            Layout::Integer { bits: 64, signed: false } => Form::Unsigned64,
            Layout::Integer { bits, signed } => Form::Integer { unused: 64 - bits, signed },
            Layout::Float { bytes: 4 } => Form::Single,
            Layout::Float { .. } => Form::Double,
            Layout::Pointer => Form::Pointer,
            Layout::Word => Form::Word,
            Layout::Text { .. } => Form::Text,
            Layout::CountedText(_) => Form::CountedText,
        };
        let touch = match (&capture.memory, point.variables[variable].role) {
            (None, _) => Touch::None,
            (Some((_, size)), Role::Read) => Touch::Read(*size),
            (Some((_, size)), _) => Touch::Write(*size),
        };
        let action = Action::Fill { left: width - variable as u16, width, form, touch };
        Guide { point: probe.point, action }
    }
}
