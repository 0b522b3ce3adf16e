//! What the searches for all causes share.

use std::time::Instant;

use whybroke_coverage::{Coverage, Reach};
use whybroke_schemas::outcomes::Outcome;
use whybroke_sources::{Repository, Tree};
use whybroke_variants::VariantBuilder;

use crate::warnings::Usual;

pub(crate) struct Setting<'a> {
    pub bad: Tree,
    /// Builds as fast as it can, and perhaps without optimisation.
    pub searcher: VariantBuilder,
    /// Builds from clean, with the project's own flags.
    pub checker: VariantBuilder,
    /// Builds as the traced bad version is built, where the searcher does not.
    pub tracer: Option<VariantBuilder>,
    pub usual: Usual,
    pub coverage: Coverage,
    pub reach: Reach,
    pub passing: Vec<&'a Outcome>,
    /// The user's budget, for all causes together.
    pub max_builds: Option<u64>,
    pub deadline: Option<Instant>,
    pub workers: usize,
    /// Whether the bad version is a first bad commit that a bisection has found.
    pub is_at_commit: bool,
    /// These say how a patch must be written.
    pub repository: Option<Repository>,
    pub prefix: String,
}

impl Setting<'_> {
    pub(crate) fn builds_left(&self) -> Option<u64> {
        self.max_builds.map(|it| it.saturating_sub(self.searcher.builds() + self.checker.builds()))
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.builds_left() == Some(0) || self.deadline.is_some_and(|it| Instant::now() >= it)
    }
}
