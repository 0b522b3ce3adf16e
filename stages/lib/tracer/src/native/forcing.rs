//! Replaces values of the running program at breakpoints, to test whether they cause the failure.

use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;

use anyhow::Result;
use nix::libc::user_regs_struct;
use whybroke_schemas::expr::{Expr, Operator, register};
use whybroke_schemas::findings::{Change, Force, Moment};
use whybroke_schemas::plan::{Capture, Layout, Plan, Probe};
use whybroke_schemas::points::{Role, Value};

use super::jumps::meter::GATE_LIMIT;
use super::snapshot::{Snapshot, general_registers, holds};
use super::tracee::Tracee;
use crate::edits::Edit;
use crate::pointers::Base;

/// The carry, parity, zero, sign and overflow flags.
const FLAGS: [u32; 5] = [0, 2, ZERO_FLAG, 7, 11];
const ZERO_FLAG: u32 = 6;
/// So many stops take about as long as it does to set gates.
const NEAR_HITS: u64 = 1000;

#[derive(Clone, Default)]
pub(crate) struct Forcer {
    /// The values that are still to be forced, each with how often its point has been reached.
    pending: Vec<(Force, u64)>,
    /// With the captures of its variable and of its operand.
    edit: Option<(Edit, Capture, Option<Capture>)>,
    /// Whether it stops at the same moments, and changes nothing.
    is_control: bool,
    pub applied: usize,
}

/// Bits to write into the program's memory.
pub(super) struct Poke {
    address: u64,
    shift: u32,
    bits: u32,
    word: u64,
}

/// A thread that is stopped at a probe.
pub(super) struct ProbeStop<'h> {
    pub tracee: Tracee,
    pub stream: &'h str,
    pub bases: &'h [Base],
    pub registers: &'h mut user_regs_struct,
    pub snapshot: &'h mut Snapshot,
    /// The writes to make once the probed instruction has run.
    pub pokes: &'h mut Vec<Poke>,
}

impl Forcer {
    pub(crate) fn new(forces: &[Force]) -> Forcer {
        Forcer { pending: forces.iter().map(|it| (it.clone(), 0)).collect(), ..Forcer::default() }
    }

    pub(crate) fn editing(edit: Edit, capture: Capture, operand: Option<Capture>) -> Forcer {
        Forcer { edit: Some((edit, capture, operand)), ..Forcer::default() }
    }

    /// The same with nothing forced.
    pub(crate) fn control(&self) -> Forcer {
        Forcer { is_control: true, edit: None, ..self.clone() }
    }

    /// The points that need gates, if a moment lies too far in to stop at each visit up to it.
    pub(crate) fn gates(&self) -> Option<Vec<u32>> {
        let moments = || self.pending.iter().map(|(force, _)| &force.moment);
        let points = BTreeSet::from_iter(moments().map(|it| it.point));
        let fits = points.len() <= GATE_LIMIT && !moments().any(Moment::is_every);
        (fits && moments().any(|it| it.hit > NEAR_HITS)).then(|| Vec::from_iter(points))
    }

    /// The next visit of a stream to a point at which something is to be forced.
    pub(super) fn next_hit(&self, stream: &str, point: u32) -> Option<u64> {
        let moments = self.pending.iter().map(|(force, _)| &force.moment);
        moments.filter(|it| it.stream == stream && it.point == point).map(|it| it.hit).min()
    }

    /// The stream has counted its own visits to a point.
    pub(super) fn arrive(&mut self, stream: &str, point: u32, hit: u64) {
        for (Force { moment, .. }, hits) in &mut self.pending {
            if moment.stream == stream && moment.point == point {
                *hits = hit;
            }
        }
    }

    /// The points at which it acts, each with the variable whose probe it needs.
    pub(crate) fn targets(&self) -> Vec<(u32, Option<u16>)> {
        let edited = self
            .edit
            .iter()
            .map(|(it, ..)| it.before.map_or((it.point, Some(it.variable)), |it| (it, None)));
        self.pending
            .iter()
            .map(|(it, _)| (it.moment.point, Some(it.variable)))
            .chain(edited)
            .collect()
    }

    /// Whether there were values to force, and all of them have been forced.
    pub(super) fn is_done(&self) -> bool {
        self.applied > 0 && self.pending.is_empty() && self.edit.is_none()
    }

    pub(super) fn reach(
        &mut self,
        plan: &Plan,
        probe: &Probe,
        capture: &Capture,
        halt: &mut ProbeStop,
    ) -> Result<()> {
        self.applied += usize::from(self.apply_edit(plan, probe, capture, halt)?);
        let stream = halt.stream;
        let is_here = |Force { moment, .. }: &Force| {
            moment.point == probe.point && (moment.is_every() || moment.stream == stream)
        };
        let Some(variable) = probe.purpose.variable() else {
            self.pending.iter_mut().filter(|it| is_here(&it.0)).for_each(|it| it.1 += 1);
            return Ok(());
        };
        let is_due = |(force, hits): &&(Force, u64)| {
            is_here(force)
                && usize::from(force.variable) == variable
                && [0, *hits].contains(&force.moment.hit)
        };
        let role = plan.points.points[probe.point as usize].variables[variable].role;
        for (Force { change, .. }, _) in self.pending.iter().filter(is_due) {
            let own = capture.word.as_ref().and_then(|it| halt.snapshot.word(it));
            let word = match change {
                Change::To(value) => word(plan, halt.bases, value, &capture.layout),
                Change::By(step) => own.map(|it| it.wrapping_add_signed((*step).into())),
                Change::FlipTie if halt.registers.eflags >> ZERO_FLAG & 1 == 0 => None,
                Change::Flip | Change::FlipTie => own.map(|it| u64::from(it == 0)),
            };
            if self.is_control {
                self.applied += 1;
                continue;
            }
            let Some(word) = word else { continue };
            self.applied += usize::from(halt.put(capture, role == Role::Write, word)?);
            if let (Change::By(_), Role::Read, Some(own)) = (change, role, own) {
                halt.put(capture, true, own)?;
            }
        }
        self.pending.retain(|it| it.0.moment.is_every() || !is_due(&it));
        Ok(())
    }

    /// Returns whether it has changed a value.
    fn apply_edit(
        &self,
        plan: &Plan,
        probe: &Probe,
        here: &Capture,
        halt: &mut ProbeStop,
    ) -> Result<bool> {
        let Some((edit, own, operand)) = &self.edit else { return Ok(false) };
        let capture = match (edit.before, probe.purpose.variable()) {
            (Some(point), None) if point == probe.point => own,
            (None, Some(variable))
                if (edit.point, edit.variable.into()) == (probe.point, variable) =>
            {
                here
            }
            _ => return Ok(false),
        };
        let Some(value) = capture.word.as_ref().and_then(|it| halt.snapshot.word(it)) else {
            return Ok(false);
        };
        let old = capture
            .memory
            .clone()
            .and_then(|(address, size)| halt.snapshot.word(&address.load(size)));
        let (own, old) = match operand {
            Some(other) => (other.word.as_ref().and_then(|it| halt.snapshot.word(it)), Some(value)),
            None => (Some(value), old),
        };
        let Some(word) = own.and_then(|it| edit.formula.apply(&capture.layout, it, old)) else {
            return Ok(false);
        };
        let role =
            plan.points.points[edit.point as usize].variables[usize::from(edit.variable)].role;
        let is_applied = halt.put(capture, role == Role::Write, word)?;
        if role == Role::Read && edit.before.is_none() {
            halt.put(capture, true, value)?;
        }
        Ok(is_applied)
    }
}

fn word(plan: &Plan, bases: &[Base], value: &Value, layout: &Layout) -> Option<u64> {
    match (value, layout) {
        (Value::Integer(number), _) => Some(*number as u64),
        (Value::Float(bits), Layout::Float { bytes: 4 }) => {
            Some((f64::from_bits(*bits) as f32).to_bits().into())
        }
        (Value::Float(bits), _) => Some(*bits),
        (Value::Null, _) => Some(0),
        (Value::Symbol(name), _) => bases.iter().find_map(|&(module, base)| {
            Some(base + plan.modules[module].symbols.iter().find(|it| it.1 == **name)?.0)
        }),
        _ => None,
    }
}

impl ProbeStop<'_> {
    /// Forces a value, and returns whether it has a place that can be written. If `is_store`, the
    /// value is written to memory after the instruction has run, so that the instruction does not
    /// overwrite it.
    fn put(&mut self, capture: &Capture, is_store: bool, word: u64) -> Result<bool> {
        let bits = match capture.layout {
            Layout::Integer { bits, .. } => bits.into(),
            Layout::Float { bytes } => 8 * u32::from(bytes),
            _ => 64,
        };
        // A value that is narrower than the memory that holds it must be a bit field.
        let is_bit_field = capture.memory.as_ref().is_none_or(|it| bits < 8 * u32::from(it.1));
        let (source, shift) = match &capture.word {
            Some(Expr::Binary(Operator::ShiftRight, source, count)) if is_bit_field => {
                match **count {
                    Expr::Constant(shift) => (&**source, shift as u32),
                    _ => return Ok(false),
                }
            }
            Some(source) => (source, 0),
            None => return Ok(false),
        };
        let mut poke = |address: &Expr| {
            self.snapshot.word(address).map(|address| Poke { address, shift, bits, word })
        };
        match (source, &capture.memory) {
            (_, Some((address, _))) if is_store => {
                let poke = poke(address);
                self.pokes.extend(poke);
            }
            (Expr::Load(address, _), _) => {
                return Ok(poke(address).is_some_and(|it| it.make(self.tracee)));
            }
            (Expr::Condition(code), _) => {
                let flags = self.registers.eflags;
                let flipped = |which: u32| {
                    (0..5).fold(flags, |flags, it| flags ^ u64::from(which >> it & 1) << FLAGS[it])
                };
                let fitting = (0..32).filter(|&it| holds(*code, flipped(it)) == (word != 0));
                self.registers.eflags =
                    fitting.min_by_key(|it| it.count_ones()).map_or(flags, flipped);
            }
            (Expr::Register(number @ register::XMM0..), _) => {
                self.tracee.set_vector_register(usize::from(number - register::XMM0), word)?;
            }
            (Expr::Register(number), _) => {
                // Code may count on the upper half of an `int` being zero.
                let word = if bits <= 32 { word as u32 as u64 } else { word };
                *general_registers(self.registers)[usize::from(*number) % 16] = word;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl Poke {
    /// Writes the bits, and returns whether the memory was accessible.
    pub(super) fn make(&self, tracee: Tracee) -> bool {
        let mut bytes = [0; 16];
        let size = ((self.shift + self.bits).div_ceil(8) as usize).min(bytes.len());
        let mask = (u128::MAX >> (128 - self.bits)) << self.shift;
        tracee.read(self.address, &mut bytes[..size]) && {
            let new =
                u128::from_le_bytes(bytes) & !mask | u128::from(self.word) << self.shift & mask;
            tracee
                .memory()
                .and_then(|it| it.write_all_at(&new.to_le_bytes()[..size], self.address))
                .is_ok()
        }
    }
}
