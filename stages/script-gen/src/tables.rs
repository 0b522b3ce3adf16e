//! Numbers the functions, points, enums and captures of a plan, each distinct one once.

use std::hash::Hash;
use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use whybroke_schemas::Digest;
use whybroke_schemas::plan::{Capture, Layout, Local, Module, Probe, Purpose, Routine};
use whybroke_schemas::points::{Enumerators, Function, Point, Points, Role, ValueKind, Variable};
use whybroke_schemas::spellings::Spelling;

use crate::clauses::clauses;
use crate::context::FunctionContext;
use crate::literals::Literals;
use crate::sites::ProbeSite;
use crate::value_probe::ValueProbe;

type Interner<T> = indexmap::IndexSet<T, FxBuildHasher>;

/// The probes of one function, with nothing numbered yet.
pub(crate) struct FunctionPlan {
    routine: Routine,
    locals: Vec<Local>,
    atomics: Vec<u64>,
    labels: Vec<u64>,
    /// One function for each body, with the constants that it names.
    functions: Vec<(Function, Enumerators)>,
    events: Vec<EventPlan>,
}

struct EventPlan {
    /// The point so far: its `function` is still the index of a body, and it has no variables yet.
    point: Point,
    opening: (u64, Purpose, Capture),
    value_probes: Vec<(u64, ValueProbe)>,
    /// Each with the index of its value, and the numbers that have names.
    spellings: Vec<(u16, Spelling, Option<Arc<Enumerators>>)>,
}

impl FunctionPlan {
    pub(crate) fn new<'c>(
        context: &FunctionContext<'c>,
        sites: Vec<ProbeSite>,
        literals: Option<&Literals<'c>>,
        has_dependences: bool,
    ) -> FunctionPlan {
        let FunctionContext { binary, function, frames, .. } = context;
        let mut parts: FxHashMap<_, u32> = FxHashMap::default();
        // A line has several points, and a variable many probes.
        let mut hashes = FxHashMap::default();
        let mut speller = literals.map(|it| it.speller(function));
        let mut clauses = clauses(context, &sites);
        let event = |ProbeSite { address, place, kind, loop_head, mut value_probes }| {
            let (index, file, line) = place;
            let body = &function.bodies[index];
            let part = *parts.entry(place).and_modify(|it| *it += 1).or_default();
            let included = (*file != body.file).then(|| file[..].into());
            let (function, inlined, variables) = (index as u32, body.depth, Vec::new());
            let text =
                *hashes.entry((file, line)).or_insert_with(|| context.sources.hash(file, line));
            let purpose = if loop_head { Purpose::OpenOnce } else { Purpose::Open };
            let frame = Capture::new(frames.frame(address), Layout::Pointer);
            let spelling = |(variable, (address, probe)): (u16, &(u64, ValueProbe))| {
                let (spelling, numbers) = match probe.role {
                    Role::Test => (Spelling::Clause(clauses.remove(address)?), None),
                    _ => speller.as_mut()?.spelling(probe, index > 0)?,
                };
                Some((variable, spelling, numbers))
            };
            let spellings = (0..).zip(&value_probes).filter_map(spelling).collect();
            value_probes.iter_mut().for_each(|(address, _)| *address = binary.offset(*address));
            EventPlan {
                point: Point { function, included, line, text, part, inlined, kind, variables },
                opening: (binary.offset(address), purpose, frame),
                value_probes,
                spellings,
            }
        };
        let named = function.bodies.iter().enumerate().map(|(index, body)| Function {
            file: body.file.to_string(),
            line: body.line,
            name: body.name.clone(),
            one_sided: context.target(index).is_some_and(|it| it.one_sided),
        });
        let constants = (0..).map(|body| context.sources.constants(context.words(body)));
        FunctionPlan {
            routine: binary.routine(&function.ranges, frames),
            locals: if has_dependences { crate::frames::locals(context) } else { Vec::new() },
            atomics: if has_dependences { crate::frames::atomics(context) } else { Vec::new() },
            labels: function.labels.iter().map(|&it| binary.offset(it)).collect(),
            functions: named.zip(constants).collect(),
            events: sites.into_iter().map(event).collect(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Tables {
    functions: Interner<Function>,
    constants: Vec<Enumerators>,
    points: Interner<Point>,
    /// For each point.
    spellings: Vec<Vec<(u16, Spelling)>>,
    enums: Interner<Arc<Enumerators>>,
    /// These go after the enums, so that they do not change the kind of any variable.
    named_numbers: Interner<Arc<Enumerators>>,
}

#[derive(Default)]
pub(crate) struct ModuleTables {
    probes: Vec<Probe>,
    captures: Interner<Capture>,
    routines: Vec<Routine>,
    locals: Vec<(u64, Vec<Local>)>,
    atomics: Vec<u64>,
    labels: Vec<u64>,
}

impl Tables {
    pub(crate) fn add(&mut self, plan: FunctionPlan, module: &mut ModuleTables) {
        let mut functions = Vec::new();
        for (function, constants) in plan.functions {
            functions.push(number(&mut self.functions, function));
            if self.constants.len() < self.functions.len() {
                self.constants.push(constants);
            }
        }
        module
            .locals
            .extend((!plan.locals.is_empty()).then(|| (plan.routine.ranges[0].start, plan.locals)));
        module.atomics.extend(plan.atomics);
        module.labels.extend(plan.labels);
        module.routines.push(plan.routine);
        for EventPlan { mut point, opening, value_probes, spellings } in plan.events {
            let mut probes = vec![opening];
            for (index, (address, value_probe)) in (0..).zip(value_probes) {
                let ValueProbe { name, role, scalar, capture, by_name, .. } = value_probe;
                let enumerated = scalar.enumerators.map(|it| number(&mut self.enums, it));
                let kind = enumerated.map_or(scalar.kind, ValueKind::Enum);
                point.variables.push(Variable { name, kind, role });
                let purpose =
                    if by_name { Purpose::FillByName(index) } else { Purpose::Fill(index) };
                probes.push((address, purpose, capture));
            }
            point.function = functions[point.function as usize];
            let point = number(&mut self.points, point);
            let numbered = spellings.into_iter().map(|(variable, mut spelling, numbers)| {
                if let Spelling::Named { names, .. } = &mut spelling {
                    *names = numbers.map(|it| number(&mut self.named_numbers, it));
                }
                (variable, spelling)
            });
            let spellings = Vec::from_iter(numbered);
            match self.spellings.get_mut(point as usize) {
                // The instances of a template share points, but may differ in their code.
                Some(known) => known.retain(|it| spellings.contains(it)),
                None => self.spellings.push(spellings),
            }
            for (address, purpose, capture) in probes {
                let capture = number(&mut module.captures, capture);
                module.probes.push(Probe { address, point, purpose, capture });
            }
        }
    }

    pub(crate) fn finish(mut self) -> Points {
        for (_, spelling) in self.spellings.iter_mut().flatten() {
            if let Spelling::Named { names: Some(names), .. } = spelling {
                *names += self.enums.len() as u32;
            }
        }
        let spellings = (0..).zip(self.spellings).flat_map(|(point, spellings)| {
            spellings.into_iter().map(move |(variable, it)| ((point, variable), it))
        });
        Points {
            functions: Vec::from_iter(self.functions),
            points: Vec::from_iter(self.points),
            constants: self.constants,
            spellings: spellings.collect(),
            enums: self
                .enums
                .into_iter()
                .chain(self.named_numbers)
                .map(Arc::unwrap_or_clone)
                .collect(),
        }
    }
}

impl ModuleTables {
    pub(crate) fn finish(
        self,
        paths: &[PathBuf],
        digest: Digest,
        symbols: Vec<(u64, String)>,
    ) -> Module {
        let ModuleTables { mut probes, captures, routines, mut locals, mut atomics, mut labels } =
            self;
        locals.sort_by_key(|&(entry, _)| entry);
        atomics.sort_unstable();
        labels.sort_unstable();
        probes.sort_by_key(|probe| probe.address);
        let captures = Vec::from_iter(captures);
        Module {
            path: paths[0].clone(),
            aliases: paths[1..].to_vec(),
            digest,
            probes,
            captures,
            routines,
            symbols,
            foreign: Vec::new(),
            imports: Vec::new(),
            locals,
            atomics,
            labels,
        }
    }
}

/// Numbers distinct items in order of first sight.
fn number<T: Eq + Hash>(table: &mut Interner<T>, item: T) -> u32 {
    table.insert_full(item).0 as u32
}
