//! Where to probe one build, and how to read its values there.

use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::expr::Expr;
use crate::points::Points;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// The digest of the sources that were built.
    pub tree: Digest,
    pub points: Points,
    pub modules: Vec<Module>,
    /// For coverage: each probe is lifted when a process first reaches it.
    pub first_hit_only: bool,
    /// Whether a program of the build has LeakSanitizer, which cannot run under ptrace.
    pub leak_sanitizer: bool,
    pub warnings: Vec<String>,
}

impl Plan {
    /// Keeps the functions with these names, and numbers their points anew.
    pub fn restricted(mut self, is_kept: impl Fn(&str) -> bool) -> Plan {
        let Points { functions, points, constants, spellings, .. } = &mut self.points;
        let function_numbers = renumber(functions, |function| is_kept(&function.name));
        let mut numbers = function_numbers.iter();
        constants.retain(|_| numbers.next().is_some_and(Option::is_some));
        let point_numbers = renumber(points, |point| {
            function_numbers[point.function as usize].inspect(|&new| point.function = new).is_some()
        });
        let keep =
            |point: &mut u32| point_numbers[*point as usize].inspect(|&new| *point = new).is_some();
        spellings.retain_mut(|((point, _), _)| keep(point));
        for module in &mut self.modules {
            module.probes.retain_mut(|probe| keep(&mut probe.point));
            let mut routines = std::mem::take(&mut module.routines);
            routines.retain(|routine| {
                routine.ranges.iter().any(|range| !module.probes_in(range.clone()).is_empty())
            });
            (module.routines, module.foreign) = (routines, Vec::new());
        }
        self.modules.retain(|module| !module.probes.is_empty());
        self
    }
}

/// Returns the new index of each item that is kept.
fn renumber<T>(items: &mut Vec<T>, mut keep: impl FnMut(&mut T) -> bool) -> Vec<Option<u32>> {
    let (mut numbers, mut free) = (Vec::new(), 0..);
    items.retain_mut(|item| {
        numbers.push(keep(item).then(|| free.next()).flatten());
        numbers[numbers.len() - 1].is_some()
    });
    numbers
}

/// An executable or shared library. Addresses are offsets from where its first byte is mapped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Module {
    /// Relative to the build's root.
    pub path: PathBuf,
    /// The other files with the same bytes, such as the hard links that name a program's commands.
    pub aliases: Vec<PathBuf>,
    /// The plan fits only the file with this digest.
    pub digest: Digest,
    /// Ordered by address. Probes at one address fire in their order here.
    pub probes: Vec<Probe>,
    pub captures: Vec<Capture>,
    /// The functions that hold the probes.
    pub routines: Vec<Routine>,
    /// The project's functions and globals, ordered by address.
    pub symbols: Vec<(u64, String)>,
    /// In a plan of every line: the functions that were compiled from other
    /// sources, such as the standard library's templates. They have no probes, but values pass
    /// through them.
    pub foreign: Vec<Routine>,
    /// The functions of other modules, by the addresses of their stubs and of their slots, in order.
    pub imports: Vec<(u64, String)>,
    /// In a plan of every line: the variables that a pointer may lead into, by the entries of their
    /// routines, in order.
    pub locals: Vec<(u64, Vec<Local>)>,
    /// The instructions that the source makes atomic, in order. Most are plain moves on x86-64.
    pub atomics: Vec<u64>,
    /// Where a computed `goto` may lead, in order.
    pub labels: Vec<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Local {
    pub name: String,
    /// From the canonical frame address.
    pub offset: i64,
    pub size: u64,
}

impl Module {
    /// Each path by which a process may have loaded it.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.path].into_iter().chain(&self.aliases)
    }

    /// The indexes of the probes within these addresses.
    pub fn probes_in(&self, addresses: Range<u64>) -> Range<usize> {
        let index = |address| self.probes.partition_point(|probe| probe.address < address);
        index(addresses.start)..index(addresses.end)
    }

    pub fn capture(&self, probe: &Probe) -> &Capture {
        &self.captures[probe.capture as usize]
    }
}

/// The machine code of one function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Routine {
    /// The first holds the entry point.
    pub ranges: Vec<Range<u64>>,
    /// Where an exception comes in.
    pub landing_pads: Vec<u64>,
}

/// Takes one word just before the instruction at `address` runs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub address: u64,
    /// An index into [`Points::points`].
    pub point: u32,
    pub purpose: Purpose,
    /// An index into [`Module::captures`].
    pub capture: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// Starts an event. Its word is the canonical frame address, which tells one call from another.
    Open,
    /// The same, for an entry that a loop at the top of the function reaches again.
    OpenOnce,
    /// Gives the event the value of this one of its variables.
    Fill(u16),
    /// The same, where a debugger can find the value from the variable's name.
    FillByName(u16),
}

impl Purpose {
    pub fn variable(self) -> Option<usize> {
        match self {
            Purpose::Open | Purpose::OpenOnce => None,
            Purpose::Fill(index) | Purpose::FillByName(index) => Some(index.into()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Capture {
    /// `None` when the optimiser has removed the value.
    pub word: Option<Expr>,
    pub layout: Layout,
    /// The value is absent when this is 0.
    pub guard: Option<Expr>,
    /// The address and size of the memory that the instruction reads or writes the value in.
    pub memory: Option<(Expr, u8)>,
}

impl Capture {
    pub fn new(word: Expr, layout: Layout) -> Capture {
        Capture { word: Some(word), layout, guard: None, memory: None }
    }
}

/// What a word means.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Layout {
    /// In its lowest `bits` bits.
    Integer {
        bits: u8,
        signed: bool,
    },
    Float {
        bytes: u8,
    },
    Pointer,
    /// A number if it is too small for an address, and a pointer otherwise.
    Word,
    /// Points to characters that end at a zero, or after this many.
    Text {
        limit: u8,
    },
    /// Points to this many characters.
    CountedText(Expr),
}
