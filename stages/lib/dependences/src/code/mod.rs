//! What can be known of a module's code before it runs.

mod checks;
mod control;
mod listing;
mod operations;
mod probes;

use std::cell::OnceCell;
use std::ops::Range;

use anyhow::Result;
use iced_x86::{FlowControl, Instruction, OpKind};
use object::{Object, ObjectSegment, ObjectSymbol, SegmentFlags, SymbolKind};
use whybroke_schemas::plan::{Local, Module, Routine};

pub use self::checks::sanitizer_checks;
pub(crate) use self::control::Fork;
use self::listing::Listing;
pub(crate) use self::operations::{Access, Action, Op, Operand, Place, Repeat};
pub(crate) use self::probes::{Cue, slot};
pub use self::probes::{FS_BASE, FlowProbe, Reading};
use crate::library::Summary;

/// The bytes below the stack pointer that a function may use without reserving them.
const RED_ZONE: u64 = 128;

pub struct Program<'p> {
    /// In order of address.
    pub probes: Vec<FlowProbe>,
    module: &'p Module,
    segments: Vec<Segment>,
    /// The offsets of its variables, in order.
    globals: Vec<Range<u64>>,
    /// The address at which the file's first byte is linked.
    base: u64,
    /// In order of their entries. Each is decoded when it first runs.
    routines: Vec<(&'p Routine, OnceCell<Function>)>,
}

struct Segment {
    start: u64,
    bytes: Vec<u8>,
    is_writable: bool,
}

pub(crate) struct Function {
    pub ops: Vec<Op>,
    entry: u32,
    pub is_main: bool,
    /// Whether it is the body of a parallel region of OpenMP.
    pub is_parallel: bool,
    pub variables: Vec<Local>,
    /// The bytes of stack that it uses below its return address.
    pub frame_size: u64,
    /// The frame offsets that it stores to. [`Fork::skips`] has a bit for each.
    pub locals: Vec<i32>,
}

impl Function {
    pub(crate) fn is_entry(&self, op: u32) -> bool {
        op == self.entry
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Callee {
    /// One of the module's own routines.
    Routine,
    /// With how many general and vector registers the call sets, and how many words of the stack.
    Outside { summary: Summary, arguments: u8, floats: u8, stacked: u8 },
}

impl<'p> Program<'p> {
    /// `file` holds the module.
    pub fn new(module: &'p Module, file: &[u8]) -> Result<Program<'p>> {
        let file = object::File::parse(file)?;
        let base = file.segments().map(|it| it.address() - it.file_range().0).next().unwrap_or(0);
        let segment = |it: object::Segment| {
            let is_writable = matches!(it.flags(), SegmentFlags::Elf { p_flags } if p_flags & object::elf::PF_W != 0);
            Ok(Segment { start: it.address() - base, bytes: it.data()?.to_vec(), is_writable })
        };
        let variables =
            file.symbols().filter(|it| it.kind() == SymbolKind::Data && it.address() > base);
        let mut globals = Vec::from_iter(
            variables.map(|it| it.address() - base..it.address() - base + it.size()),
        );
        globals.sort_by_key(|it| (it.start, it.end));
        let segments = file.segments().map(segment).collect::<Result<_>>()?;
        Ok(Program { globals, ..Program::of(module, segments, base) })
    }

    fn of(module: &'p Module, segments: Vec<Segment>, base: u64) -> Program<'p> {
        let all = module.routines.iter().chain(&module.foreign);
        let mut routines = Vec::from_iter(all.map(|it| (it, OnceCell::new())));
        routines.sort_by_key(|it| it.0.ranges[0].start);
        let mut program =
            Program { probes: Vec::new(), module, segments, globals: Vec::new(), base, routines };
        let mut probes = Vec::new();
        for (index, (routine, _)) in (0..).zip(&program.routines) {
            probes::plan(&Listing::new(&program, routine), index, &mut probes);
        }
        probes.sort_by_key(|it| it.address);
        program.probes = probes;
        program
    }

    /// The indexes of the probes within these addresses.
    pub fn probes_in(&self, addresses: Range<u64>) -> Range<usize> {
        let index = |address| self.probes.partition_point(|probe| probe.address < address);
        index(addresses.start)..index(addresses.end)
    }

    pub(crate) fn function(&self, routine: u32) -> &Function {
        let (routine, function) = &self.routines[routine as usize];
        function.get_or_init(|| {
            let listing = Listing::new(self, routine);
            let mut ops = operations::decode(&listing);
            // A sanitizer's branches decide nothing of the program's.
            for (op, is_check) in
                ops.iter_mut().zip(sanitizer_checks(&listing.code, |it| self.callee(it)))
            {
                if is_check && matches!(op.action, Action::Branch(_)) {
                    op.action = Action::Nothing;
                }
            }
            let locals = control::analyse(&listing, &mut ops);
            let is_main = name_at(&self.module.symbols, routine.ranges[0].start) == Some("main");
            let is_leaf = !ops.iter().any(|it| matches!(it.action, Action::Call(_)));
            let frame_size = listing.reserved() + RED_ZONE * u64::from(is_leaf);
            let own = self.module.locals.binary_search_by_key(&routine.ranges[0].start, |it| it.0);
            let variables = own.map_or(Vec::new(), |index| self.module.locals[index].1.clone());
            let (entry, is_parallel) = (listing.entry as u32, listing.is_parallel());
            Function { ops, entry, is_main, is_parallel, variables, frame_size, locals }
        })
    }

    /// The offset, the size and the name of the variable that holds an offset.
    #[inline]
    pub(crate) fn global_at(&self, offset: u64) -> Option<(u64, u64, &'p str)> {
        (offset < self.globals.last()?.end).then_some(())?;
        let own = self.globals[..self.globals.partition_point(|it| it.start <= offset)].last()?;
        own.contains(&offset).then(|| {
            Some((own.start, own.end - own.start, name_at(&self.module.symbols, own.start)?))
        })?
    }

    fn is_label(&self, offset: u64) -> bool {
        self.module.labels.binary_search(&offset).is_ok()
    }

    pub(crate) fn is_atomic(&self, offset: u64) -> bool {
        self.module.atomics.binary_search(&offset).is_ok()
    }

    /// Whether the offset lies in code or constants.
    pub(crate) fn is_constant(&self, offset: u64) -> bool {
        self.segment(offset).is_some_and(|it| !it.is_writable)
    }

    fn segment(&self, offset: u64) -> Option<&Segment> {
        self.segments.iter().find(|it| offset.wrapping_sub(it.start) < it.bytes.len() as u64)
    }

    fn bytes_from(&self, offset: u64) -> &[u8] {
        self.segment(offset).map_or(&[], |it| &it.bytes[(offset - it.start) as usize..])
    }

    /// `None` for a call of one of the routines.
    fn summary(&self, call: &Instruction) -> Option<Summary> {
        let is_own = target(call).is_some_and(|target| {
            self.routines.binary_search_by_key(&target, |it| it.0.ranges[0].start).is_ok()
        });
        (!is_own).then(|| self.callee(call).map_or(Summary::Unknown, Summary::of))
    }

    /// Of a function, or of the stub through which one is imported.
    pub(crate) fn name_at(&self, offset: u64) -> Option<&'p str> {
        name_at(&self.module.imports, offset).or_else(|| name_at(&self.module.symbols, offset))
    }

    fn callee(&self, call: &Instruction) -> Option<&'p str> {
        let target = target(call)?;
        let linked = || {
            name_at(&self.module.symbols, target)
                .filter(|_| call.flow_control() == FlowControl::Call)
        };
        name_at(&self.module.imports, target).or_else(linked)
    }
}

/// The address of a call's routine, or of the word that holds it.
fn target(call: &Instruction) -> Option<u64> {
    match call.op0_kind() {
        OpKind::NearBranch64 => Some(call.near_branch_target()),
        _ => call.is_ip_rel_memory_operand().then(|| call.ip_rel_memory_address()),
    }
}

fn name_at(names: &[(u64, String)], address: u64) -> Option<&str> {
    Some(&names[names.binary_search_by_key(&address, |it| it.0).ok()?].1)
}
