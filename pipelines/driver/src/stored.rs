//! The last analysis in an output folder, as `why` and `verify` need it.

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use whybroke_cli::Outputs;
use whybroke_schemas::Artifact;
use whybroke_schemas::build::Build;
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::findings::{Basis, Chain, Findings};

use crate::engine::Engine;
use crate::job::artifact;
use crate::options::{Executor, Running};
use crate::workspace::Workspace;

const INDEX: &str = "jobs/analysis.json";

/// Names the artifacts that hold the results.
#[derive(Serialize, Deserialize)]
pub(crate) struct Index {
    /// Of the bad version, with the project's own flags.
    pub build: String,
    pub outcomes: Vec<String>,
    pub suite: String,
    /// All that the report has read.
    pub published: Vec<String>,
    /// What `--bad` has named, if that is a folder.
    pub folder: Option<String>,
    pub slower: Option<f64>,
}

impl Index {
    pub(crate) fn write(&self, out: &Path) -> Result<()> {
        Outputs(out).write(INDEX, &serde_json::to_vec_pretty(self)?)
    }
}

pub(crate) struct Stored {
    out: PathBuf,
    pub index: Index,
    /// Those of `report.json`.
    pub failures: Vec<Value>,
}

/// A chain that comes from two runs. It holds the names of the artifacts of its pair of versions.
pub(crate) struct Explanation {
    pub chain: Chain,
    prefix: String,
    pub passing: String,
    pub build: String,
}

impl Explanation {
    pub(crate) fn name(&self, plain: &str) -> String {
        format!("{}{plain}", self.prefix)
    }
}

impl Stored {
    pub(crate) fn open(out: &Path) -> Result<Stored> {
        let read = |name: &str| fs::read(out.join(name)).ok();
        let (index, report) = read(INDEX).zip(read("report.json")).with_context(|| {
            format!(
                "{} holds no analysis; run `whybroke analyze` first, or name its folder with --out",
                out.display()
            )
        })?;
        let damaged = || {
            format!("the analysis in {} is damaged; run `whybroke analyze` again", out.display())
        };
        let mut report: Value = serde_json::from_slice(&report).with_context(damaged)?;
        let failures = report.get_mut("failures").map(Value::take).unwrap_or_default();
        Ok(Stored {
            out: out.to_owned(),
            index: serde_json::from_slice(&index).with_context(damaged)?,
            failures: serde_json::from_value(failures).with_context(damaged)?,
        })
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.out.join(artifact(name))
    }

    /// The path of an artifact that is about to be written.
    pub(crate) fn claim(&self, name: &str) -> Result<PathBuf> {
        Outputs(&self.out).claim(&artifact(name))
    }

    pub(crate) fn read<A: Artifact>(&self, name: &str) -> Result<A> {
        A::read(&self.path(name))
    }

    pub(crate) fn build(&self) -> Result<Build> {
        self.read(&self.index.build)
    }

    pub(crate) fn read_job_file<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let path = self.out.join("jobs").join(name);
        let damaged = || format!("cannot read {}; run `whybroke analyze` again", path.display());
        serde_json::from_slice(&fs::read(&path).with_context(damaged)?).with_context(damaged)
    }

    /// To run more jobs on this machine, in the copies that the analysis has built.
    pub(crate) fn engine(
        &self,
        cache: Option<PathBuf>,
        jobs: Option<NonZeroUsize>,
    ) -> Result<(Workspace, Engine)> {
        let (configured, bad) = (crate::config::options(&[])?.running, self.build()?);
        ensure!(
            bad.source.exists(),
            "the cache no longer holds the bad version; run `whybroke analyze` again"
        );
        let running = Running {
            // The copies lie in `CACHE/trees/KEY`.
            cache: cache.or(bad.source.ancestors().nth(3).map(Path::to_owned)),
            jobs: jobs.or(configured.jobs),
            executor: Executor::Local,
            no_cache: configured.no_cache || bad.recipe.is_plain,
            print_jobs: false,
            out: self.out.clone(),
            ..configured
        };
        let workspace = Workspace::open(&running, &std::env::current_dir()?)?;
        let engine = Engine::new(&workspace, &running)?;
        Ok((workspace, engine))
    }

    /// The published artifacts with this plain name, of all pairs of versions.
    pub(crate) fn all<'s>(&'s self, plain: &'s str) -> impl Iterator<Item = &'s String> {
        self.index.published.iter().filter(move |it| it.ends_with(plain))
    }

    /// `None` if no runs of the failure's first test were compared.
    pub(crate) fn explanation(&self, failure: &Value) -> Result<Option<Explanation>> {
        for name in self.all("findings") {
            let chains = self.read::<Findings>(name)?.chains;
            let Some(chain) = chains.into_iter().find(|it| it.test == failure["tests"][0]) else {
                continue;
            };
            let prefix = name.trim_end_matches("findings").to_owned();
            let culprits: Culprits = self.read(&format!("{prefix}culprits")).unwrap_or_default();
            let twin = culprits
                .of(&chain.test)
                .filter(|it| it.1.twin.is_some() && chain.basis != Basis::Good);
            let passing = twin.map_or(format!("{prefix}good-all.traces"), |it| {
                format!("{prefix}twin-{}.traces", it.0)
            });
            let is_own = |it: &&String| {
                it.starts_with(&prefix) && it.starts_with("commit-") != prefix.is_empty()
            };
            let build = self.all("bad.build").find(is_own).unwrap_or(&self.index.build).clone();
            return Ok(self.path(&passing).exists().then_some(Explanation {
                chain,
                prefix,
                passing,
                build,
            }));
        }
        Ok(None)
    }
}
