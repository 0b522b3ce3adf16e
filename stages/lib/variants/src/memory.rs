//! What is known of the variants: from this analysis, and from earlier ones.

use std::collections::{BTreeSet, HashMap};

use whybroke_builder::Start;
use whybroke_schemas::Digest;
use whybroke_schemas::build::Build;
use whybroke_schemas::footprint::Dependency;
use whybroke_schemas::measures::Measurement;
use whybroke_schemas::outcomes::{Class, Outcome};
use whybroke_test_runner::Samples;

use crate::{Response, VariantBuilder};

#[derive(Default)]
pub(crate) struct Memory {
    pub failed_builds: HashMap<Digest, String>,
    /// By sources and test. These come from this analysis.
    pub responses: HashMap<(Digest, String), Response>,
    /// What each variant's build has read beyond its sources and the base has not, if that is known.
    outside: HashMap<Digest, Option<Vec<Dependency>>>,
    pub samples: HashMap<Digest, Samples>,
    pub measurements: HashMap<Digest, Measurement>,
    /// What each slot holds now.
    pub standing: HashMap<String, Build>,
    warnings: HashMap<Digest, BTreeSet<String>>,
    pub adopted: Option<Build>,
    /// The units that drafts have turned out to need.
    pub entered: BTreeSet<String>,
    pub builds: u64,
}

impl VariantBuilder {
    pub fn recall(&self, tree: Digest, test: &Outcome) -> Option<Response> {
        let earlier = |test| {
            let (response, outside): (Response, Vec<Dependency>) =
                self.cache.get(self.key(tree, test))?;
            whybroke_cache::hold(&self.base.root, &outside).then_some(response)
        };
        self.recall_of_now(tree, test).or_else(|| earlier(None)).or_else(|| earlier(Some(test)))
    }

    /// Only what this analysis has seen, in this job or in another.
    pub fn recall_of_now(&self, tree: Digest, test: &Outcome) -> Option<Response> {
        let memory = self.memory();
        let failed = memory.failed_builds.get(&tree).cloned().map(Response::NoBuild);
        let known =
            failed.or_else(|| memory.responses.get(&(tree, test.test.name.clone())).cloned());
        let of_job = |test| self.cache.get(self.cache.key_for_now(&self.key(tree, test)));
        known.or_else(|| [None, Some(test)].into_iter().find_map(of_job))
    }

    /// What the compilers have warned of in these sources. Empty unless they have been built.
    pub fn warnings(&self, tree: Digest) -> BTreeSet<String> {
        let known = self.memory().warnings.get(&tree).cloned();
        known.or_else(|| self.cache.get(self.warnings_key(tree))).unwrap_or_default()
    }

    pub(crate) fn note_warnings(&self, build: &Build) {
        if !build.warnings.is_empty() {
            self.cache.put(self.warnings_key(build.tree), build.warnings.clone());
            self.memory().warnings.insert(build.tree, build.warnings.clone());
        }
    }

    fn warnings_key(&self, tree: Digest) -> Digest {
        self.cache.key(&("warnings", self.key(tree, None)))
    }

    pub(crate) fn note_build(&self, tree: Digest, mut outside: Option<Vec<Dependency>>) {
        outside
            .iter_mut()
            .for_each(|all| all.retain(|it| self.base.outside.binary_search(it).is_err()));
        self.memory().outside.insert(tree, outside);
    }

    /// `of_run` is what the test has read beyond the sources, if the watch has accounted for it all.
    pub(crate) fn keep(
        &self,
        tree: Digest,
        test: Option<&Outcome>,
        response: Response,
        of_run: Option<Vec<Dependency>>,
    ) {
        // The report rests on each run of a regressed test on a clean build, and names each test that a revert breaks.
        let is_claim = test.is_some_and(|it| match it.class() {
            Class::Regressed => self.start == Start::Clean,
            _ => response != Response::PASSES,
        });
        let of_build = self.memory().outside.get(&tree).cloned().flatten();
        let outside = of_build.zip(of_run).map(|(build, run)| [build, run].concat());
        // What lies around a variant's slot cannot be asked again once another is built there.
        let outside = outside.filter(|all| !is_claim && all.iter().all(|it| it.touch.is_outside()));
        let key = self.key(tree, test);
        if outside.is_none() || test.is_none_or(|it| it.class() == Class::Regressed) {
            self.cache.put(self.cache.key_for_now(&key), response.clone());
        }
        outside.into_iter().for_each(|it| self.cache.put(key, (response.clone(), it)));
    }
}
