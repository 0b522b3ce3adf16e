//! One run of one stage, as any scheduler could make it.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::Duration;

use whybroke_cli::{RECEIPT, Receipt, WORKSPACE};
use whybroke_schemas::Artifact;

/// Artifacts have generated names, relative to the output folder, because Make cannot take spaces.
#[derive(Clone, Debug, Default)]
pub(crate) struct Job {
    /// Also the name of its artifact and of its log.
    pub name: String,
    pub stage: &'static str,
    /// The names of the artifacts that it reads.
    pub inputs: Vec<String>,
    pub arguments: Vec<OsString>,
    /// What else it writes in the output folder.
    pub other_output: Option<String>,
    pub is_trial: bool,
}

pub(crate) fn artifact(name: &str) -> String {
    format!("artifacts/{name}")
}

impl Job {
    pub(crate) fn new(stage: &'static str, name: impl Into<String>) -> Job {
        Job { name: name.into(), stage, ..Job::default() }
    }

    pub(crate) fn reading(mut self, inputs: impl IntoIterator<Item = impl AsRef<str>>) -> Job {
        self.inputs.extend(inputs.into_iter().map(|name| name.as_ref().to_owned()));
        self
    }

    pub(crate) fn argument(mut self, argument: impl Into<OsString>) -> Job {
        self.arguments.push(argument.into());
        self
    }

    /// Joined with `=`, so that a value may start with a dash.
    pub(crate) fn option(self, name: &str, value: impl AsRef<OsStr>) -> Job {
        self.argument(OsString::from_iter([OsStr::new(&format!("--{name}=")), value.as_ref()]))
    }

    /// Once for each of the values, which may be an `Option`.
    pub(crate) fn options(self, name: &str, values: impl IntoIterator<Item: AsRef<OsStr>>) -> Job {
        values.into_iter().fold(self, |job, value| job.option(name, value))
    }

    /// For an option that names artifacts.
    pub(crate) fn artifacts(self, name: &str, names: impl IntoIterator<Item: AsRef<str>>) -> Job {
        self.options(name, names.into_iter().map(|it| artifact(it.as_ref())))
    }

    pub(crate) fn number(self, name: &str, value: Option<impl ToString>) -> Job {
        self.options(name, value.map(|it| it.to_string()))
    }

    pub(crate) fn seconds(self, name: &str, time: Option<Duration>) -> Job {
        self.number(name, time.map(|it| it.as_secs_f64()))
    }

    /// For an option that names a second file to write.
    pub(crate) fn writing(self, name: &str, file: String) -> Job {
        Job { other_output: Some(file.clone()), ..self }.option(name, file)
    }

    pub(crate) fn flag_if(self, on: bool, name: &str) -> Job {
        if on { self.argument(format!("--{name}")) } else { self }
    }

    pub(crate) fn log(&self) -> String {
        format!("logs/{}.log", self.name)
    }

    pub(crate) fn script(&self) -> String {
        format!("jobs/{}.sh", self.name)
    }

    pub(crate) fn can_be_farmed(&self, with_builds: bool) -> bool {
        self.is_trial
            || with_builds && ["build", "ddmin", "mix"].contains(&self.stage)
            || ["run-tests", "trace-collect", "infer-invariants", "infer-fsa"].contains(&self.stage)
    }

    /// An artifact appears only once it is whole.
    pub(crate) fn is_done(&self, out: &Path) -> bool {
        out.join(artifact(&self.name)).exists()
    }

    pub(crate) fn receipt_file(&self) -> String {
        format!("jobs/{}.receipt", self.name)
    }

    /// Empty if the stage has not ended, or was killed.
    pub(crate) fn receipt(&self, out: &Path) -> Receipt {
        Receipt::read(&out.join(self.receipt_file())).unwrap_or_default()
    }

    /// The program and its arguments, to run in the output folder.
    pub(crate) fn command_line(
        &self,
        threads: usize,
        workspace: &Path,
        cache: Option<&Path>,
    ) -> anyhow::Result<Vec<OsString>> {
        let program = whybroke_process::sibling(&format!("whybroke-{}", self.stage))?;
        let files = self.inputs.iter().map(|name| artifact(name));
        let ours = files.chain([format!("-j{threads}"), "-o".to_owned(), artifact(&self.name)]);
        let job = self.clone().option(RECEIPT, self.receipt_file()).option(WORKSPACE, workspace);
        let words = job.options("cache", cache).arguments.into_iter().chain(ours.map(Into::into));
        Ok([program.into()].into_iter().chain(words).collect())
    }
}
