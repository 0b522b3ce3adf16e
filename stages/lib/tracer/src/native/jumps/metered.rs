//! Copies one function with hooks in place of its probes, and for windows once more with both.
//!
//! Both copies count the same ticks and visits. A thread moves from one to the other only at a
//! door or at the end of an epoch.

use iced_x86::Instruction;
use whybroke_schemas::plan::Routine;
use whybroke_schemas::points::Points;

use super::doors::NEAR;
use super::hooks::{Hook, Metering, Timing};
use super::outline::{Outline, needs_flags};
use super::translate::{Copy, JUMP, Move, Translation, Translator, entries, is_call};

/// What both copies of a function are made from.
struct Function<'f> {
    routine: &'f Routine,
    code: &'f [Instruction],
    outline: Outline<'f>,
    entries: Vec<u64>,
    /// In order.
    hooks: Vec<(u64, Timing, Hook)>,
    has_ticks: bool,
    has_windows: bool,
}

/// The jumps of one copy that can only be aimed once both exist. Each is given by its end.
#[derive(Default)]
struct Exits {
    /// At the end of an epoch, at the head of each loop and at the entry.
    loops: Vec<usize>,
    entry: Option<usize>,
    /// Within a window, from each door, with its address.
    doors: Vec<(usize, u64)>,
}

impl Function<'_> {
    fn hooks(&self, address: u64, timing: Timing) -> impl Iterator<Item = Hook> {
        let first = self.hooks.partition_point(|it| (it.0, it.1) < (address, timing));
        self.hooks[first..]
            .iter()
            .take_while(move |it| (it.0, it.1) == (address, timing))
            .map(|it| it.2)
    }

    /// A call stays in the original unless the jump of a door would cover it.
    fn keeps(&self, call: &Instruction) -> bool {
        let before = &self.entries[..self.entries.partition_point(|&it| it <= call.ip())];
        let target = call.near_branch_target();
        let is_trick =
            self.routine.ranges.iter().any(|it| (it.start + 1..it.end).contains(&target));
        is_call(call)
            && !is_trick
            && before.last().is_none_or(|door| door + NEAR as u64 <= call.ip())
    }
}

impl Translator<'_> {
    /// `None` if the function cannot be moved.
    pub(super) fn metered(
        &mut self,
        routine: &Routine,
        points: &Points,
        metering: &Metering,
    ) -> Option<Translation> {
        let (module, code) = (self.module, &self.decode(routine)?);
        let hook = |index: usize| {
            let probe = (&module.probes[index], self.first_probe as usize + index);
            metering.hook((points, module), probe, routine.ranges[0].start)
        };
        let mut hooks = Vec::from_iter(
            routine.ranges.iter().flat_map(|it| module.probes_in(it.clone())).filter_map(hook),
        );
        hooks.sort_by_key(|&(address, timing, _)| (address, timing));
        let function = Function {
            routine,
            code,
            outline: Outline::new(code),
            entries: entries(routine, code),
            hooks,
            has_ticks: !matches!(metering, Metering::Gates(_)),
            has_windows: matches!(metering, Metering::Windows),
        };
        let mut all = Translation::default();
        let (hooked, exits) = self.metered_copy(&function, false, &mut all)?;
        (all.doors.len() == function.entries.len()).then_some(())?;
        let (probed, probed_exits) = match function.has_windows {
            true => self.metered_copy(&function, true, &mut Translation::default())?,
            false => Default::default(),
        };
        for &(end, address) in &exits.doors {
            self.code.aim(end, probed.of(address)?.into());
        }
        if let Some(end) = exits.entry {
            self.code.aim(end, self.code.len() as i64);
            self.code.end_epoch(true);
            self.code.relative(JUMP, end as i64);
        }
        for (index, &end) in exits.loops.iter().enumerate() {
            let twin = probed_exits.loops.get(index).copied();
            twin.into_iter().chain([end]).for_each(|it| self.code.aim(it, self.code.len() as i64));
            self.code.end_epoch(false);
            if let Some(twin) = twin {
                let jump = self.code.jump_if_recording();
                self.code.aim(jump, twin as i64);
            }
            self.code.relative(JUMP, end as i64);
        }
        Some(Translation { hooked: hooked.moves, probed: probed.moves, ..all })
    }

    /// Only the copy without probes has doors, and leaves calls to the original.
    fn metered_copy(
        &mut self,
        function: &Function,
        has_probes: bool,
        all: &mut Translation,
    ) -> Option<(Copy, Exits)> {
        let Function { routine, code, outline, .. } = function;
        let (mut copy, mut exits, mut cursor) =
            (Copy::default(), Exits::default(), self.cursor(code));
        // The visits within one block share a counter.
        let mut counter = None;
        for (index, instruction) in code.iter().enumerate() {
            let address = instruction.ip();
            if !has_probes && function.entries.binary_search(&address).is_ok() {
                self.door(function, index, &mut exits, all);
            }
            self.begin(instruction, &mut copy);
            if function.has_ticks && outline.ticks(index) {
                exits.loops.push(self.code.tick());
            }
            counter = counter.filter(|_| !outline.starts_block(index));
            for hook in function.hooks(address, Timing::Before) {
                if let Hook::Visit { point, field } = hook {
                    all.counters.push((point, counter.unwrap_or(field)));
                    if counter.is_some() {
                        continue;
                    }
                    counter = Some(field);
                }
                self.code.hook(hook, instruction, needs_flags(code, index));
                if let Hook::Gate(_) = hook {
                    all.gates.push(Move { original: address as u32, copy: self.code.len() as u32 });
                }
            }
            if has_probes {
                self.probes(code, index, &mut cursor);
            }
            if !has_probes && function.keeps(instruction) {
                self.code.relative(JUMP, self.code.original(address));
                all.kept.push(address..instruction.next_ip());
            } else {
                self.instruction(instruction, routine, &mut copy)?;
            }
            for hook in function.hooks(address, Timing::After) {
                self.code.hook(hook, instruction, needs_flags(code, index + 1));
            }
            self.fall_out(code, index);
        }
        self.finish(routine, &copy)?;
        Some((copy, exits))
    }

    /// No flags live across a call, so a door may change them.
    fn door(
        &mut self,
        function: &Function,
        index: usize,
        exits: &mut Exits,
        all: &mut Translation,
    ) {
        let instruction = &function.code[index];
        let address = instruction.ip();
        all.doors.push(Move { original: address as u32, copy: self.code.len() as u32 });
        if function.has_ticks && address == function.routine.ranges[0].start {
            exits.entry = Some(self.code.tick());
        }
        for hook in function.hooks(address, Timing::Door) {
            if let Hook::Visit { point, field } = hook {
                all.counters.push((point, field));
            }
            self.code.hook(hook, instruction, false);
        }
        if function.has_windows {
            exits.doors.push((self.code.jump_if_recording(), address));
        }
    }
}
