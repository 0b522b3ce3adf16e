//! Says why each test is broken.

use whybroke_schemas::outcomes::{Class, Oracle, Outcome, Verdict};
use whybroke_wording::{count, ending, one_line, printable};

use crate::analysis::Analysis;

/// So many lines of a test's standard error are shown.
const LINES: usize = 3;

pub(crate) struct Broken {
    pub test: String,
    /// Follows the test's name.
    pub reason: String,
    pub stderr: Vec<String>,
}

impl Analysis {
    pub(crate) fn broken(&self) -> Vec<Broken> {
        let names = std::collections::HashSet::<&String>::from_iter(self.tests(Class::Broken));
        let broken = |outcome: &Outcome| Broken {
            test: outcome.test.name.clone(),
            reason: self.reason(outcome),
            stderr: printable(&outcome.good_run().stderr[..])
                .lines()
                .take(LINES)
                .map(|it| format!("{it:.200}"))
                .collect(),
        };
        self.outcomes.iter().filter(|it| names.contains(&it.test.name)).map(broken).collect()
    }

    fn reason(&self, outcome: &Outcome) -> String {
        let good = outcome.good_run();
        let failed = Vec::from_iter(good.cases.verdicts.iter().filter(|it| it.1 == Verdict::Fail));
        let detail = match (&outcome.test.oracle, failed.first()) {
            _ if good.verdict == Verdict::Unresolved => return "is skipped".to_owned(),
            (Oracle::Expect(file), _) => {
                let texts = [&good.stdout[..], &self.source(file)].map(printable);
                let is_close =
                    texts[0].trim_end() == texts[1].trim_start_matches('\u{feff}').trim_end();
                let how = if is_close { " only in line ends or a byte order mark" } else { "" };
                format!(", and its output differs from {file}{how}")
            }
            (_, Some(first)) => {
                format!(", and fails {}, such as \"{:.100}\"", count(failed.len(), "case"), first.0)
            }
            (Oracle::Framework(_), _) => ", which its framework calls a failure".to_owned(),
            _ => String::new(),
        };
        one_line(ending(good.end) + &detail)
    }
}
