//! Answers the queries of [`crate::decisions`] with jobs. The engine runs none of them twice.

mod bisect;
mod builds;
mod doubts;
mod rounds;
mod suites;
mod tracing;

use anyhow::Result;
use whybroke_schemas::Artifact;
use whybroke_schemas::mixture::Mixture;

use crate::analysis::Analysis;
use crate::decisions::{Answer, Asked, Known, Query};

impl Analysis {
    /// Answers what a decision asks, until it is made.
    pub(crate) fn settle<T>(&mut self, decide: impl Fn(&Known) -> Asked<T>) -> Result<T> {
        loop {
            let query = match decide(&self.known) {
                Ok(result) => return Ok(result),
                Err(query) => *query,
            };
            let answer = match query.clone() {
                Query::Build(targets) => Answer::Built(self.build(&targets, None)?),
                Query::Test(pair) => Answer::Tested(self.results(pair)?),
                Query::Compare { pair, model } => Answer::Compared(self.compare(pair, model)?),
                Query::Frameworks(pair) => Answer::YesOrNo(self.defer_to_frameworks(pair)?),
                Query::Doubt(pair) => Answer::Doubted(self.doubt(pair)?),
                Query::Bisect { pair, may_be_stale } => {
                    Answer::Bisected(self.bisect(pair, may_be_stale)?)
                }
                Query::Mix { pair, test } => {
                    let job = self.mixing(pair.name("optimised"), pair, &test);
                    self.search("Finding the files that must be optimised", job)?;
                    self.searches.optimised =
                        Mixture::read(&self.path(&pair.name("optimised")))?.files;
                    Answer::YesOrNo(!self.searches.optimised.is_empty())
                }
            };
            self.known.0.insert(query, answer);
        }
    }
}
