//! Hands one thread's records to its stream and, where dependences are recorded, to its machine.

use anyhow::Result;
use whybroke_dependences::{Binding, Machine, Program};
use whybroke_schemas::build::Build;
use whybroke_schemas::plan::{Module, Plan, Routine};
use whybroke_schemas::trace::dependences::Position;

use crate::stream::{ProbeValue, Sink, StreamWriter};
use crate::summary::{Action, ProbeSummary, ValueFormat};

/// What it takes to record a plan's dependences. Its flow probes are numbered after all others.
pub(crate) struct Flow<'p> {
    pub programs: Vec<Program<'p>>,
    /// The number of each module's first flow probe.
    pub firsts: Vec<usize>,
    /// For each probe of the plan: its address, and its variable with what that belongs to.
    sites: Vec<(u64, u16, Binding)>,
}

impl<'p> Flow<'p> {
    pub(crate) fn new(plan: &'p Plan, build: &Build) -> Result<Flow<'p>> {
        let program = |it: &'p Module| Program::new(it, &std::fs::read(build.root.join(&it.path))?);
        let programs = plan.modules.iter().map(program).collect::<Result<Vec<_>>>()?;
        let probes =
            plan.modules.iter().flat_map(|module| module.probes.iter().map(move |it| (module, it)));
        let sites = Vec::from_iter(probes.map(|(module, it)| {
            (it.address, it.purpose.variable().unwrap_or(0) as u16, Binding::of(plan, module, it))
        }));
        let firsts = programs
            .iter()
            .scan(sites.len(), |next, it| Some(std::mem::replace(next, *next + it.probes.len())))
            .collect();
        Ok(Flow { programs, firsts, sites })
    }
}

/// The functions that get probes.
pub(crate) fn routines(module: &Module, has_flow: bool) -> impl Iterator<Item = &Routine> + Clone {
    module.routines.iter().chain(module.foreign.iter().filter(move |_| has_flow))
}

pub(crate) trait Consumer {
    fn value(&mut self, probe: usize, summary: ProbeSummary, seen: ProbeValue) -> Result<()>;
    /// Returns whether there is such a flow probe.
    fn flow(&mut self, probe: usize, word: u64) -> bool;
}

pub(crate) struct Events<'c, 's> {
    pub stream: &'c mut StreamWriter,
    pub sink: &'c mut Sink<'s>,
}

impl Consumer for Events<'_, '_> {
    #[inline(always)]
    fn value(&mut self, _: usize, summary: ProbeSummary, seen: ProbeValue) -> Result<()> {
        self.stream.take(self.sink, summary, seen)
    }

    fn flow(&mut self, _: usize, _: u64) -> bool {
        false
    }
}

pub(crate) struct Dependences<'c, 'm, 'p> {
    pub events: Events<'c, 'p>,
    pub machine: &'c mut Machine<'m, 'p>,
    pub flow: &'c Flow<'p>,
}

impl Consumer for Dependences<'_, '_, '_> {
    #[inline]
    fn value(&mut self, probe: usize, summary: ProbeSummary, mut seen: ProbeValue) -> Result<()> {
        let Dependences { events: Events { stream, sink }, machine, flow } = self;
        let (site, variable, binding) = flow.sites[probe];
        machine.reach(site);
        match (seen, summary.action) {
            (
                ProbeValue::Text(pointer, text),
                Action::Fill { form: ValueFormat::Text | ValueFormat::Pointee, .. },
            ) => {
                seen =
                    ProbeValue::Text(pointer, &text[..machine.written_length(pointer, text.len())]);
            }
            (ProbeValue::Word(pointer), Action::Fill { form: ValueFormat::Pointer, .. })
                if binding != Binding::View =>
            {
                machine.note_pointer(pointer)
            }
            _ => {}
        }
        let before = stream.events;
        stream.take(sink, summary, seen)?;
        if stream.events != before {
            machine.open(Position { stream: stream.number, event: stream.events - 1 });
        }
        if stream.is_kept {
            let word = match seen {
                ProbeValue::Word(word) | ProbeValue::Text(word, _) => Some(word),
                _ => None,
            };
            machine.name(binding, variable, word);
        }
        Ok(())
    }

    #[inline]
    fn flow(&mut self, probe: usize, word: u64) -> bool {
        let Flow { programs, firsts, .. } = self.flow;
        let module = firsts.partition_point(|&it| it <= probe).saturating_sub(1);
        let index = probe.wrapping_sub(firsts[module]);
        (index < programs[module].probes.len())
            .then(|| self.machine.flow(module, index, word))
            .is_some()
    }
}

/// Records that are yet to be consumed.
pub(crate) trait Records {
    type Output;

    fn feed(self, consumer: &mut impl Consumer) -> Result<Self::Output>;
}

/// What one probe has found at a breakpoint, as [`Consumer`] takes it.
pub(crate) enum Record<'r> {
    Value(usize, ProbeSummary, ProbeValue<'r>),
    Flow(usize, u64),
}

impl Records for Record<'_> {
    type Output = ();

    fn feed(self, consumer: &mut impl Consumer) -> Result<()> {
        match self {
            Record::Value(probe, summary, seen) => consumer.value(probe, summary, seen)?,
            Record::Flow(probe, word) => _ = consumer.flow(probe, word),
        }
        Ok(())
    }
}
