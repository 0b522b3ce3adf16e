//! Ranks the hunks by coverage: first those that the failing test runs and few passing tests do.
//!
//! The ranking orders the search and rules nothing out. A declaration, a macro, a table or a build
//! file has no line that runs, and still comes before the code that the test never reached.

use std::path::Path;

use whybroke_coverage::{Coverage, Runners};
use whybroke_schemas::changes::{Changes, Hunk, Place};
use whybroke_schemas::outcomes::Outcome;
use whybroke_wording::count;

/// The weight of each kind of evidence, where a line of the hunk that ran has 1.
const VARIABLE: f64 = 2.0;
const HOT_SPOT: f64 = 1.5;
const NEIGHBOUR_RAN: f64 = 0.7;
const USER_RAN: f64 = 0.4;
/// These three are relative to a line that every test runs.
const UNKNOWN: f64 = 0.3;
const NOT_RUN: f64 = 0.01;
const NO_CODE: f64 = 0.0001;

const PROSE: &[&str] = &["md", "rst", "adoc", "texi", "html", "1", "3"];

pub(crate) struct Suspicion {
    pub score: f64,
    pub evidence: Option<String>,
}

pub(crate) fn suspicion(
    coverage: &Coverage,
    changes: &Changes,
    hunk: &Hunk,
    target: &Outcome,
) -> Suspicion {
    let test = &target.test.name;
    let path = changes.files[hunk.file].path();
    let lowly = |weight: f64, evidence: Option<&str>| Suspicion {
        score: weight / (1 + coverage.passing) as f64,
        evidence: evidence.map(str::to_owned),
    };
    if changes.files[hunk.file].variable().is_some() {
        return Suspicion { score: VARIABLE, evidence: None };
    }
    if hunk.inert
        || Path::new(path).extension().is_some_and(|own| PROSE.iter().any(|it| own == *it))
    {
        return lowly(NO_CODE, None);
    }
    // Cachegrind gives a function with its parameters.
    let hot_spot = target.costs.as_ref().and_then(|it| it.hot_spot.as_ref()?.0.split('(').next());
    if hot_spot.is_some() && hot_spot == hunk.function.as_deref() {
        return Suspicion {
            score: HOT_SPOT,
            evidence: Some("the extra instructions are in this function".to_owned()),
        };
    }
    let (first, last) = (hunk.lines.bad.start + 1, hunk.lines.bad.end);
    let places = || hunk.affects.iter().filter_map(|&it| changes.functions[it].places.bad.as_ref());
    let holds = |place: &&Place| {
        place.file == path && first <= *place.lines.end() && *place.lines.start() <= last
    };

    let own: Vec<&Runners> = coverage.lines(path, first..=last).collect();
    // Removed code would have run between its neighbours; a declaration acts on them.
    let beside = places()
        .filter(holds)
        .filter(|_| own.is_empty() || !hunk.lines.good.is_empty())
        .flat_map(|place| {
            let before = coverage.lines(path, *place.lines.start()..=first - 1).next_back();
            before.into_iter().chain(coverage.lines(path, last + 1..=*place.lines.end()).next())
        });
    let users = places()
        .filter(|it| !holds(it))
        .filter_map(|it| coverage.lines(&it.file, it.lines.clone()).next());
    let kinds = [
        (1.0, "it", own.clone()),
        (
            if own.is_empty() { NEIGHBOUR_RAN } else { USER_RAN },
            "the code next to it",
            beside.collect(),
        ),
        (USER_RAN, "a function that uses it", users.collect()),
    ];
    let judge = |(weight, what, lines): &(f64, &str, Vec<&Runners>)| {
        let others =
            lines.iter().filter(|it| it.failing.contains(test)).map(|it| it.passing).min()?;
        let rarity = match coverage.passing {
            0 => String::new(),
            all => format!(
                ", and so do {others} of the {} that come to changed code",
                count(all, "passing test")
            ),
        };
        Some(Suspicion {
            score: weight / (1 + others) as f64,
            evidence: Some(format!("this test runs {what}{rarity}")),
        })
    };
    // The closest kind gives the words, and the most telling one the score.
    let best = kinds
        .iter()
        .filter_map(judge)
        .reduce(|closest, it| Suspicion { score: it.score.max(closest.score), ..closest });
    let is_code = hunk.function.is_some() && kinds[..2].iter().any(|it| !it.2.is_empty());
    best.unwrap_or_else(|| {
        if is_code && coverage.has_seen(test) {
            lowly(NOT_RUN, Some("this test does not run it"))
        } else {
            lowly(UNKNOWN, None)
        }
    })
}
