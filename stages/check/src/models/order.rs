//! Checks the lines and calls of each call against the automaton of its function.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;
use whybroke_flow::{Observer, States, Walker};
use whybroke_schemas::anomalies::Anomaly;
use whybroke_schemas::automata::{Automata, Automaton, FunctionModel, Step};
use whybroke_schemas::findings::FindingKind;

use super::counterparts::{Counterpart, Counterparts};
use super::log::{Description, Log, Topic};

/// A place with more ways on is a dispatch, where a suite seldom takes them all.
const DISPATCH: usize = 8;

/// One function's automaton, read in the bad version's line numbers.
struct Machine<'a> {
    counterpart: &'a Counterpart<'a>,
    automaton: &'a Automaton,
    /// `None` for a line that was changed.
    steps: Vec<Option<Step>>,
    numbers: FxHashMap<Step, u32>,
    walker: Walker,
}

pub(crate) struct OrderCheck<'a> {
    machines: Vec<Option<Machine<'a>>>,
}

pub(crate) struct OrderObserver<'o, 'a> {
    check: &'o mut OrderCheck<'a>,
    log: &'o mut Log<'a>,
}

pub(crate) struct Walk {
    function: u32,
    /// `None` from a step that no passing run took, until one that some did.
    states: Option<States>,
    last: Option<Step>,
}

impl<'a> OrderCheck<'a> {
    pub(crate) fn new(
        counterparts: &'a Counterparts,
        models: &'a Automata,
    ) -> Result<OrderCheck<'a>> {
        let machines = counterparts.0.iter().map(|counterpart| {
            let counterpart = counterpart.as_ref()?;
            let model = counterpart.among(&models.functions, |it| &it.function).next()?;
            Some(Machine::new(counterpart, model))
        });
        Ok(OrderCheck { machines: machines.map(Option::transpose).collect::<Result<_>>()? })
    }

    pub(crate) fn observer<'o>(&'o mut self, log: &'o mut Log<'a>) -> OrderObserver<'o, 'a> {
        OrderObserver { check: self, log }
    }
}

impl Observer for OrderObserver<'_, '_> {
    type State = Walk;

    fn enter(&mut self, function: u32) -> Option<Walk> {
        let automaton = self.check.machines[function as usize].as_ref()?.automaton;
        Some(Walk {
            function,
            states: Some(Walker::closure(automaton, [automaton.start])),
            last: None,
        })
    }

    fn step(&mut self, walk: &mut Walk, step: &Step, line: u32) {
        let Some(machine) = &mut self.check.machines[walk.function as usize] else { return };
        let is_changed =
            matches!(step, Step::Line(line) if machine.counterpart.to_good.get(*line).is_none());
        if is_changed || walk.last.as_ref() == Some(step) {
            return;
        }
        let number = machine.numbers.get(step).copied();
        let from = walk.states.take();
        walk.states = from
            .as_ref()
            .zip(number)
            .and_then(|(from, it)| machine.walker.advance(machine.automaton, from, it));
        if walk.states.is_none() {
            if let Some(from) = from.filter(|it| machine.expected(it).len() <= DISPATCH) {
                let describe = |_: &Log| machine.describe(&from, walk.last.as_ref(), step, line);
                self.log.note(
                    FindingKind::Automaton,
                    walk.function,
                    &[Topic::Step(step.clone())],
                    describe,
                );
            }
            // Go on from wherever this step can lead, so that one detour is one finding.
            let anywhere = (0..machine.automaton.states.len() as u32).collect();
            walk.states =
                number.and_then(|it| machine.walker.advance(machine.automaton, &anywhere, it));
        }
        walk.last = Some(step.clone());
    }
}

impl<'a> Machine<'a> {
    fn new(counterpart: &'a Counterpart, model: &'a FunctionModel) -> Result<Machine<'a>> {
        let translate = |step: &Step| match step {
            Step::Line(line) => counterpart.to_bad.get(*line).map(Step::Line),
            other => Some(other.clone()),
        };
        let steps: Vec<Option<Step>> = model.steps.iter().map(translate).collect();
        let fits = |it: &&Automaton| {
            it.states
                .iter()
                .flat_map(|state| &state.edges)
                .all(|edge| steps[edge.0 as usize].is_some())
        };
        let Some(automaton) = model.automaton.as_ref().filter(fits) else {
            bail!(
                "the automata were not learned for these changes; run whybroke-infer-fsa on them and the changes"
            );
        };
        let numbers =
            (0..).zip(&steps).filter_map(|(number, step)| Some((step.clone()?, number))).collect();
        Ok(Machine { counterpart, automaton, steps, numbers, walker: Walker::default() })
    }

    fn expected(&self, from: &States) -> BTreeSet<&Step> {
        let edges = from.iter().flat_map(|&state| &self.automaton.states[state as usize].edges);
        edges.filter_map(|edge| self.steps[edge.0 as usize].as_ref()).collect()
    }

    fn describe(&self, from: &States, last: Option<&Step>, step: &Step, line: u32) -> Description {
        let allowed = self.expected(from).into_iter().cloned().collect();
        let anomaly = Anomaly::Order { step: step.clone(), last: last.cloned(), allowed };
        Description { line, anomaly, extends: false }
    }
}
