//! The decisions of an analysis, as state machines that start no process.
//!
//! Each is a function of what is [`Known`]. It returns its result, or else the first [`Query`] whose
//! answer it lacks, and is called again once that is known. So nothing is built that no claim asks for.

pub(crate) mod flags;
#[cfg(test)]
mod tests;
pub(crate) mod verdicts;

use std::collections::HashMap;

use whybroke_cli::Manner;
use whybroke_schemas::changes::Side;
use whybroke_test_runner::{Difference, Results};

use crate::pair::{Pair, Target};

pub(crate) type Asked<T> = Result<T, Box<Query>>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Query {
    /// Do these build?
    Build(Vec<Target>),
    /// How do the tests fare?
    Test(Pair),
    /// Do the tests that have regressed in the model do so here, in the same way?
    Compare { pair: Pair, model: Pair },
    /// Does a framework judge some test otherwise than we do?
    Frameworks(Pair),
    /// Has a shortcut changed a verdict?
    Doubt(Pair),
    /// Which commits broke the tests? Only a draft of the good version that passes allows stale objects.
    Bisect { pair: Pair, may_be_stale: bool },
    /// Are there a few units whose optimisation the test's failure needs?
    Mix { pair: Pair, test: String },
}

#[derive(Clone, Debug)]
pub(crate) enum Answer {
    Built(Result<(), Failure>),
    Tested(Results),
    Compared(Option<Difference>),
    Doubted(Option<Surprise>),
    Bisected(Commits),
    YesOrNo(bool),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Failure {
    pub side: Side,
    pub manner: Manner,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Commits {
    /// One commit broke all of the tests, and they fail there as on the bad version.
    One,
    Other,
    /// A test that seemed steady has both passed and failed on one commit.
    Unsteady,
}

/// A shortcut has changed a result, so the analysis must be made again without shortcuts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Surprise {
    /// A version builds only with no shim and no watch.
    Build,
    /// A test passes on the good version only when that is built so.
    Test,
    /// A test's verdict on a version depends on which one was built last.
    Order,
}

#[derive(Default)]
pub(crate) struct Known(pub HashMap<Query, Answer>);

/// The answer to a query, which must be of this variant; or else returns the query.
macro_rules! ask {
    ($known:expr, $query:expr, $variant:ident) => {{
        let query = $query;
        match $known.0.get(&query) {
            Some($crate::decisions::Answer::$variant(answer)) => answer.clone(),
            _ => return Err(Box::new(query)),
        }
    }};
}
use ask;
