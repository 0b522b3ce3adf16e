//! The phases that find the chain: trace, learn, compare, and confirm.

use std::collections::BTreeSet;

use anyhow::Result;
use whybroke_cli::Outputs;
use whybroke_schemas::Artifact;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::findings::{Basis, Findings, Flaw};
use whybroke_schemas::measures::Regression;
use whybroke_schemas::trace::watches::WATCH_LIMIT;

use super::commits::Subject;
use super::recording::{Recording, Tracing, rerun, watch_option};
use crate::analysis::Analysis;
use crate::job::Job;
use crate::pair::{Pair, Target};

/// Makes the jobs for one pair. `culprits` and `reductions` name artifacts.
struct Planner<'p> {
    analysis: &'p Analysis,
    pair: Pair,
    culprits: &'p Option<String>,
    reductions: &'p Option<String>,
}

/// What the failing run is compared with, besides its twin.
#[derive(Clone, Copy, Default, PartialEq)]
struct Evidence {
    /// For the tests that have no twin, and for all.
    good_run: bool,
    doubts_twin: bool,
    models: bool,
}

impl Analysis {
    pub(super) fn explain(
        &mut self,
        subject: Subject,
        culprits: Option<String>,
        reductions: Option<String>,
    ) -> Result<()> {
        let (mut pair, name) = (subject.traced, |plain: &str| subject.traced.name(plain));
        let found = culprits
            .as_ref()
            .map(|it| Culprits::read(&self.path(it)))
            .transpose()?
            .unwrap_or_default();
        let twinned = found.culprits.iter().filter(|it| it.twin.is_some()).map(|it| it.tests.len());
        let regressed = self.outcomes(pair)?.iter().filter(|it| it.fails_anew()).count();
        // Only the models' traces can be GDB's, so who asks for those gets them.
        let models = self.passing().next().is_some() || self.options.tracer == "gdb";
        let (mut wanted, mut used) = (
            Evidence { good_run: twinned.sum::<usize>() < regressed, doubts_twin: false, models },
            None,
        );
        self.changes(pair)?;
        while used != Some(wanted) {
            let mut evidence = wanted;
            if wanted.good_run || wanted.models {
                let traced = self.with_good_traced(pair, subject.exact)?;
                evidence = traced.map_or(Evidence::default(), |_| wanted);
                pair = traced.unwrap_or(pair);
            }
            let planner =
                Planner { analysis: self, pair, culprits: &culprits, reductions: &reductions };
            planner.run(&found, evidence)?;
            used = Some(wanted);
            for chain in Findings::read(&self.path(&name("findings")))?.chains {
                wanted.doubts_twin |= chain.flaw == Some(Flaw::UnsoundTwin);
                wanted.good_run |= wanted.doubts_twin;
                wanted.models |= chain.basis == Basis::Models;
            }
        }
        let of_twins = (1..=found.culprits.len())
            .flat_map(|number| [format!("twin-{number}-all.plan"), format!("{number}.conditions")]);
        for name in ["bad-all.plan", "good-all.plan", "invariants", "findings"]
            .map(name)
            .into_iter()
            .chain(of_twins.map(|own| name(&own)))
        {
            if self.engine.has_run(&name) {
                self.publish(pair, name);
            }
        }
        if let Some(good) = pair.good.filter(|_| self.engine.has_run(&name("good-all.traces"))) {
            self.publish(pair, good.build());
        }
        Ok(())
    }

    /// Nothing waits for it, so it comes last.
    pub(super) fn find_impact(&mut self, pair: Pair) -> Result<()> {
        let inputs = ["changes", "culprits", "failing.traces"].map(|it| pair.name(it));
        if !self.options.no_impact && inputs.iter().all(|it| self.engine.has_run(it)) {
            let job =
                Job::new("impact", pair.name("impact")).reading(inputs).reading([pair.bad.build()]);
            self.engine.run("Finding what depends on the culprit", &[job])?;
            self.publish(pair, pair.name("impact"));
        }
        Ok(())
    }
}

impl Planner<'_> {
    fn run(&self, found: &Culprits, evidence: Evidence) -> Result<()> {
        let Planner { analysis: Analysis { engine, options, .. }, pair, culprits, reductions } =
            *self;
        let (changes, bad) = (pair.name("changes"), pair.bad.build());
        let outcomes = self.analysis.shards_of(pair, Side::Bad, "outcomes");
        let plan = |name: &str| {
            Job::new("script-gen", pair.name(&format!("{name}-all.plan"))).argument("--all")
        };
        // GDB cannot record dependences.
        let tracer =
            Some(format!("--tracer={}", options.tracer)).filter(|_| options.tracer != "gdb");
        let tracing = |name: &str, side: &str, build: Option<String>, choice: String| {
            let own =
                [pair.name(&format!("{side}-all.plan")), changes.clone()].into_iter().chain(build);
            let culprits = culprits.iter().filter(|_| side != "good" || !evidence.doubts_twin);
            Tracing {
                name: pair.name(&format!("{name}.traces")),
                inputs: own
                    .chain(outcomes.iter().chain(reductions).chain(culprits).cloned())
                    .collect(),
                arguments: tracer.iter().cloned().chain([choice]).collect(),
            }
        };
        let failing = tracing("failing", "bad", Some(bad.clone()), "--regressed".to_owned());
        let mut recording = Recording { failing, passing: Vec::new() };
        let mut jobs = if evidence.models { self.learning()? } else { Vec::new() };
        let bad_plan = plan("bad").reading([&changes, &bad]).reading(culprits);
        jobs.push(bad_plan.flag_if(options.library_calls, "library-calls"));
        for (number, _) in (1..).zip(&found.culprits).filter(|it| it.1.twin.is_some()) {
            let (name, twin) = (format!("twin-{number}"), number.to_string());
            jobs.push(plan(&name).reading(culprits).option("twin", &twin));
            recording.passing.push(tracing(&name, &name, None, format!("--twin={twin}")));
        }
        if let Some(good) = pair.good.filter(|_| evidence.good_run).map(Target::build) {
            engine.forget(&pair.name("good-all.traces"));
            jobs.push(plan("good").reading([&good]));
            recording.passing.push(tracing(
                "good-all",
                "good",
                Some(good),
                "--regressed".to_owned(),
            ));
        }
        jobs.push(recording.failing.dependences());
        engine.run("Tracing the failing run", &jobs)?;
        // The passing runs lie between the two failing ones, so that a clock differs in those too.
        let jobs = Vec::from_iter(recording.passing.iter().map(Tracing::dependences));
        engine.run("Tracing the passing run", &jobs)?;

        let models = ["invariants", "automata"]
            .map(|it| pair.name(it))
            .into_iter()
            .chain(self.shards(Side::Bad, "traces"));
        let mut inputs = Vec::from_iter(models.filter(|_| evidence.models));
        inputs.extend(recording.passing.iter().map(|it| it.name.clone()));
        inputs.extend(self.analysis.find_conditions(pair, found, reductions.as_ref())?);
        let known = self.analysis.outcomes(pair)?;
        let is_steady = |test: &str| {
            options.tracer != "breakpoints"
                && known
                    .iter()
                    .any(|it| it.test.name == test && it.regression() == Regression::Steady)
        };
        let long = recording.settle(engine, is_steady)?;
        Outputs(&options.running.out).write(
            &format!("jobs/{}", pair.name("recording.json")),
            &serde_json::to_vec(&recording)?,
        )?;

        let checked = pair.name(if options.no_rerun { "findings" } else { "unconfirmed" });
        let check = Job::new("check", &checked)
            .reading([changes, pair.name("failing.traces"), pair.name("again.traces")])
            .reading(pair.targets().into_iter().rev().map(Target::build))
            .reading(inputs.iter().chain(culprits));
        let confirm = Job::new("confirm", pair.name("findings"))
            .reading([&checked, &pair.name("bad-all.plan"), &bad])
            .reading(outcomes.iter().chain(reductions));
        let again = recording.failing.job(&pair.name("again.traces")).argument("--randomise");
        let mut watches = Sides::default();
        for _ in 0..WATCH_LIMIT {
            let surveys = recording.record_windows(engine, &long, &watches)?;
            let jobs = [again.clone().artifacts("windows", &surveys), check.clone()];
            let confirm = (!options.no_rerun).then(|| confirm.clone());
            rerun(engine, "Finding the chain", jobs.into_iter().chain(confirm))?;
            if long.is_empty() || options.no_rerun || !self.add_watches(&mut watches)? {
                break;
            }
        }
        Ok(())
    }

    /// For the chains that stop short at the start of a window. Returns whether any is new.
    fn add_watches(&self, watches: &mut Sides<BTreeSet<String>>) -> Result<bool> {
        let chains = Findings::read(&self.analysis.path(&self.pair.name("findings")))?.chains;
        let mut is_new = false;
        for chain in chains.chunk_by(|a, b| a.test == b.test).map(|own| &own[0]) {
            for side in Side::BOTH.into_iter().filter(|_| chain.flaw.is_some()) {
                let own = chain.inherited[side].as_ref().map(|it| watch_option(&chain.test, it));
                is_new |= own.is_some_and(|it| watches[side].insert(it));
            }
        }
        Ok(is_new)
    }

    fn shards(&self, side: Side, kind: &str) -> Vec<String> {
        let name = |shard| self.pair.name(&format!("{}-{shard}.{kind}", side.name()));
        (1..=self.analysis.shards).map(name).collect()
    }

    /// Traces the targets in the passing tests that reach them, on each version, and learns from the good one.
    fn learning(&self) -> Result<Vec<Job>> {
        let Planner { analysis, pair, culprits, .. } = *self;
        let (changes, coverage, options) =
            (pair.name("changes"), analysis.cover(pair)?, &analysis.options);
        let mut jobs = Vec::new();
        for target in pair.targets() {
            let (side, build) = (target.side, target.build());
            let plan = pair.name(&format!("{}.plan", side.name()));
            jobs.push(
                Job::new("script-gen", &plan)
                    .reading([&changes, &build].into_iter().chain(culprits))
                    .writing("script", format!("probes-{}.gdb", pair.name(side.name())))
                    .flag_if(options.library_calls, "library-calls"),
            );
            // The bad version's outcomes name the flaky tests.
            let [own, bad] = [side, Side::Bad].map(|it| analysis.shards_of(pair, it, "outcomes"));
            for (index, name) in self.shards(side, "traces").iter().enumerate() {
                let job = Job::new("trace-collect", name)
                    .reading([&plan, &build, &changes, &coverage[index], &own[index]])
                    .reading(culprits.iter().chain((side == Side::Good).then_some(&bad[index])));
                jobs.push(
                    job.option("tracer", &options.tracer).flag_if(side == Side::Bad, "passing"),
                );
            }
        }
        let [traces, invariants, sequences] =
            ["traces", "invariants", "sequences"].map(|it| self.shards(Side::Good, it));
        for index in 0..analysis.shards {
            jobs.push(Job::new("infer-invariants", &invariants[index]).reading([&traces[index]]));
            jobs.push(
                Job::new("infer-fsa", &sequences[index])
                    .reading([&traces[index]])
                    .argument("--partial"),
            );
        }
        jobs.push(Job::new("infer-invariants", pair.name("invariants")).reading(invariants));
        jobs.push(
            Job::new("infer-fsa", pair.name("automata")).reading(sequences).reading([changes]),
        );
        Ok(jobs)
    }
}
