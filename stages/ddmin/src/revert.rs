//! Builds the twin of a revert, and finds what the revert does to the other tests.

use anyhow::Result;
use rayon::prelude::*;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Hunk;
use whybroke_schemas::culprits::Twin;
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::Outcome;
use whybroke_variants::{Response, VariantBuilder};

use crate::cause::Investigation;
use crate::experiment::Experiment;

pub(crate) struct Revert {
    pub hunks: Vec<Hunk>,
    pub minimal: bool,
    pub twin: Option<Twin>,
}

impl Revert {
    pub(crate) fn breaks(&self) -> &[String] {
        self.twin.as_ref().map_or(&[], |twin| &twin.breaks)
    }
}

impl Investigation<'_> {
    /// With a twin as the search builds it, if the budget allows.
    pub(crate) fn revert(
        &self,
        experiment: &Experiment,
        hunks: Vec<Hunk>,
        minimal: bool,
    ) -> Result<Revert> {
        let (builder, seat) = (experiment.builder, experiment.seat(0));
        let tree = self.variants.reverting(&Vec::from_iter(&hunks)).tree;
        let mut build = builder.standing(seat, tree.digest());
        // With no passing test, there is nothing to learn from it.
        if build.is_none()
            && !self.setting.passing.is_empty()
            && self.setting.builds_left().is_none_or(|it| it > 1)
        {
            build = builder.build(seat, &tree, "the revert", experiment.budget.deadline)?;
        }
        let twin = build.map(|it| self.twin(builder, it, &hunks)).transpose()?;
        Ok(Revert { twin, hunks, minimal })
    }

    /// Builds the twin from clean with the project's own flags. `None` unless the test passes there.
    pub(crate) fn checked(
        &self,
        experiment: &Experiment,
        Revert { hunks, minimal, .. }: Revert,
    ) -> Result<Option<Revert>> {
        let (checker, tree) =
            (&self.setting.checker, self.variants.reverting(&Vec::from_iter(&hunks)).tree);
        println!("checking the answer with a clean build");
        let Some(build) =
            checker.build(experiment.seat(0), &tree, "the revert, from clean", None)?
        else {
            return Ok(None);
        };
        if checker.prove(&build, experiment.target)? != Response::PASSES {
            return Ok(None);
        }
        let measurement = checker.measurement(&build, experiment.target);
        let twin = Twin { measurement, ..self.twin(checker, build, &hunks)? };
        Ok(Some(Revert { twin: Some(twin), hunks, minimal }))
    }

    /// The twin's run is compared with the bad version's, so the two must be built alike.
    pub(crate) fn traceable(
        &self,
        experiment: &Experiment,
        revert: &Revert,
    ) -> Result<Option<Twin>> {
        let builder = self.setting.tracer.as_ref().unwrap_or(&self.setting.searcher);
        let Some(twin) = &revert.twin else {
            return Ok(None);
        };
        if twin.build.recipe == builder.base.recipe {
            return Ok(Some(twin.clone()));
        }
        let tree = self.variants.reverting(&Vec::from_iter(&revert.hunks)).tree;
        // Rates and costs say nothing of a build with other flags.
        let is_steady = experiment.target.regression() == Regression::Steady;
        let (seat, label) = (experiment.seat(0), "the revert, for tracing");
        match builder.build_for(seat, &tree, label, None, &[experiment.target])? {
            Some(build)
                if !is_steady || builder.prove(&build, experiment.target)? == Response::PASSES =>
            {
                Ok(Some(Twin { build, ..twin.clone() }))
            }
            _ => Ok(None),
        }
    }

    /// The passing tests that a revert of these hunks could break.
    pub(crate) fn at_risk(&self, hunks: &[Hunk]) -> Vec<&Outcome> {
        let reach = &self.setting.reach;
        let reaches = reach.of(self.variants.changes, hunks);
        let passing = self.setting.passing.iter().copied();
        passing.filter(|it| reaches(&it.test.name) || !reach.saw(&it.test.name)).collect()
    }

    fn twin(&self, builder: &VariantBuilder, build: Build, hunks: &[Hunk]) -> Result<Twin> {
        let tests = self.at_risk(hunks);
        let responses: Vec<Response> =
            tests.par_iter().map(|it| builder.run(&build, it)).collect::<Result<_>>()?;
        let broken = tests.iter().zip(responses).filter(|it| it.1 != Response::PASSES);
        Ok(Twin {
            breaks: broken.map(|it| it.0.test.name.clone()).collect(),
            build,
            measurement: None,
        })
    }

    /// A test that a part of the revert already cures has a cause of its own.
    pub(crate) fn shares_cause(
        &self,
        searcher: &VariantBuilder,
        test: &Outcome,
        revert: &Revert,
    ) -> Result<bool> {
        let tree = self.variants.reverting(&Vec::from_iter(&revert.hunks)).tree.digest();
        let response = match &revert.twin {
            Some(twin) => Some(self.setting.checker.run(&twin.build, test)?),
            None if tree == self.variants.changes.trees.good => Some(Response::PASSES),
            None => searcher.recall(tree, test),
        };
        Ok(response == Some(Response::PASSES)
            && (!revert.minimal || self.is_minimal_for(searcher, test, &revert.hunks)))
    }

    /// Whether the test passed in none of the trials that left one hunk out.
    pub(crate) fn is_minimal_for(
        &self,
        searcher: &VariantBuilder,
        test: &Outcome,
        hunks: &[Hunk],
    ) -> bool {
        (0..hunks.len()).all(|out| {
            let rest: Vec<&Hunk> = hunks[..out].iter().chain(&hunks[out + 1..]).collect();
            searcher.recall(self.variants.reverting(&rest).tree.digest(), test)
                != Some(Response::PASSES)
        })
    }
}
