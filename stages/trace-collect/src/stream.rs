//! Builds one thread's events from the words that its probes take.

use anyhow::Result;
use whybroke_schemas::Bytes;
use whybroke_schemas::plan::{Layout, Module, Plan, Probe, Purpose};
use whybroke_schemas::points::{PointKind, Role, Value};
use whybroke_schemas::trace::TraceWriter;

use crate::pointers::Pointers;
use crate::shadow::Shadow;
use crate::stack::Stack;

/// No program or library is linked below this address.
const LOWEST_ADDRESS: i64 = 1 << 22;

/// What a back end found at a probe.
#[derive(Clone, Copy)]
pub(crate) enum Seen<'a> {
    Absent,
    Unreadable,
    OptimizedOut,
    Word(u64),
    /// The pointer, and the characters.
    Text(u64, &'a [u8]),
}

/// All that the hot path needs to know of a probe, in a few bytes.
#[derive(Clone, Copy)]
pub(crate) struct Guide {
    point: u32,
    pub action: Action,
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Open { width: u16, inlined: u8, kind: Opening },
    Fill { variable: u16, width: u16, form: Form, touch: Touch },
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
    /// Each holds the number of unused high bits.
    Signed(u8),
    Unsigned(u8),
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
            Layout::Integer { bits, signed: true } => Form::Signed(64 - bits),
            Layout::Integer { bits, signed: false } => Form::Unsigned(64 - bits),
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
        let action = Action::Fill { variable: variable as u16, width, form, touch };
        Guide { point: probe.point, action }
    }
}

/// Where the events of all streams go.
pub(crate) struct Sink<'a> {
    pub plan: &'a Plan,
    pub writer: &'a mut TraceWriter,
    pub events: u64,
    pub max_events: u64,
}

#[derive(Default)]
pub(crate) struct Stream {
    pub name: String,
    /// Given at its first event.
    pub number: Option<u32>,
    pub stack: Stack,
    pub pointers: Pointers,
    /// Present when origins are recorded.
    pub shadow: Option<Shadow>,
    events: u32,
    /// The point and depth of the event that is being filled, and how many values it is to have.
    open: Option<(u32, u32, usize)>,
    /// The point of an event that did not really happen.
    dropped: Option<u32>,
    values: Vec<Value>,
    origins: Vec<u32>,
}

impl Stream {
    /// `address` is where the program touches memory, if the probe has that.
    #[inline]
    pub(crate) fn take(
        &mut self,
        sink: &mut Sink,
        guide: Guide,
        seen: Seen,
        address: u32,
    ) -> Result<()> {
        match guide.action {
            Action::Open { width, inlined, kind } => {
                self.flush(sink)?;
                let frame = if let Seen::Word(frame) = seen { frame } else { 0 };
                let depth = self.depth(sink.plan, guide.point, frame, inlined, kind);
                self.dropped = depth.is_none().then_some(guide.point);
                self.open = depth.map(|depth| (guide.point, depth, width.into()));
            }
            Action::Fill { .. } if self.dropped == Some(guide.point) => {}
            Action::Fill { variable, width, form, touch } => {
                let variable = usize::from(variable);
                if self.open.is_none_or(|it| it.0 != guide.point) || variable < self.values.len() {
                    // A signal handler has cut the line in two, or a switch has entered its middle.
                    self.flush(sink)?;
                    self.open =
                        Some((guide.point, self.depth_again(sink.plan, guide.point), width.into()));
                }
                self.pad(variable);
                let value = self.value(sink.plan, form, seen);
                self.values.push(value);
                if self.shadow.is_some() {
                    let origin = self.origin(touch, seen, address);
                    self.origins.push(origin);
                }
            }
        }
        Ok(())
    }

    /// Writes the open event, whole or not.
    #[inline]
    pub(crate) fn flush(&mut self, sink: &mut Sink) -> Result<()> {
        let Some((point, depth, width)) = self.open.take() else { return Ok(()) };
        self.pad(width);
        if sink.events < sink.max_events {
            let number = match self.number {
                Some(number) => number,
                None => *self.number.insert(sink.writer.new_stream(&self.name)?),
            };
            (sink.events, self.events) = (sink.events + 1, self.events.wrapping_add(1));
            sink.writer.event(number, (point, depth), &mut self.values, &self.origins)?;
        }
        self.values.clear();
        self.origins.clear();
        Ok(())
    }

    #[inline]
    fn pad(&mut self, width: usize) {
        if self.values.len() < width {
            self.values.resize(width, Value::Absent);
            self.origins.resize(if self.shadow.is_some() { width } else { 0 }, 0);
        }
    }

    /// `None` when control has only come by: round a loop, or by a jump to just after a call.
    #[inline]
    fn depth(
        &mut self,
        plan: &Plan,
        point: u32,
        frame: u64,
        inlined: u8,
        kind: Opening,
    ) -> Option<u32> {
        let of = |point: u32| &plan.points.points[point as usize];
        let stack = &mut self.stack;
        let is_known = match kind {
            Opening::Entry => false,
            Opening::LoopingEntry => stack.top(frame).is_some_and(|it| {
                of(it.point).function == of(point).function || of(it.point).inlined > 0
            }),
            _ => stack.top(frame).is_some() || stack.resume(frame),
        };
        let call = if is_known { stack.top(frame)? } else { stack.enter(frame) };
        if is_known
            && (kind == Opening::LoopingEntry || (kind == Opening::Returned && !call.is_calling))
        {
            return None;
        }
        let outer = if is_known { call.depth - u32::from(call.inlined) } else { call.depth + 1 };
        let depth = outer + u32::from(inlined);
        (call.point, call.depth, call.inlined, call.is_calling) =
            (point, depth, inlined, kind == Opening::Call);
        if kind == Opening::Exit {
            stack.calls.pop();
        }
        Some(depth)
    }

    fn depth_again(&self, plan: &Plan, point: u32) -> u32 {
        let function = |point: u32| plan.points.points[point as usize].function;
        let own = self.stack.calls.iter().rfind(|call| function(call.point) == function(point));
        own.or(self.stack.calls.last()).map_or(1, |call| call.depth)
    }

    #[inline]
    fn value(&mut self, plan: &Plan, form: Form, seen: Seen) -> Value {
        let word = match seen {
            Seen::Word(word) => word,
            Seen::Text(_, text) => return Value::Text(Bytes(text.to_vec())),
            Seen::Absent => return Value::Absent,
            Seen::Unreadable => return Value::Unreadable,
            Seen::OptimizedOut => return Value::OptimizedOut,
        };
        match form {
            Form::Signed(unused) => Value::Integer(((word as i64) << unused >> unused).into()),
            Form::Unsigned(unused) => Value::Integer((word << unused >> unused).into()),
            Form::Single => Value::Float(f64::from(f32::from_bits(word as u32)).to_bits()),
            Form::Double => Value::Float(word),
            Form::Word if (-LOWEST_ADDRESS..LOWEST_ADDRESS).contains(&(word as i64)) => {
                Value::Integer((word as i64).into())
            }
            Form::Word | Form::Pointer => self.pointers.name(plan, word),
            Form::Text | Form::CountedText => Value::Null,
        }
    }

    /// How many events ago the value was written. For a string, that counts its characters too.
    fn origin(&mut self, touch: Touch, seen: Seen, address: u32) -> u32 {
        let (Some(shadow), now) = (&mut self.shadow, self.events.wrapping_add(1)) else { return 0 };
        let (word, text) = match seen {
            Seen::Word(word) => (word, None),
            Seen::Text(pointer, text) => (pointer, Some(text)),
            _ => return 0,
        };
        let of_text = text
            .map_or(0, |it| shadow.writer(word as u32, it.len() + 1, *it.first().unwrap_or(&0)));
        let of_word = match touch {
            Touch::Read(size) => shadow.writer(address, size.into(), word as u8),
            Touch::Write(size) => {
                shadow.write(address, size, word, now);
                0
            }
            Touch::None => 0,
        };
        match of_text.max(of_word) {
            0 => 0,
            writer => now.wrapping_sub(writer),
        }
    }
}
