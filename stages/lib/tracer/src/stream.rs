//! Builds one thread's events from the values that its probes record.

use std::borrow::Cow;
use std::hash::Hasher;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHasher;
use whybroke_schemas::plan::Plan;
use whybroke_schemas::trace::{Encoder, Sample, TraceWriter};
use whybroke_secrets::Secrets;

use crate::pointers::PointerNames;
use crate::stack::{FrameStack, OpenCall};
use crate::summary::{Action, Opening, ProbeSummary, ValueFormat};

/// No program or library is linked below this address.
const LOWEST_ADDRESS: i64 = 1 << 22;

/// What a back end found at a probe.
#[derive(Clone, Copy)]
pub(crate) enum ProbeValue<'a> {
    Absent,
    Unreadable,
    OptimizedOut,
    Word(u64),
    /// The pointer, and the characters.
    Text(u64, &'a [u8]),
}

/// Where the events of all streams go.
pub(crate) struct Sink<'a> {
    pub plan: &'a Plan,
    pub writer: &'a mut TraceWriter,
    pub events: u64,
    pub max_events: u64,
    /// Is given the events' points, in their order.
    pub path: FxHasher,
}

impl<'a> Sink<'a> {
    pub(crate) fn new(plan: &'a Plan, writer: &'a mut TraceWriter, max_events: u64) -> Sink<'a> {
        Sink { plan, writer, events: 0, max_events, path: FxHasher::default() }
    }
}

pub(crate) struct StreamWriter {
    pub number: u32,
    pub stack: FrameStack,
    pub pointers: PointerNames,
    encoder: Encoder,
    pub events: u32,
    /// The point of the latest event.
    point: u32,
    /// Whether that event is being written to the trace.
    pub is_kept: bool,
    secrets: Arc<Secrets>,
    /// The number of the latest event that has held a secret.
    secret_event: Option<u32>,
}

impl StreamWriter {
    pub(crate) fn begin(sink: &mut Sink, name: &str) -> Result<StreamWriter> {
        let (number, encoder) = sink.writer.new_stream(name)?;
        let (stack, pointers) = (FrameStack::default(), PointerNames::default());
        Ok(StreamWriter {
            number,
            stack,
            pointers,
            encoder,
            events: 0,
            point: u32::MAX,
            is_kept: false,
            secrets: whybroke_secrets::current(),
            secret_event: None,
        })
    }

    #[inline(always)]
    pub(crate) fn take(
        &mut self,
        sink: &mut Sink,
        summary: ProbeSummary,
        seen: ProbeValue,
    ) -> Result<()> {
        match summary.action {
            Action::Open { width, inlined, kind } => {
                let frame = if let ProbeValue::Word(frame) = seen { frame } else { 0 };
                let depth = self.depth(sink.plan, summary.point, frame, inlined, kind);
                self.open(sink, summary.point, depth, width)
            }
            Action::Fill { left, width, form } => {
                let left = usize::from(left);
                if self.point != summary.point || self.encoder.lacks() != left {
                    if self.point == summary.point && !self.is_kept {
                        return Ok(());
                    }
                    self.rejoin(sink, summary.point, left, width)?;
                    if !self.is_kept {
                        return Ok(());
                    }
                }
                self.value(sink.plan, form, seen);
                Ok(())
            }
        }
    }

    /// Starts a window with an event for each open call, outermost first.
    pub(crate) fn open_calls(&mut self, sink: &mut Sink, calls: &[OpenCall]) -> Result<()> {
        self.stack = FrameStack::in_window();
        calls.iter().try_for_each(|&OpenCall { point, frame }| {
            let own = &sink.plan.points.points[point as usize];
            let depth = self.depth(sink.plan, point, frame, own.inlined, Opening::Call);
            self.open(sink, point, depth, own.variables.len() as u16)
        })
    }

    pub(crate) fn end(mut self, sink: &mut Sink) -> Result<()> {
        self.pad(0);
        sink.writer.end_stream(self.number, self.encoder)
    }

    /// Begins an event. If `depth` is `None`, the event and its values are dropped.
    #[inline(always)]
    fn open(&mut self, sink: &mut Sink, point: u32, depth: Option<u32>, width: u16) -> Result<()> {
        if self.encoder.lacks() > 0 {
            self.pad(0);
        }
        (self.point, self.is_kept) = (point, false);
        if let Some(depth) = depth.filter(|_| sink.events < sink.max_events) {
            (sink.events, self.events) = (sink.events + 1, self.events.wrapping_add(1));
            sink.path.write_u32(point + 1);
            if self.events.is_multiple_of(1024) {
                sink.writer.take_block(self.number, &mut self.encoder)?;
            }
            self.encoder.open(point, depth, width.into());
            self.is_kept = true;
        }
        Ok(())
    }

    /// Handles a value that arrives without the start of its event. That happens when a signal
    /// handler interrupts a line, or a `switch` jumps into the middle of one.
    #[cold]
    fn rejoin(&mut self, sink: &mut Sink, point: u32, left: usize, width: u16) -> Result<()> {
        if self.point != point || self.encoder.lacks() < left {
            let function = |point: u32| sink.plan.points.points[point as usize].function;
            let own = self.stack.calls.iter().rfind(|call| function(call.point) == function(point));
            let depth = own.or(self.stack.calls.last()).map_or(1, |call| call.depth);
            self.open(sink, point, Some(depth), width)?;
        }
        self.pad(left);
        Ok(())
    }

    /// Fills the open event with absent values, until it lacks only `left` more.
    #[cold]
    fn pad(&mut self, left: usize) {
        while self.encoder.lacks() > left {
            self.encoder.value(Sample::Absent);
        }
    }

    /// Updates the stack, and returns the event's call depth. Returns `None` if control only passed
    /// the probe without the event happening: on the way round a loop, or by a jump to just after a
    /// call.
    #[inline(always)]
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
        let call = match kind {
            _ if is_known => stack.top(frame)?,
            Opening::Entry | Opening::LoopingEntry => stack.enter(frame),
            _ => stack.come_back(frame, self.events == 0),
        };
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

    #[inline(always)]
    fn value(&mut self, plan: &Plan, form: ValueFormat, seen: ProbeValue) {
        let StreamWriter { encoder, pointers, .. } = self;
        let word = match seen {
            ProbeValue::Word(word) => word,
            ProbeValue::Text(_, text) => return self.text(text),
            ProbeValue::Absent => return encoder.value(Sample::Absent),
            ProbeValue::Unreadable => return encoder.value(Sample::Unreadable),
            ProbeValue::OptimizedOut => return encoder.value(Sample::OptimizedOut),
        };
        // Two plain branches predict better than the jump table of a match.
        if let ValueFormat::Integer { unused, signed } = form {
            // A character that is read beside a secret is likely one of its own.
            if unused == 56 && self.secret_event == Some(self.events) {
                return encoder.value(Sample::Unreadable);
            }
            let mask = if signed { -1 } else { (u64::MAX >> unused) as i64 };
            encoder.value(Sample::Signed((word as i64) << unused >> unused & mask));
        } else if form == ValueFormat::Pointer {
            encoder.pointer(word, || pointers.name(plan, word));
        } else {
            self.rare_value(plan, form, word);
        }
    }

    #[inline(never)]
    fn text(&mut self, text: &[u8]) {
        let masked = self.secrets.mask_value(text);
        if matches!(masked, Cow::Owned(_)) {
            self.secret_event = Some(self.events);
        }
        self.encoder.value(Sample::Text(&masked));
    }

    #[inline(never)]
    fn rare_value(&mut self, plan: &Plan, form: ValueFormat, word: u64) {
        let StreamWriter { encoder, pointers, .. } = self;
        match form {
            ValueFormat::Unsigned64 => encoder.value(Sample::Unsigned(word)),
            ValueFormat::Single => {
                encoder.value(Sample::Float(f64::from(f32::from_bits(word as u32)).to_bits()))
            }
            ValueFormat::Double => encoder.value(Sample::Float(word)),
            ValueFormat::Word if (-LOWEST_ADDRESS..LOWEST_ADDRESS).contains(&(word as i64)) => {
                encoder.value(Sample::Signed(word as i64));
            }
            ValueFormat::Word => encoder.pointer(word, || pointers.name(plan, word)),
            // A string is recorded as a plain word only when its pointer is null.
            _ => encoder.value(Sample::Null),
        }
    }
}
