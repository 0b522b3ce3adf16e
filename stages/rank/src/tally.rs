//! Counts in how many failing and passing runs each predicate holds.

use anyhow::Result;
use fixedbitset::FixedBitSet;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::Digest;
use whybroke_schemas::invariants::Outcomes;
use whybroke_schemas::trace::{Run, TraceFile};

use crate::lines::{Lines, Slot};
use crate::profile::{Fact, Profile};

/// How many failing runs are kept whole, to compare with and to rerun.
const FAILING_SAMPLE: usize = 8;
/// How many of the most similar passing runs are kept.
pub(crate) const NEAREST: usize = 200;
/// A passing run is weighted by the square of its similarity to the failing ones. Weights are whole
/// millionths, so that their sum does not depend on the order of addition.
pub(crate) const WHOLE: f64 = 1e6;

#[derive(Default)]
pub(crate) struct Tally {
    pub passing: u32,
    /// Of all passing runs.
    weight: u64,
    pub counts: FxHashMap<Fact, Count>,
    /// The variables that have had too many values in some run.
    pub wide: FxHashSet<Slot>,
    pub samples: Vec<Sample>,
    /// The passing runs that are most similar to the failing ones, the most similar first.
    pub nearest: Vec<Neighbour>,
    /// All runs of each kind, in an order that does not depend on the shards.
    pub failures: Vec<Witness>,
    pub passes: Vec<Witness>,
    /// For each variable: the least of the failing runs' maxima, the greatest of their minima, and
    /// the number of failing runs in which it has a value.
    shared: FxHashMap<Slot, ([i128; 2], u32)>,
    /// Where each passing run stands in an order that does not depend on the shards.
    keys: Vec<Key>,
}

pub(crate) type Key = [u8; 8];

#[derive(Clone, Copy)]
pub(crate) struct Count {
    pub failing: u32,
    pub passing: u32,
    pub weight: u64,
    /// How far each failing run had come when the predicate first held, in millionths, summed over
    /// those runs.
    pub lateness: u64,
    /// The first passing run in which it holds.
    pub first: Key,
}

pub(crate) struct Sample {
    pub test: String,
    pub profile: Profile,
}

pub(crate) struct Neighbour {
    pub test: String,
    weight: u64,
    pub visits: FxHashMap<u32, u32>,
}

/// What is kept of every run, to try an edit on all that it may affect.
pub(crate) struct Witness {
    pub test: String,
    /// `None` if its trace does not show all the lines that it runs.
    lines: Option<FixedBitSet>,
    /// To any one line.
    pub most_visits: u32,
}

impl Witness {
    fn new(run: &Run, profile: &Profile) -> Witness {
        let lines = (run.is_whole() && run.end.events > 0)
            .then(|| profile.visits.keys().map(|&line| line as usize).collect());
        let most_visits = profile.visits.values().copied().max().unwrap_or(0);
        Witness { test: run.test.clone(), lines, most_visits }
    }

    pub(crate) fn may_visit(&self, line: u32) -> bool {
        self.lines.as_ref().is_none_or(|lines| lines.contains(line as usize))
    }
}

const UNSEEN: Count = Count { failing: 0, passing: 0, weight: 0, lateness: 0, first: [u8::MAX; 8] };

impl Tally {
    /// Counts over the runs of these failing tests, and all passing runs whose result tracing has not changed.
    pub(crate) fn of(files: &[TraceFile], tests: &[&str], lines: &Lines) -> Result<Tally> {
        let tests = FxHashSet::from_iter(tests.iter().copied());
        let is_failing = |run: &Run| tests.contains(&run.test[..]);
        let mut failing = gather(files, lines, is_failing, Tally::add_failing)?;
        let mut bounds = Vec::new();
        for (&slot, &([low, high], runs)) in &failing.shared {
            for fact in [
                Fact::Reaches(slot, Outcomes::LESS, low),
                Fact::Reaches(slot, Outcomes::GREATER, high),
            ] {
                bounds.push((
                    fact,
                    Count { failing: runs, lateness: WHOLE as u64 * u64::from(runs), ..UNSEEN },
                ));
            }
        }
        failing.counts.extend(bounds);
        let passing = gather(
            files,
            lines,
            |run| !run.end.regressed,
            |own, run, profile| {
                own.passes.push(Witness::new(run, &profile));
                // A run with no event went unseen, as under valgrind, and shows nothing.
                if (run.end.passed || run.end.truncated) && run.end.events > 0 {
                    own.add_passing(&run.test, profile, &failing);
                }
            },
        )?;
        let mut all = failing.join(passing);
        all.failures.sort_by_cached_key(|run| key(&run.test));
        all.passes.sort_by_cached_key(|run| key(&run.test));
        Ok(all)
    }

    fn add_failing(&mut self, run: &Run, profile: Profile) {
        self.failures.push(Witness::new(run, &profile));
        for (&fact, &event) in &profile.facts {
            let count = self.counts.entry(fact).or_insert(UNSEEN);
            count.failing += 1;
            count.lateness += (WHOLE * f64::from(event) / f64::from(profile.events)) as u64;
        }
        for (&slot, used) in profile.slots.iter().filter(|it| it.1.range[0] <= it.1.range[1]) {
            self.share(slot, used.range, 1);
        }
        self.note_wide(&profile);
        self.samples.push(Sample { test: run.test.clone(), profile });
        self.trim();
    }

    fn add_passing(&mut self, test: &str, profile: Profile, failing: &Tally) {
        let likeness =
            failing.samples.iter().map(|it| it.profile.likeness(&profile)).fold(0.0, f64::max);
        let (weight, key) = ((WHOLE * likeness.powi(2)) as u64, key(test));
        let mut add = |fact| {
            let count = self.counts.entry(fact).or_insert(UNSEEN);
            (count.passing, count.weight, count.first) =
                (count.passing + 1, count.weight + weight, count.first.min(key));
        };
        profile.facts.keys().copied().for_each(&mut add);
        for (&slot, used) in &profile.slots {
            if let Some(&([low, high], _)) = failing.shared.get(&slot) {
                (used.range[0] <= low).then(|| add(Fact::Reaches(slot, Outcomes::LESS, low)));
                (used.range[1] >= high).then(|| add(Fact::Reaches(slot, Outcomes::GREATER, high)));
            }
        }
        (self.passing, self.weight) = (self.passing + 1, self.weight + weight);
        self.keys.push(key);
        self.note_wide(&profile);
        self.nearest.push(Neighbour { test: test.to_owned(), weight, visits: profile.visits });
        self.trim();
    }

    /// Ochiai's score of a predicate that holds in so many failing runs, and in passing ones of this weight.
    pub(crate) fn ochiai(&self, failing: f64, passing: f64) -> f64 {
        failing / (self.failures.len() as f64 * (failing + passing)).sqrt()
    }

    /// That of a predicate that holds in every run, and so says nothing.
    pub(crate) fn baseline(&self) -> f64 {
        self.ochiai(self.failures.len() as f64, self.weight as f64 / WHOLE)
    }

    /// How many predicates have held after all of the passing runs, after half of them, and so on.
    /// Single values are left out, since new ones never stop coming.
    pub(crate) fn curve(&self) -> Vec<(u64, u64)> {
        let mut keys = self.keys.clone();
        keys.sort_unstable();
        let is_general =
            |fact: &Fact| !matches!(fact, Fact::Is(..) | Fact::Picks(..) | Fact::Reaches(..));
        let held = self.counts.iter().filter(|it| it.1.passing > 0 && is_general(it.0));
        let mut firsts = Vec::from_iter(held.map(|it| it.1.first));
        firsts.sort_unstable();
        let halves = std::iter::successors(Some(keys.len()), |runs| Some(runs / 2));
        let point =
            |runs: usize| (runs as u64, firsts.partition_point(|it| *it <= keys[runs - 1]) as u64);
        let mut curve = Vec::from_iter(halves.take_while(|&runs| runs > 0).map(point));
        curve.reverse();
        curve
    }

    fn note_wide(&mut self, profile: &Profile) {
        self.wide.extend(profile.slots.iter().filter(|it| it.1.is_wide()).map(|it| it.0));
    }

    fn share(&mut self, slot: Slot, [least, greatest]: [i128; 2], runs: u32) {
        let ([low, high], all) = self.shared.entry(slot).or_insert(([least, greatest], 0));
        (*low, *high, *all) = (least.max(*low), greatest.min(*high), *all + runs);
    }

    fn trim(&mut self) {
        self.samples.sort_by_key(|it| key(&it.test));
        self.samples.truncate(FAILING_SAMPLE);
        self.nearest.sort_by(|a, b| (b.weight, &a.test).cmp(&(a.weight, &b.test)));
        self.nearest.truncate(NEAREST);
    }

    fn join(mut self, other: Tally) -> Tally {
        (self.passing, self.weight) = (self.passing + other.passing, self.weight + other.weight);
        for (fact, own) in other.counts {
            let all = self.counts.entry(fact).or_insert(UNSEEN);
            (all.failing, all.passing) = (all.failing + own.failing, all.passing + own.passing);
            (all.weight, all.lateness) = (all.weight + own.weight, all.lateness + own.lateness);
            all.first = all.first.min(own.first);
        }
        other.shared.into_iter().for_each(|(slot, (range, runs))| self.share(slot, range, runs));
        self.wide.extend(other.wide);
        self.samples.extend(other.samples);
        self.nearest.extend(other.nearest);
        self.keys.extend(other.keys);
        self.failures.extend(other.failures);
        self.passes.extend(other.passes);
        self.trim();
        self
    }
}

fn gather(
    files: &[TraceFile],
    lines: &Lines,
    is_wanted: impl Fn(&Run) -> bool + Sync,
    add: impl Fn(&mut Tally, &Run, Profile) + Sync,
) -> Result<Tally> {
    let of_file = |file: &TraceFile| {
        let (mut tally, mut events, mut graphs) = (Tally::default(), file.read()?, file.read()?);
        for run in &file.runs {
            if is_wanted(run) {
                let graph = graphs.details(run)?.graph;
                add(&mut tally, run, Profile::read(&mut events, &graph, lines)?);
            } else {
                events.skip_run()?;
                graphs.skip_run()?;
            }
        }
        Ok(tally)
    };
    files.par_iter().map(of_file).try_reduce(Tally::default, |a, b| Ok(a.join(b)))
}

fn key(test: &str) -> Key {
    Digest::of(test.as_bytes()).0.as_chunks().0[3]
}
