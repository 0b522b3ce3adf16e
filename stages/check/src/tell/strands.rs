//! Finds the slices that a chain is told from: one for each fault.

use rustc_hash::FxHashSet;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::complaints::Complaint;
use whybroke_schemas::complaints::Source;
use whybroke_schemas::measures::Regression;
use whybroke_schemas::trace::dependences::Position;

use crate::compare::Contrast;
use crate::runs::{Handle, Runs, Standing};
use crate::slice::Sign;
use crate::slice::{Member, Part, Slice, Symptom};

/// The most symptoms that are tried.
const SYMPTOM_LIMIT: usize = 24;
const RACE_SYMPTOMS: usize = 3;
/// With more changed functions than this, one that the first strand misses is no sign of a second fault.
const FEW_FUNCTIONS: usize = 3;

pub(super) struct Strand {
    /// `None` where no symptom was found, so that the slice starts at a late difference.
    pub symptom: Option<Symptom>,
    pub slice: Slice,
}

impl Runs<'_> {
    /// The first is that of the symptom at which the chain ends.
    pub(super) fn strands(&self, complaint: Option<&Complaint>) -> Vec<Strand> {
        let (symptoms, none) = (self.symptoms(complaint), FxHashSet::default());
        let race = self.race(&symptoms);
        if race.as_ref().is_some_and(|it| it.slice.is_rooted && it.symptom.is_some()) {
            return Vec::from_iter(race);
        }
        let strand = |symptom: &Symptom, avoided: &FxHashSet<Handle>| Strand {
            slice: self.slice(symptom, avoided),
            symptom: Some(symptom.clone()),
        };
        let mut tried = symptoms.iter().take(SYMPTOM_LIMIT).map(|it| strand(it, &none));
        let first = match tried.next() {
            Some(first)
                if !first.slice.is_rooted && !first.slice.is_cut && !symptoms[0].is_named() =>
            {
                tried.find(|it| it.slice.is_rooted || it.slice.is_cut).or(Some(first))
            }
            first => first,
        };
        // No event of the project's has made the output of an interpreter that only loads it.
        let is_traced = |it: &Symptom| Side::BOTH.iter().any(|&side| it.shown_at(side).is_some());
        let latest =
            || Some(Strand { slice: self.slice_from(self.last_difference()?), symptom: None });
        let Some(first) = first.filter(|it| it.symptom.iter().any(is_traced)).or_else(latest)
        else {
            return Vec::from_iter(race);
        };
        if race.is_some() && !first.slice.is_rooted {
            return Vec::from_iter(race);
        }
        let mut unexplained = self.changed_functions();
        let is_few = unexplained.len() <= FEW_FUNCTIONS && !first.slice.is_cut;
        let mut strands = vec![first];
        for symptom in symptoms.iter().take(SYMPTOM_LIMIT).filter(|_| is_few) {
            let members = || strands.iter().flat_map(|it| &it.slice.members);
            members()
                .filter_map(|it| self.changed_function(it.handle.side, it.node.position))
                .for_each(|it| _ = unexplained.remove(it));
            if unexplained.is_empty() {
                break;
            }
            // The other strands are avoided from where they leave their changed code.
            let source = |it: &Strand| {
                it.slice
                    .members
                    .iter()
                    .rfind(|it| {
                        it.part == Part::Trunk && it.standing == Standing::Differs(Contrast::Plain)
                    })
                    .cloned()
            };
            let both =
                |it: Member| self.partner(it.handle.side, &it.node).into_iter().chain([it.handle]);
            let other =
                strand(symptom, &strands.iter().filter_map(source).flat_map(both).collect());
            // Changed code that only passes on a known difference is no second fault.
            let is_own = source(&other)
                .is_some_and(|it| both(it).all(|own| members().all(|it| it.handle != own)));
            let end = other.slice.members.iter().rfind(|it| it.part == Part::Trunk);
            let function =
                end.and_then(|it| self.changed_function(it.handle.side, it.node.position));
            if is_own && function.is_some_and(|it| unexplained.contains(it)) {
                strands.push(other);
            }
        }
        strands
    }

    /// A tool that has named the failure has the last word.
    fn race(&self, symptoms: &[Symptom]) -> Option<Strand> {
        let is_told = symptoms.first().is_some_and(|it| {
            matches!(it.sign, Sign::Complaint(Complaint { source: Source::Sanitizer(_), .. }))
        });
        let strand = |symptom: Option<&Symptom>| {
            Some(Strand { slice: self.race_slice(symptom)?, symptom: symptom.cloned() })
        };
        let is_flaky = self.effects.bad.regression == Regression::Flaky;
        let mut tried =
            symptoms.iter().take(RACE_SYMPTOMS).map(Some).chain(is_flaky.then_some(None));
        (!is_told).then(|| tried.find_map(strand))?
    }

    fn last_difference(&self) -> Option<Handle> {
        // The trace of a slower test may end before the slow part.
        (self.effects.bad.regression != Regression::Slower || !self.traced.bad.run().end.truncated)
            .then_some(())?;
        let plain = self.alignments.iter().flat_map(|(Sides { bad: stream, .. }, alignment)| {
            let own =
                alignment.differences.iter().rev().filter(|it| it.contrast == Contrast::Plain);
            own.map(|it| (Position { stream: *stream, event: it.event }, it.variable))
                .find_map(|it| self.value_node(Side::Bad, it))
        });
        plain.max()
    }

    /// The names of those whose changed lines either run comes to.
    fn changed_functions(&self) -> FxHashSet<&str> {
        let mut names = FxHashSet::default();
        for side in Side::BOTH {
            let points = self.points[side];
            let changed = (0..).zip(&points.points).filter(|it| {
                self.hits[side][it.0 as usize] > 0 && self.matching.is_changed(side, it.0)
            });
            names.extend(changed.map(|it| &points.function_of(it.1).name[..]));
        }
        names
    }

    fn changed_function(&self, side: Side, position: Position) -> Option<&str> {
        let point = self.point(side, position).filter(|_| self.is_changed(side, position))?;
        Some(&self.points[side].function_of(point).name)
    }
}
