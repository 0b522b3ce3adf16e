//! The phases that find the chain: trace and learn, compare, and confirm.

use std::collections::BTreeSet;

use anyhow::Result;
use whybroke_schemas::Artifact;
use whybroke_schemas::changes::Side;
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::findings::{Findings, Flaw};

use crate::analysis::Analysis;
use crate::job::Job;
use crate::pair::Pair;

impl Analysis<'_> {
    /// `culprits` and `reductions` name artifacts.
    pub(super) fn explain(
        &mut self,
        pair: &Pair,
        culprits: Option<&str>,
        reductions: Option<&str>,
    ) -> Result<()> {
        let mut jobs = self.learning(pair, culprits);
        let outcomes = self.shards_of(Side::Bad, "outcomes");
        let trace = |name: &str, plan: &str| {
            let job = Job::new("trace-collect", format!("{name}.traces"))
                .reading([plan])
                .reading(&outcomes);
            // GDB cannot record dependences.
            let tracer = Some(&self.options.tracer).filter(|it| *it != "gdb");
            job.reading(reductions).option_if_given("tracer", tracer)
        };
        let failing = |name| {
            trace(name, "bad-all.plan")
                .reading(culprits)
                .reading(["bad.build"])
                .argument("--regressed")
        };
        let plan_all =
            |name: &str| Job::new("script-gen", format!("{name}-all.plan")).argument("--all");
        let bad_plan = plan_all("bad").reading(["changes", "bad.build"]).reading(culprits);
        jobs.push(bad_plan.flag_if(self.options.library_calls, "library-calls"));
        jobs.push(failing("failing").argument("--dependences"));
        self.run_on(pair, "trace", "Tracing and learning", jobs)?;

        // The passing runs lie between the two failing ones, so that a clock differs in those too.
        let found = culprits
            .map(|it| Culprits::read(&self.path(&pair.name(it))))
            .transpose()?
            .unwrap_or_default();
        let mut jobs = Vec::new();
        for (number, _) in (1..).zip(&found.culprits).filter(|it| it.1.twin.is_some()) {
            let (name, twin) = (format!("twin-{number}"), number.to_string());
            jobs.push(plan_all(&name).reading(culprits).option("twin", &twin));
            jobs.push(
                trace(&name, &format!("{name}-all.plan"))
                    .reading(culprits)
                    .option("twin", &twin)
                    .argument("--dependences"),
            );
        }
        let twinned = found.culprits.iter().filter(|it| it.twin.is_some()).map(|it| it.tests.len());
        let good = |job: Job| {
            [
                plan_all("good").reading(["good.build"]),
                job.reading(["good.build"]).argument("--regressed").argument("--dependences"),
            ]
        };
        let lacks_twin = twinned.sum::<usize>()
            < self.outcomes(pair)?.iter().filter(|it| it.fails_anew()).count();
        if lacks_twin {
            jobs.extend(good(trace("good-all", "good-all.plan").reading(culprits)));
        }
        let passing = jobs.iter().filter(|it| it.stage == "trace-collect");
        let mut passing: Vec<String> = passing.map(|it| it.name.clone()).collect();
        self.run_on(pair, "passing", "Tracing the passing run", jobs)?;

        let mut jobs = vec![
            failing("again").argument("--randomise"),
            Job::new("infer-invariants", "invariants")
                .reading(self.shards_of(Side::Good, "invariants")),
            Job::new("infer-fsa", "automata")
                .reading(self.shards_of(Side::Good, "sequences"))
                .reading(["changes"]),
        ];
        jobs.extend(self.checking(&passing, culprits, reductions));
        let with_impact = culprits.filter(|_| !self.options.no_impact);
        if let Some(culprits) = with_impact {
            jobs.push(Job::new("impact", "impact").reading([
                "changes",
                culprits,
                "bad.build",
                "failing.traces",
            ]));
        }
        self.run_on(pair, "check", "Finding the chain", jobs)?;

        let chains = Findings::read(&self.path(&pair.name("findings")))?.chains;
        if !lacks_twin && chains.iter().any(|it| it.flaw == Some(Flaw::UnsoundTwin)) {
            passing.push("good-all.traces".to_owned());
            let jobs = good(trace("good-all", "good-all.plan"))
                .into_iter()
                .chain(self.checking(&passing, culprits, reductions));
            self.run_on(
                pair,
                "recheck",
                "Comparing with the good version, as the revert is unsound",
                jobs,
            )?;
        }
        ["bad-all.plan", "invariants", "findings"]
            .into_iter()
            .chain(with_impact.map(|_| "impact"))
            .for_each(|it| self.publish(pair, it));
        Ok(())
    }

    /// `passing` names the traces that the failing run is compared with.
    fn checking(
        &self,
        passing: &[String],
        culprits: Option<&str>,
        reductions: Option<&str>,
    ) -> Vec<Job> {
        let check =
            Job::new("check", if self.options.no_rerun { "findings" } else { "unconfirmed" })
                .reading(["changes", "invariants", "automata", "bad.build", "good.build"])
                .reading(["failing.traces", "again.traces"])
                .reading(passing)
                .reading(self.shards_of(Side::Bad, "traces"))
                .reading(culprits);
        let confirm = Job::new("confirm", "findings")
            .reading(["unconfirmed", "bad-all.plan", "bad.build"])
            .reading(self.shards_of(Side::Bad, "outcomes"))
            .reading(reductions);
        [check].into_iter().chain((!self.options.no_rerun).then_some(confirm)).collect()
    }

    /// Traces the targets in the passing tests that reach them, on each version, and learns from the good one.
    fn learning(&self, pair: &Pair, culprits: Option<&str>) -> Vec<Job> {
        let mut jobs = Vec::new();
        for side in Side::BOTH {
            let name = side.name();
            let (build, plan) = (format!("{name}.build"), format!("{name}.plan"));
            jobs.push(
                Job::new("script-gen", &plan)
                    .reading(["changes", &build])
                    .reading(culprits)
                    .writing("script", format!("probes-{}.gdb", pair.name(name)))
                    .flag_if(self.options.library_calls, "library-calls"),
            );
            for shard in 1..=self.shards {
                // The bad version's outcomes name the flaky tests.
                let own = BTreeSet::from([name, "bad"].map(|it| format!("{it}-{shard}.outcomes")));
                let job = Job::new("trace-collect", format!("{name}-{shard}.traces"))
                    .reading([&plan, &build])
                    .reading(own);
                let job =
                    job.reading(["changes", &format!("bad-{shard}.coverage")]).reading(culprits);
                jobs.push(
                    job.option("tracer", &self.options.tracer)
                        .flag_if(side == Side::Bad, "passing"),
                );
            }
        }
        let [traces, invariants, sequences] =
            ["traces", "invariants", "sequences"].map(|it| self.shards_of(Side::Good, it));
        for index in 0..self.shards {
            jobs.push(Job::new("infer-invariants", &invariants[index]).reading([&traces[index]]));
            jobs.push(
                Job::new("infer-fsa", &sequences[index])
                    .reading([&traces[index]])
                    .argument("--partial"),
            );
        }
        jobs
    }
}
