//! Builds targets.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use whybroke_schemas::Artifact;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Side;
use whybroke_schemas::outcomes::Test;
use whybroke_test_runner::conceal;

use crate::analysis::Analysis;
use crate::decisions::Failure;
use crate::job::Job;
use crate::pair::{Flags, Pair, Scope, Target, Way};

impl Analysis {
    /// A draft borrows from the bad side of the `lender`.
    pub(crate) fn build(
        &mut self,
        targets: &[Target],
        lender: Option<Pair>,
    ) -> Result<Result<(), Failure>> {
        let mut due =
            Vec::from_iter(targets.iter().copied().filter(|it| !self.engine.has_run(&it.build())));
        let Some(&last) = due.last() else { return Ok(Ok(())) };
        let title = match (last.flags, last.scope, last.way) {
            (Flags::Rebuilt, ..) => {
                // A program may print when it was built, to the second.
                let nanos = SystemTime::UNIX_EPOCH.elapsed()?.subsec_nanos();
                std::thread::sleep(Duration::from_secs(1) - Duration::from_nanos(nanos.into()));
                "Building again, to see what differs by itself"
            }
            (Flags::Plain, ..) => "Building the plain way",
            (Flags::Stale, ..) => "Building what the failing tests run of the good version",
            (Flags::Draft | Flags::Lowered, ..) => "Building without optimisation",
            (Flags::Mixed | Flags::Optimised, ..) => "Building with optimisation, for tracing",
            (_, Scope::Parent | Scope::Commit(_), _) => "Building at the first bad commit",
            (_, _, Way::Lenient) => "Building without -Werror",
            _ if due.len() > 1 => "Building both versions",
            _ => "Building",
        };
        // With no watch, both builds may write the same files outside, and the bad one's must stand.
        let later = due.split_off(if self.is_watched() { due.len() } else { 1 });
        for group in [due, later].into_iter().filter(|it| !it.is_empty()) {
            group.iter().try_for_each(|it| self.export(*it))?;
            let jobs = Vec::from_iter(group.iter().map(|it| self.building(*it, lender)));
            if let Err((index, manner, error)) = self.engine.attempt(title, &jobs)? {
                let side = group[index].side;
                let version = self.good.as_ref().map(|_| format!("{} version", side.name()));
                let what = version.as_deref().unwrap_or("project");
                let message = format!("the {what} does not build: {error:#}");
                return Ok(Err(Failure { side, manner, message }));
            }
        }
        Ok(Ok(()))
    }

    fn building(&self, target: Target, lender: Option<Pair>) -> Job {
        let (options, Target { flags, way, .. }) = (&self.options, target);
        let script = options.build.as_deref().unwrap_or_default();
        let script = if way == Way::Recorded { Test::recording(script) } else { script.to_owned() };
        let lender = lender.filter(|_| matches!(flags, Flags::Stale | Flags::Draft));
        let lent = lender.iter().flat_map(|it| {
            self.shards_of(*it, Side::Bad, "outcomes").into_iter().chain([it.bad.build()])
        });
        Job::new("build", target.build())
            .argument(self.workspace.source(target.scope, target.side))
            .option("slot", self.workspace.trees.join(self.slot(target)))
            .options("configure", options.configure.as_deref().map(conceal))
            .option("build", conceal(&script))
            .number("build-timeout", options.build_timeout)
            .flag_if(target.has_own_flags() || flags == Flags::Optimised, "keep-optimisation")
            .flag_if(target.has_own_flags(), "lean")
            .flag_if(way == Way::Lenient, "ignore-warnings")
            .flag_if(flags == Flags::Plain || options.plain, "plain")
            .flag_if(flags == Flags::Rebuilt, "clean")
            .flag_if(flags == Flags::Stale, "stale")
            .artifacts("draft", lent)
            .options("optimise", self.searches.optimised.iter().filter(|_| flags == Flags::Mixed))
    }

    /// A commit and its parent are built where they already stand.
    fn slot(&self, target: Target) -> String {
        let (side, first_bad) = (target.side, self.first_bad(target.scope));
        let standing = first_bad.filter(|_| target.has_own_flags()).and_then(|it| {
            let is_outer =
                if side == Side::Good { it.follows_good_version } else { it.is_bad_version };
            it.slots[side].clone().or(is_outer.then(|| Target::own(side, target.way).slot()))
        });
        standing.unwrap_or(target.slot())
    }

    fn export(&mut self, Target { scope, side, .. }: Target) -> Result<()> {
        let Some(first_bad) = self.first_bad(scope) else { return Ok(()) };
        let id = match side {
            Side::Good => Some(&first_bad.parent[..]),
            Side::Bad => {
                first_bad.commit.as_ref().map(|it| &it.id[..]).filter(|_| !first_bad.is_bad_version)
            }
        };
        self.workspace.export_commit((scope, side), &self.bad, id, &[], &self.suite)
    }

    pub(crate) fn built(&self, target: Target) -> Result<Build> {
        Build::read(&self.path(&target.build()))
    }

    /// With no watch, nobody knows what a build has left outside its copy. It should be the bad version's.
    pub(crate) fn leave_bad_version_built(&self) -> Result<()> {
        let last =
            whybroke_builder::last_built(&self.workspace.trees).filter(|_| !self.is_watched());
        if last.is_some_and(|it| !it.ends_with(self.own.bad.slot())) {
            let job = Job { name: "last.build".to_owned(), ..self.building(self.own.bad, None) };
            self.engine.run("Building the bad version last", &[job])?;
        }
        Ok(())
    }
}
