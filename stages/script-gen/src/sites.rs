//! Cuts one function into events: its entry, the stretches of its lines, its calls and its exits.

use std::sync::Arc;

use iced_x86::{FlowControl, Instruction};
use whybroke_schemas::points::{PointKind, Role};

use crate::code::{self, Jumps};
use crate::context::FunctionContext;
use crate::debug::functions::covers;
use crate::lines::{CallTarget, SymbolicState};
use crate::state;
use crate::value_probe::ValueProbe;

/// The most values in one stretch of a line.
const STRETCH_LIMIT: usize = 64;

/// A body of the function, and a file and line in it.
type SourcePosition<'s> = (usize, &'s Arc<str>, u32);

pub(crate) struct ProbeSite<'s> {
    pub address: u64,
    pub place: SourcePosition<'s>,
    pub kind: PointKind,
    /// Whether this is an entry that a loop at the top of the function jumps back to.
    pub loop_head: bool,
    /// The values to record, each with the address of its instruction.
    pub value_probes: Vec<(u64, ValueProbe)>,
}

/// Finds a function's probe sites. Every line is probed, changed or not, so that a trace depends
/// only on the set of functions. Without `values`, only the starts of lines are probed.
pub(crate) fn sites<'s>(context: &'s FunctionContext<'s>, values: bool) -> Vec<ProbeSite<'s>> {
    let FunctionContext { binary, function, .. } = *context;
    let code = &context.code[..];
    let checks = whybroke_dependences::sanitizer_checks(code, |it| code::callee(binary, it));
    let own = code.iter().zip(&checks).filter(|it| !it.1).map(|it| *it.0);
    let jumps = Jumps::new(&Vec::from_iter(own));
    let start = body_start(context, code);
    let mut cutter = SiteCollector { sites: Vec::new(), stretch: None };
    let mut tracker = SymbolicState::new(context);
    // Clang's prologue loads `this` once for the whole function, so the prologue must be executed
    // too.
    code[..start].iter().filter(|_| values).for_each(|it| drop(tracker.step(it)));
    let mut previous: Option<SourcePosition> = None;
    for (index, instruction) in code.iter().enumerate().skip(start) {
        let (address, sources) = (instruction.ip(), jumps.to(instruction.ip()));
        let place = function.place(address);
        let before = index.checked_sub(1).map(|it| &code[it]).filter(|it| it.next_ip() == address);
        let is_pad = context.frames.landing_pads.binary_search(&address).is_ok();
        let before = before.filter(|it| code::falls_through(it) && !is_pad);
        // What follows a sanitizer's branch only runs for its report, and gets no events.
        if checks[index] && checks[..index].ends_with(&[true]) {
            continue;
        }
        // A line starts wherever control can come to it from another.
        let starts_line = previous.replace(place) != Some(place)
            || sources.iter().any(|&from| function.place(from) != place)
            || (before.is_none() && sources.is_empty());
        if !values {
            starts_line.then(|| cutter.add(address, place, PointKind::Line, Vec::new()));
            continue;
        }

        for (number, body) in function.bodies.iter().enumerate() {
            if if number == 0 { index == start } else { body.entry == address } {
                // The line of an inlined call may have no instruction of its own.
                if let Some((outer, file, line)) = &body.call {
                    cutter.add(address, (*outer, file, *line), PointKind::Line, Vec::new());
                }
                let place = (number, &body.file, body.line);
                let site = cutter.add(
                    address,
                    place,
                    PointKind::Entry,
                    state::entry(context, number, address),
                );
                site.loop_head = number == 0 && sources.iter().any(|&from| from >= address);
            }
        }
        tracker.arrive(address, before, &jumps);
        if starts_line {
            cutter.add(address, place, PointKind::Line, state::line(context, address));
            cutter.stretch = Some(tracker.epoch);
        } else if !sources.is_empty() {
            cutter.stretch = None;
        }
        if checks[index] {
            if instruction.is_call_near() {
                tracker.call(instruction, &code[index + 1..]);
            }
        } else if code::is_call(binary, instruction, |target| covers(&function.ranges, target)) {
            let call = tracker.call(instruction, &code[index + 1..]);
            match call.callee {
                Some(CallTarget::Named(name)) => {
                    cutter.add(address, place, PointKind::Call(name), Vec::new())
                }
                Some(CallTarget::Pointer(it)) => {
                    cutter.add(address, place, PointKind::IndirectCall, vec![it])
                }
                None => cutter.add(address, place, PointKind::IndirectCall, Vec::new()),
            };
            // Only the unwinder comes to a landing pad, so the call before one never returns.
            let returns = code::falls_through(instruction)
                && covers(&function.ranges, instruction.next_ip())
                && context.frames.landing_pads.binary_search(&instruction.next_ip()).is_err();
            if returns && !call.returned.is_empty() {
                cutter.add(instruction.next_ip(), place, PointKind::Returned, call.returned);
            }
        } else if code::starts_epilogue(code, index, &jumps) {
            let outer = &function.bodies[0];
            let place = if place.0 == 0 { place } else { (0, &outer.file, outer.line) };
            cutter.add(address, place, PointKind::Exit, state::exit(context, address));
        } else {
            let epoch = tracker.epoch;
            for value_probe in tracker.step(instruction) {
                let at = if value_probe.is_after { instruction.next_ip() } else { address };
                // Other ways into the next instruction have not loaded the value.
                if at == address || jumps.to(at).is_empty() {
                    cutter.extend(at, place, value_probe, epoch);
                }
            }
            if instruction.flow_control() != FlowControl::Next {
                cutter.stretch = None;
            }
        }
    }
    cutter.sites
}

struct SiteCollector<'s> {
    sites: Vec<ProbeSite<'s>>,
    /// The epoch in which the last site began, or `None` if it can take no more values.
    stretch: Option<u32>,
}

impl<'s> SiteCollector<'s> {
    fn add(
        &mut self,
        address: u64,
        place: SourcePosition<'s>,
        kind: PointKind,
        value_probes: Vec<ValueProbe>,
    ) -> &mut ProbeSite<'s> {
        let value_probes =
            value_probes.into_iter().map(|value_probe| (address, value_probe)).collect();
        self.stretch = None;
        self.sites.push(ProbeSite { address, place, kind, loop_head: false, value_probes });
        self.sites.last_mut().expect("one was just added")
    }

    /// Adds a value to the current stretch of a line. Within a stretch, each name is recorded at
    /// most once as read and once as written.
    fn extend(
        &mut self,
        address: u64,
        place: SourcePosition<'s>,
        value_probe: ValueProbe,
        epoch: u32,
    ) {
        if let (Some(began), Some(site)) = (self.stretch, self.sites.last_mut()) {
            let is_same = |(_, other): &(u64, ValueProbe)| {
                other.name == value_probe.name
                    && (other.role == Role::Write) == (value_probe.role == Role::Write)
                    && (other.role == Role::Test) == (value_probe.role == Role::Test)
            };
            match site.value_probes.iter().find(|it| is_same(it)) {
                Some((_, known))
                    if value_probe.role == Role::Read
                        && began == epoch
                        && known.scalar == value_probe.scalar =>
                {
                    return;
                }
                None if site.value_probes.len() < STRETCH_LIMIT => {
                    return site.value_probes.push((address, value_probe));
                }
                _ => {}
            }
        }
        self.add(address, place, PointKind::Rest, vec![value_probe]);
        self.stretch = Some(epoch);
    }
}

/// The index of the instruction past the prologue, where the arguments are in their places. Clang
/// marks it; for gcc it is the line table's second row. An optimiser may have put an early return
/// ahead of it.
fn body_start(context: &FunctionContext, code: &[Instruction]) -> usize {
    let range = &context.function.ranges[0];
    let mut rows = context.function.rows.iter().filter(|row| range.contains(&row.address));
    let body = rows.clone().find(|row| row.ends_prologue).or(rows.nth(1)).map(|row| row.address);
    let Some(index) = code.iter().position(|it| Some(it.ip()) == body) else { return 0 };
    let leaves = |it: &Instruction| {
        it.flow_control() == FlowControl::Return
            || code::jump_target(it)
                .is_some_and(|it| !(range.start..=code[index].ip()).contains(&it))
    };
    if code[..index].iter().any(leaves) { 0 } else { index }
}
