//! Tells the user how the trials end, and why no commit can be named.

use std::time::Instant;

use whybroke_schemas::bisection::Mark;
use whybroke_schemas::culprits::TrialResult;
use whybroke_wording::count;

use crate::choice::Prior;
use crate::course::Step;
use crate::range::Range;

const LISTED_COMMITS: usize = 8;

/// Results wait for the next step, which says how much is left.
#[derive(Default)]
pub(crate) struct News {
    start: Option<Instant>,
    rounds: u32,
    waiting: Vec<(String, Mark)>,
}

impl News {
    /// A result comes with the words for what was tried.
    pub(crate) fn extend(&mut self, results: impl IntoIterator<Item = (String, Mark)>) {
        self.waiting.extend(results);
    }

    pub(crate) fn tell(&mut self, next: &Step, prior: &Prior, width: usize) {
        let time = self.start.get_or_insert_with(Instant::now).elapsed();
        self.rounds += u32::from(!self.waiting.is_empty());
        let outlook = match next {
            Step::Try { left, .. } if self.rounds > 0 => {
                let rounds = (prior.doubt(left) / (width as f64 + 1.0).log2()).ceil().max(1.0);
                let seconds = (time / self.rounds).as_secs_f64() * rounds;
                format!("; {} left, about {seconds:.0} s to go", count(left.len(), "commit"))
            }
            _ => String::new(),
        };
        for (label, mark) in self.waiting.drain(..) {
            whybroke_cli::announce(&format!("{label} {}{outlook}", describe(mark).1));
        }
    }
}

pub(crate) fn describe(mark: Mark) -> (TrialResult, &'static str) {
    match mark {
        Mark::Passes => (TrialResult::Passes, "passes"),
        Mark::SameFailure => (TrialResult::Fails, "fails"),
        Mark::OtherFailure => (TrialResult::Unresolved, "fails in another way"),
        Mark::CannotTell => (TrialResult::Unresolved, "cannot tell"),
        Mark::NoBuild => (TrialResult::NoBuild, "does not build"),
    }
}

pub(crate) fn listed(range: &Range, commits: &[usize]) -> String {
    let mut names = Vec::from_iter(commits.iter().take(LISTED_COMMITS).map(|&it| range.name(it)));
    names.extend(
        (commits.len() > LISTED_COMMITS)
            .then(|| format!("{} more", commits.len() - LISTED_COMMITS)),
    );
    names.join(", ")
}

/// `commits` starts with the one that is known to fail.
pub(crate) fn doubt(range: &Range, commits: &[usize], marks: &[Option<Mark>]) -> String {
    let names = listed(range, commits);
    let is_unbuilt = |&it: &usize| marks[it] == Some(Mark::NoBuild);
    let cause = match commits[1..].iter().filter(|it| is_unbuilt(it)).count() {
        _ if commits.len() == 1 => {
            return format!("{names} fails, but none of its parents is known to pass");
        }
        0 => "the test can tell on no other",
        unbuilt if unbuilt + 1 == commits.len() => "no other builds",
        _ => "any other does not build, or the test cannot tell on it",
    };
    format!("it is one of {names}; the first fails, and {cause}")
}
