//! The phase that finds when the changed code does harm.

use anyhow::Result;
use whybroke_schemas::changes::Side;
use whybroke_schemas::conditions::TEST_TIME_LIMIT;
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::measures::Regression;

use crate::analysis::Analysis;
use crate::job::{Job, artifact};
use crate::pair::Pair;

/// How many inputs near the failing one are traced.
const MUTATIONS: u32 = 160;

impl Analysis {
    /// Returns the names of the results. `reductions` names that artifact. Without it, no input is mutated.
    pub(super) fn find_conditions(
        &self,
        pair: Pair,
        found: &Culprits,
        reductions: Option<&String>,
    ) -> Result<Vec<String>> {
        let (known, mut jobs, mut results) = (self.outcomes(pair)?, Vec::new(), Vec::new());
        let coverage = match self.passing().next() {
            Some(_) => self.cover(pair)?,
            None => Vec::new(),
        };
        for (number, culprit) in
            (1..).zip(&found.culprits).filter(|(_, culprit)| culprit.twin.is_some())
        {
            let first = known.iter().find(|outcome| outcome.test.name == culprit.tests[0]);
            let has_samples = known.iter().any(|outcome| {
                culprit.tests.contains(&outcome.test.name)
                    && outcome.good_run().time <= TEST_TIME_LIMIT
            });
            if !has_samples
                || first.is_none_or(|outcome| outcome.regression() != Regression::Steady)
            {
                continue;
            }

            let mutations =
                reductions.filter(|_| whybroke_process::can_confine()).map(|_| MUTATIONS);
            let inputs =
                ["bad-all.plan", &format!("twin-{number}-all.plan"), "changes", "culprits"]
                    .map(|name| pair.name(name));
            let name =
                |shard: usize, kind: &str| pair.name(&format!("nearby-{number}-{shard}.{kind}"));
            for shard in 1..=self.shards {
                let (traces, twin) = (name(shard, "traces"), name(shard, "twin.traces"));
                let tracing = Job::new("trace-collect", &traces)
                    .reading(inputs.iter().chain(&coverage).chain(reductions))
                    .reading(self.shards_of(pair, Side::Bad, "outcomes"))
                    .reading([pair.bad.build(), pair.suite()])
                    .number("nearby", Some(number))
                    .number("mutations", mutations)
                    .options("tracer", Some(&self.options.tracer).filter(|tracer| *tracer != "gdb"))
                    .option("shard", format!("{shard}/{}", self.shards))
                    .writing("twin-output", artifact(&twin));
                let orders = Job::new("infer-fsa", name(shard, "orders"))
                    .reading([&traces])
                    .argument("--orders");
                let gathering = Job::new("infer-invariants", name(shard, "conditions"))
                    .reading([&traces, &orders.name])
                    .artifacts("twin", [twin])
                    .option("condition-of", &culprit.tests[0])
                    .argument("--partial");
                jobs.extend([tracing, orders, gathering]);
            }
            let merge = Job::new("infer-invariants", pair.name(&format!("{number}.conditions")))
                .reading((1..=self.shards).map(|shard| name(shard, "conditions")))
                .option("condition-of", &culprit.tests[0]);
            results.push(merge.name.clone());
            jobs.push(merge);
        }
        if !jobs.is_empty() {
            self.engine.run("Finding when it fails", &jobs)?;
        }
        Ok(results)
    }
}
