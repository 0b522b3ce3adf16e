//! The distinct sequences of each function. Unlike automata, they merge in any order.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use whybroke_flow::{Calls, Observer};
use whybroke_schemas::automata::{Automata, FunctionModel, Step};
use whybroke_schemas::points::{Function, Points};
use whybroke_schemas::trace::{Item, TraceReader};

#[derive(Default)]
pub(crate) struct Sequences(BTreeMap<Function, Gathered>);

#[derive(Default)]
struct Gathered {
    /// The distinct steps, numbered in the order in which they were first seen.
    steps: IndexSet<Step, FxBuildHasher>,
    sequences: BTreeSet<Vec<u32>>,
}

impl Gathered {
    fn number(&mut self, step: &Step) -> u32 {
        self.steps.get_index_of(step).unwrap_or_else(|| self.steps.insert_full(step.clone()).0)
            as u32
    }

    /// Numbers the steps in their own order, so that the model does not depend on the inputs' order.
    fn into_model(self, function: Function) -> FunctionModel {
        let mut steps: Vec<Step> = self.steps.iter().cloned().collect();
        steps.sort();
        let numbers: Vec<u32> =
            self.steps.iter().map(|step| steps.partition_point(|it| it < step) as u32).collect();
        let mut sequences: Vec<Vec<u32>> =
            self.sequences.into_iter().map(|it| renumber(it, &numbers)).collect();
        sequences.sort();
        FunctionModel { function, steps, sequences, automaton: None }
    }
}

impl Sequences {
    pub(crate) fn add_model(&mut self, model: FunctionModel) {
        let gathered = self.0.entry(model.function).or_default();
        let numbers: Vec<u32> = model.steps.iter().map(|step| gathered.number(step)).collect();
        gathered.sequences.extend(model.sequences.into_iter().map(|it| renumber(it, &numbers)));
    }

    pub(crate) fn into_models(self) -> Vec<FunctionModel> {
        self.0.into_iter().map(|(function, gathered)| gathered.into_model(function)).collect()
    }
}

fn renumber(sequence: Vec<u32>, numbers: &[u32]) -> Vec<u32> {
    sequence.into_iter().map(|step| numbers[step as usize]).collect()
}

/// The partial model of one trace file.
pub(crate) fn gather(path: &Path) -> Result<Automata> {
    let (preamble, mut reader) = TraceReader::open(path)?;
    let points = &preamble.points;
    let mut gatherer = Gatherer {
        points,
        functions: points.functions.iter().map(|_| Gathered::default()).collect(),
    };
    let mut calls = Calls::new(points);
    while let Some(item) = reader.next_item()? {
        match item {
            Item::Event(event) => calls.event(&event, &mut gatherer),
            Item::End(end) if end.is_natural() => calls.abandon_all(&mut gatherer),
            Item::End(_) => calls = Calls::new(points),
            Item::Run(_) => {}
        }
    }
    let called =
        points.functions.iter().zip(gatherer.functions).filter(|it| !it.1.sequences.is_empty());
    let functions =
        called.map(|(function, gathered)| gathered.into_model(function.clone())).collect();
    Ok(Automata { tree: preamble.tree, functions })
}

struct Gatherer<'a> {
    points: &'a Points,
    functions: Vec<Gathered>,
}

impl Observer for Gatherer<'_> {
    /// The function, and its steps so far.
    type State = (usize, Vec<u32>);

    fn enter(&mut self, function: u32) -> Option<Self::State> {
        let function = function as usize;
        (!self.points.functions[function].one_sided).then(|| (function, Vec::new()))
    }

    fn step(&mut self, (function, sequence): &mut Self::State, step: &Step, _: u32) {
        let gathered = &mut self.functions[*function];
        // Repeats of one step are collapsed, because kBehavior generalises them badly: from five
        // repeats it learns to accept only odd counts.
        let number = gathered.number(step);
        if sequence.last() != Some(&number) {
            sequence.push(number);
        }
        if matches!(step, Step::Return | Step::Abandon) {
            gathered.sequences.insert(std::mem::take(sequence));
        }
    }
}
