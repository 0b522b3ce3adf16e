//! Joins what the predicates, the slices and the reruns say of each line into its score.

use rustc_hash::FxHashMap;
use whybroke_schemas::suspects::Suspect;

use crate::leads::Lead;
use crate::lines::Lines;
use crate::slices::Relevance;
use crate::tally::Tally;
use crate::verdicts::Verdict;

// `tests/bench/seeded_lines.py --fit` finds these four.
/// The shares of a score that come from the best edit, and from the failing tests that any rerun
/// has made pass. The predicates give the rest.
const REPAIR: f64 = 0.1;
const RESCUE: f64 = 0.2;
/// How much a line counts that is only in a function of the slice.
const BESIDE: f64 = 0.85;
/// What a predicate scores above the baseline is multiplied by this for each better line whose
/// predicate holds in the same runs, so that one fact does not fill the list.
const REPEAT: f64 = 0.85;

pub(crate) struct Evidence<'e> {
    pub lead: &'e Lead,
    pub relevance: Relevance,
    pub verdict: Verdict,
}

impl Evidence<'_> {
    /// What is known before any rerun.
    pub(crate) fn suspicion(&self) -> f64 {
        self.lead.score * self.nearness()
    }

    fn nearness(&self) -> f64 {
        self.relevance.inside + BESIDE * self.relevance.beside
    }

    /// With reruns, the upper half of the scale is for the confirmed lines.
    fn score(&self, has_reruns: bool, repeats: i32, tally: &Tally) -> f64 {
        let floor = self.lead.score.min(tally.baseline());
        let predicate = floor + (self.lead.score - floor) * REPEAT.powi(repeats);
        let (predicates, verdict) = (predicate * self.nearness(), &self.verdict);
        let all = (1.0 - REPAIR - RESCUE) * predicates
            + REPAIR * verdict.repair()
            + RESCUE * verdict.rescue();
        if has_reruns { all.midpoint(verdict.is_confirmed().into()) } else { predicates }
    }

    /// One line for `--evidence`.
    pub(crate) fn row(&self, lines: &Lines, tally: &Tally) -> String {
        let (place, Relevance { inside, beside }) =
            (&lines.places[self.lead.line as usize], self.relevance);
        let (repair, rescue, runs) =
            (self.verdict.repair(), self.verdict.rescue(), &tally.counts[&self.lead.fact]);
        let fact = format!("{}/{}/{}", runs.failing, runs.passing, runs.weight);
        format!(
            "{} {} {inside} {beside} {repair} {rescue} {} {fact} {}:{}\n",
            self.lead.score,
            tally.baseline(),
            u8::from(self.verdict.is_confirmed()),
            place.file,
            place.line
        )
    }
}

/// A line that the wrong output does not depend on is a suspect only if a rerun says so.
pub(crate) fn suspects(
    mut all: Vec<Evidence>,
    has_reruns: bool,
    lines: &Lines,
    tally: &Tally,
) -> Vec<Suspect> {
    all.retain(|it| !it.relevance.is_none() || it.verdict.best().is_some());
    all.sort_by(|a, b| b.score(has_reruns, 0, tally).total_cmp(&a.score(has_reruns, 0, tally)));
    let mut told = FxHashMap::default();
    let suspect = |own: &Evidence| {
        let (Lead { line, fact, .. }, runs) = (own.lead, &tally.counts[&own.lead.fact]);
        let repeats = told
            .entry((runs.failing, runs.passing, runs.weight))
            .and_modify(|it| *it += 1)
            .or_insert(0);
        let score = own.score(has_reruns, *repeats, tally);
        let (seen, tally) = match &own.lead.condition {
            Some(condition) => lines.condition(condition),
            None => (lines.fact(*fact, *line), tally.runs_with(*fact)),
        };
        Suspect {
            place: lines.places[*line as usize].clone(),
            score,
            seen,
            tally,
            is_confirmed: own.verdict.is_confirmed(),
            rescue: own.verdict.best().map(|it| lines.rescue(it)),
        }
    };
    all.iter().map(suspect).collect()
}
