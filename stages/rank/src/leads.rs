//! Ranks the lines by their predicates.

use rustc_hash::FxHashMap;
use whybroke_schemas::conditions::{Condition, Support};
use whybroke_schemas::points::PointKind;

use crate::lines::{Lines, Slot};
use crate::profile::Fact;
use crate::tally::{Count, Tally, WHOLE};

/// The share of a line's score that its coverage gives.
const COVERAGE: f64 = 0.1;
/// These two weights only break ties. The first favours the earlier line, and the second the line
/// that a predicate is mainly about.
const LATENESS: f64 = 0.01;
const OTHER_END: f64 = 0.99;
/// A call only passes its arguments on, so it is discounted to rank below a line that compares
/// them.
const ECHO: f64 = 0.98;
/// For a predicate that was chosen to fit the failing runs, so many more passing runs count against it.
const FITTED_DOUBT: f64 = 2.0;

/// A line that some failing run executes, and that is therefore a candidate.
pub(crate) struct Lead {
    pub line: u32,
    /// The line's highest-scoring predicate.
    pub fact: Fact,
    /// A condition that speaks of the line, and scores higher still.
    pub condition: Option<Condition>,
    pub score: f64,
}

/// Scores the lines, and returns them best first.
pub(crate) fn leads(tally: &Tally, lines: &Lines) -> Vec<Lead> {
    // If a variable keeps taking new values in passing runs, a new value in a failing run is weak
    // evidence.
    let mut novelties: FxHashMap<Slot, u32> = FxHashMap::default();
    for (fact, count) in &tally.counts {
        if let (Fact::Is(slot, _), 1) = (fact, count.passing) {
            *novelties.entry(*slot).or_default() += 1;
        }
    }
    let mut ways: FxHashMap<u32, u32> = FxHashMap::default();
    for fact in tally.counts.keys() {
        if let Fact::Follows(from, _) = fact {
            *ways.entry(*from).or_default() += 1;
        }
    }
    let score = |fact: &Fact, count: &Count| {
        // The doubt is counted as extra passing runs. A predicate that was chosen to fit the
        // failing runs proves less.
        let doubt = match fact {
            Fact::Is(slot, _) | Fact::Picks(slot, ..) if tally.wide.contains(slot) => return 0.0,
            // This predicate is meant for a `switch`, and only a `switch` has more than two
            // successors.
            Fact::Picks(slot, ..) if ways[&slot.line] <= 2 => return 0.0,
            Fact::Is(slot, _) => 1.0 + f64::from(novelties.get(slot).copied().unwrap_or(0)),
            Fact::Picks(..) => 1.0,
            Fact::Reaches(..) => FITTED_DOUBT,
            _ => 0.0,
        };
        let failing = f64::from(count.failing);
        let ochiai = tally.ochiai(failing, count.weight as f64 / WHOLE + doubt);
        let is_echo = matches!(fact, Fact::Compares(.., slot) if lines.points.points[slot.point as usize].kind == PointKind::Entry);
        ochiai
            * if is_echo { ECHO } else { 1.0 }
            * (1.0 - LATENESS * count.lateness as f64 / WHOLE / failing)
    };
    let mut best: FxHashMap<u32, (f64, Fact)> = FxHashMap::default();
    for (fact, count) in tally.counts.iter().filter(|it| it.1.failing > 0) {
        let score = score(fact, count);
        for (line, share) in fact.lines().into_iter().zip([1.0, OTHER_END]) {
            let known = best.entry(line).or_insert((0.0, *fact));
            if (score * share, known.1) > (known.0, *fact) {
                *known = (score * share, *fact);
            }
        }
    }
    let lead = |(line, (own, fact)): (u32, (f64, Fact))| {
        let runs = Fact::Runs(line);
        let coverage = score(&runs, tally.counts.get(&runs).filter(|it| it.failing > 0)?);
        Some(Lead { line, fact, condition: None, score: own + COVERAGE * (coverage - own) })
    };
    let mut leads = Vec::from_iter(best.into_iter().filter_map(lead));
    leads.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.line.cmp(&b.line)));
    leads
}

/// Scores the lines that a condition speaks of as if it were one predicate. It names the lines that test
/// the fault's inputs, so they stay below the best lead.
pub(crate) fn add_condition(leads: &mut [Lead], condition: &Condition, lines: &Lines) {
    let Support { harmful: [hits, all], harmless: [misses, _] } = condition.support;
    let score = hits as f64 / (all as f64 * ((hits + misses) as f64 + FITTED_DOUBT)).sqrt();
    let ceiling = OTHER_END * leads[0].score;
    for fact in &condition.facts {
        // An entry is no suspect, so the function's best line stands for it.
        let line = lines.numbers[fact.point as usize];
        let within =
            leads.iter_mut().filter(|lead| lines.function(lead.line) == lines.function(line));
        if let Some(lead) =
            within.min_by_key(|lead| lead.line != line).filter(|lead| lead.score < score)
        {
            (lead.score, lead.condition) =
                (lead.score.max(score.min(ceiling)), Some(condition.clone()));
        }
    }
}
