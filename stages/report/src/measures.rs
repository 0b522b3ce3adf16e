//! The rates of a flaky failure and the costs of a slower test, in words and as JSON.

use serde_json::{Value, json};
use whybroke_odds::Rates;
use whybroke_schemas::changes::Sides;
use whybroke_schemas::measures::{Costs, Measurement, Meter, Tally};
use whybroke_schemas::outcomes::{Class, Outcome};
use whybroke_wording::{count, printable};

use crate::analysis::Analysis;
use crate::failure::Failure;

/// Below this chance, a flaky test is said not to have regressed.
const CLEARED: f64 = 0.02;
/// So many undecided tests are named.
const UNDECIDED: usize = 5;

/// `None` for a failure that has shown in each run.
fn varying(outcome: &Outcome) -> Option<Sides<Tally>> {
    outcome.rates.filter(|it| it.good.is_mixed() || it.bad.is_mixed())
}

pub(crate) fn facts(outcome: &Outcome, failure: &Failure) -> Vec<(&'static str, String)> {
    let mut facts = Vec::new();
    if let Some(rates) = varying(outcome) {
        facts.push((
            "flaky",
            format!("{} (confidence {})", both(rates), percent(Rates(rates).confidence())),
        ));
    }
    if let Some(costs @ Costs { meter, amounts, hot_spot }) = &outcome.costs {
        facts.push((
            "slower",
            format!(
                "{:.1} times: {}, against {} on the good version",
                costs.ratio(),
                amount(*meter, amounts.bad),
                amount(*meter, amounts.good)
            ),
        ));
        facts.extend(hot_spot.iter().map(|(name, own)| {
            (
                "",
                format!(
                    "most of all in {:.200}: {}, against {}",
                    printable(name),
                    rounded(own.bad as f64),
                    rounded(own.good as f64)
                ),
            )
        }));
    }
    match (failure.measurement, &outcome.costs) {
        (Some(Measurement::Rate(it)), _) if !facts.is_empty() => {
            facts.push(("", format!("with the culprit reverted, {} of {}", it.failures, it.runs)))
        }
        (Some(Measurement::Share(share)), Some(costs)) => facts.push((
            "",
            format!(
                "with the culprit reverted, {}",
                amount(costs.meter, costs.amounts.bad * share)
            ),
        )),
        _ => {}
    }
    facts
}

/// Adds the fields `rates`, `confidence` and `costs`.
pub(crate) fn add_json(own: &mut Value, outcome: Option<&Outcome>, failure: &Failure) {
    let (pair, rates) = (|it: Tally| [it.failures, it.runs], outcome.and_then(varying));
    let (twin, share) = match failure.measurement {
        Some(Measurement::Rate(it)) => (Some(pair(it)), None),
        Some(Measurement::Share(it)) => (None, Some(it)),
        None => (None, None),
    };
    own["rates"] =
        rates.map(|it| json!({ "good": pair(it.good), "bad": pair(it.bad), "twin": twin })).into();
    own["confidence"] = rates
        .map(|it| json!({ "regression": Rates(it).confidence(), "commit": failure.confidence }))
        .into();
    let costs = outcome.and_then(|it| it.costs.as_ref()).map(|Costs { meter, amounts, .. }| {
        json!({ "meter": meter, "good": amounts.good, "bad": amounts.bad, "twin": share.map(|it| it * amounts.bad) })
    });
    own["costs"] = costs.into();
}

impl Analysis {
    /// The flaky tests whose samples neither show a regression nor rule one out.
    pub(crate) fn undecided(&self) -> impl Iterator<Item = (&String, Sides<Tally>)> {
        let sampled = self
            .outcomes
            .iter()
            .filter(|it| it.is_flaky)
            .filter_map(|it| Some((&it.test.name, it.rates?)));
        sampled.filter(|it| Rates(it.1).confidence() > CLEARED)
    }

    pub(crate) fn doubts_of_sampling(&self) -> Vec<String> {
        let doubt = |(test, rates)| {
            format!(
                "whether {test} has regressed is undecided: {}; a rerun, or a longer --max-time, adds samples",
                both(rates)
            )
        };
        Vec::from_iter(self.undecided().take(UNDECIDED).map(doubt))
    }

    /// How often each passing test has at least been run on the bad version.
    pub(crate) fn least_runs(&self) -> Option<u64> {
        let passing = self.outcomes.iter().filter(|it| it.class() == Class::Passing);
        passing.map(|it| it.rates.map_or(1, |it| it.bad.runs)).min()
    }
}

fn both(Sides { good, bad }: Sides<Tally>) -> String {
    format!(
        "it fails {} of {}, against {} of {} on the good version",
        bad.failures,
        count(bad.runs, "run"),
        good.failures,
        good.runs
    )
}

/// Rounded down, and so never 100%.
pub(crate) fn percent(chance: f64) -> String {
    format!("{:.1}%", (chance * 1000.0).floor().min(999.0) / 10.0)
}

fn amount(meter: Meter, amount: f64) -> String {
    match meter {
        Meter::Instructions => format!("{} instructions", rounded(amount)),
        Meter::CpuSeconds => format!("{amount:.3} s of CPU time"),
    }
}

fn rounded(number: f64) -> String {
    let units = [(1e9, "billion"), (1e6, "million")].into_iter().find(|it| number >= it.0);
    units.map_or(format!("{number:.0}"), |(unit, name)| format!("{:.1} {name}", number / unit))
}
