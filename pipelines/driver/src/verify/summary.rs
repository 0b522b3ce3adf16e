//! What the tests say of a candidate fix.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;
use whybroke_schemas::outcomes::{Outcome, Verdict};
use whybroke_schemas::reductions::Reduction;
use whybroke_wording::{count, ending, one_line};

/// The most tests of each kind that are named.
const SHOWN: usize = 10;

pub(super) struct Summary<'s> {
    failures: &'s [Value],
    /// By the names of their tests.
    outcomes: HashMap<String, Outcome>,
    regressed: Vec<String>,
    passing: Vec<String>,
}

impl<'s> Summary<'s> {
    /// `known` has the outcomes on the bad version.
    pub(super) fn new(
        failures: &'s [Value],
        known: Vec<Outcome>,
        now: Vec<Outcome>,
    ) -> Summary<'s> {
        let outcomes =
            HashMap::<_, _>::from_iter(now.into_iter().map(|it| (it.test.name.clone(), it)));
        let (mut regressed, mut passing) = (Vec::new(), Vec::new());
        for own in known.into_iter().filter(|it| outcomes.contains_key(&it.test.name)) {
            if own.fails_anew() { &mut regressed } else { &mut passing }.push(own.test.name);
        }
        regressed.sort();
        passing.sort();
        Summary { failures, outcomes, regressed, passing }
    }

    pub(super) fn holds(&self) -> bool {
        self.remaining().is_empty() && self.broken().is_empty() && self.overshot().is_empty()
    }

    /// The failures whose first test still fails.
    pub(super) fn unmended(&self) -> impl Iterator<Item = &Value> {
        self.failures.iter().filter(|it| {
            it["tests"][0].as_str().is_some_and(|it| self.verdict(it) == Some(Verdict::Fail))
        })
    }

    pub(super) fn text(&self, out: &Path) -> String {
        let (remaining, broken) = (self.remaining(), self.broken());
        let mended =
            self.regressed.iter().filter(|it| self.verdict(it) == Some(Verdict::Pass)).count();
        let harm = format!(
            ", and breaks {} of {}",
            broken.len(),
            count(self.passing.len(), "passing test")
        );
        let mut lines = vec![format!(
            "{}: it mends {mended} of {}{}",
            if self.holds() { "fixed" } else { "not fixed" },
            count(self.regressed.len(), "regressed test"),
            if self.passing.is_empty() {
                "; the analysis has no passing test that could break"
            } else {
                &harm
            },
        )];
        for (label, tests) in
            [("still fails", remaining), ("breaks", [broken, self.overshot()].concat())]
        {
            lines.extend(
                tests.iter().take(SHOWN).map(|it| format!("  {label}: {it:.200}{}", self.how(it))),
            );
            lines.extend(
                (tests.len() > SHOWN).then(|| format!("  ... and {} more", tests.len() - SHOWN)),
            );
        }
        let sides =
            |test: &String| [Reduction::test_name(test), Reduction::passing_test_name(test)];
        for test in self.regressed.iter().flat_map(sides) {
            lines.extend(match self.verdict(&test) {
                Some(Verdict::Pass) => Some(format!("  passes: {test}")),
                Some(Verdict::Unresolved) => {
                    Some(format!("  check: {test}, does not end as it did with the revert"))
                }
                _ => None,
            });
        }
        lines.iter_mut().for_each(|it| *it = one_line(&it));
        lines.extend(
            self.failures.iter().filter(|_| self.holds()).flat_map(|it| self.offers(it, out)),
        );
        lines.join("\n")
    }

    fn offers(&self, failure: &Value, out: &Path) -> Vec<String> {
        let offer = |title: &str, input: &Value, test: String| {
            let path =
                |key: &str| Some(one_line(out.join(input[key].as_str()?).display().to_string()));
            let file = path("file").filter(|_| self.verdict(&test) == Some(Verdict::Pass))?;
            let output = path("expected").map(|it| format!(", with its right output in {it}"));
            Some(format!("\n{title}: {file}{}", output.unwrap_or_default()))
        };
        let (test, input) = (failure["tests"][0].as_str().unwrap_or_default(), &failure["input"]);
        let inputs = [
            offer("A new regression test", input, Reduction::test_name(test)),
            offer(
                "A test for the other side of the boundary",
                &input["passing"],
                Reduction::passing_test_name(test),
            ),
        ];
        let trailer = failure["introduced"]["fixes"]
            .as_str()
            .map(|it| format!("\nFor the commit message:\n{}", one_line(it)));
        inputs.into_iter().flatten().chain(trailer).collect()
    }

    fn remaining(&self) -> Vec<String> {
        let reduced = self.regressed.iter().map(|it| Reduction::test_name(it));
        let reduced = reduced.filter(|it| self.verdict(it) == Some(Verdict::Fail));
        self.regressed
            .iter()
            .filter(|it| self.verdict(it) != Some(Verdict::Pass))
            .cloned()
            .chain(reduced)
            .collect()
    }

    fn broken(&self) -> Vec<String> {
        self.passing.iter().filter(|it| self.verdict(it) != Some(Verdict::Pass)).cloned().collect()
    }

    /// The nearest passing inputs that now fail.
    fn overshot(&self) -> Vec<String> {
        let tests = self.regressed.iter().map(|test| Reduction::passing_test_name(test));
        tests.filter(|test| self.verdict(test) == Some(Verdict::Fail)).collect()
    }

    fn verdict(&self, test: &str) -> Option<Verdict> {
        self.outcomes.get(test).map(|it| it.run.verdict)
    }

    fn how(&self, test: &str) -> String {
        let own = &self.outcomes[test];
        match (own.run.verdict, own.complaint(), own.costs.as_ref()) {
            (Verdict::Unresolved, ..) => " (it cannot tell)".to_owned(),
            (_, _, Some(costs)) => format!(" ({:.1} times the cost)", costs.ratio()),
            (_, Some(complaint), _) => {
                format!(" ({:.200})", whybroke_wording::complaints::headline(complaint))
            }
            _ if own.run.end != own.good_run().end => format!(" (it {})", ending(own.run.end)),
            _ if own.test.oracle.compares_output() => " (wrong output)".to_owned(),
            _ => String::new(),
        }
    }
}
