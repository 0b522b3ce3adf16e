//! Runs SPIN and its verifier on one model, and reads what they print.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tempfile::TempDir;
use whybroke_process::Finished;
use whybroke_schemas::impact::Interaction;
use whybroke_schemas::outcomes::End;
use whybroke_wording::{ending, printable};

const MEGABYTES: u32 = 2048;
/// The time limit for running SPIN itself, and for compiling the verifier.
const TOOL_TIME: Duration = Duration::from_secs(300);
/// The messages by which the verifier says that its search was incomplete.
const GAPS: &[&str] = &["depth too small", "out of memory", "reached -DMEMLIM", "VECTORSZ"];

pub(crate) struct Spin {
    spin: PathBuf,
    compiler: PathBuf,
    /// The time limit for each search.
    time: Duration,
}

/// A model, and its compiled verifier.
pub(crate) struct Verifier<'s> {
    spin: &'s Spin,
    folder: TempDir,
    defines: Vec<&'static str>,
    depth: usize,
}

/// How one run ends.
pub(crate) struct ModelRun {
    pub scenario: usize,
    /// Whether the run skipped some choices that a complete run would have made.
    pub is_cut: bool,
    /// For each affected node, the edge that has brought the defect.
    pub causes: Vec<usize>,
}

pub(crate) enum Answer {
    Holds,
    Violated(Vec<Interaction>),
    Incomplete,
}

impl Spin {
    pub(crate) fn find(time: Duration) -> Result<Spin> {
        let Some(spin) = whybroke_process::find_on_path("spin") else {
            bail!(
                "spin is not on PATH, and is needed to verify the model; install it, as with `apt-get install spin`"
            );
        };
        // SPIN runs gcc as its preprocessor in any case.
        Ok(Spin { spin, compiler: whybroke_process::require("gcc", "by SPIN")?, time })
    }

    /// `size` is the number of nodes and edges. With `every_run`, the model's LTL claim is checked.
    pub(crate) fn compile(
        &self,
        model: &str,
        size: usize,
        every_run: bool,
    ) -> Result<Verifier<'_>> {
        let (defines, depth) =
            (Vec::from_iter(every_run.then_some("-DEVERY_RUN")), 10_000 + 30 * size);
        let verifier = Verifier { spin: self, folder: tempfile::tempdir()?, defines, depth };
        std::fs::write(verifier.folder.path().join("model.pml"), model)?;
        verifier.spin(&["-a"])?;
        let limits = [format!("-DMEMLIM={MEGABYTES}"), format!("-DVECTORSZ={}", 1024 + 24 * size)];
        let mut arguments = vec!["-w", "-o", "pan", "pan.c", &limits[0], &limits[1]];
        arguments.extend((!every_run).then_some("-DSAFETY"));
        verifier.tool(&self.compiler, &arguments)?;
        Ok(verifier)
    }
}

impl Verifier<'_> {
    /// Returns the outcome of each run, and whether the search was complete.
    pub(crate) fn outcomes(&self) -> Result<(Vec<ModelRun>, bool)> {
        let (text, is_complete) = self.search("-E")?;
        let outcome = |line: &str| {
            let numbers = line
                .strip_prefix("outcome ")?
                .strip_suffix('\n')?
                .split(' ')
                .map(|it| it.parse().ok());
            match &numbers.collect::<Option<Vec<usize>>>()?[..] {
                [scenario, cut, causes @ ..] => Some(ModelRun {
                    scenario: *scenario,
                    is_cut: *cut > 0,
                    causes: causes.to_vec(),
                }),
                _ => None,
            }
        };
        Ok((
            text.split_inclusive('\n').filter_map(outcome).collect(),
            is_complete && text.contains("errors: 0"),
        ))
    }

    /// Checks the LTL claim if the model has one, for which the verifier needs `-a`. Otherwise it
    /// checks that no process is left blocked.
    pub(crate) fn check(&self) -> Result<Answer> {
        let (text, is_complete) =
            self.search(if self.defines.is_empty() { "-c1" } else { "-a" })?;
        // The verifier exits with 0 whatever it finds, so the answer is read from its output.
        let violations = [
            "invalid end state (at",
            "acceptance cycle (at",
            "assertion violated",
            "end state in claim",
        ];
        Ok(if violations.iter().any(|it| text.contains(it)) {
            Answer::Violated(interactions(&self.spin(&["-t"])?))
        } else if is_complete && text.contains("errors: 0") {
            Answer::Holds
        } else {
            Answer::Incomplete
        })
    }

    pub(crate) fn simulate(&self, seed: u32) -> Result<Vec<Interaction>> {
        Ok(interactions(&self.spin(&["-DEVERY_RUN", &format!("-n{seed}")])?))
    }

    fn search(&self, mode: &str) -> Result<(String, bool)> {
        let arguments = [mode, "-n", "-w20", &format!("-m{}", self.depth)];
        let Finished { end, stdout, .. } =
            self.run(&self.folder.path().join("pan"), &arguments, self.spin.time)?;
        let text = String::from_utf8_lossy(&stdout).into_owned();
        let is_complete = end == End::Exited(0) && !GAPS.iter().any(|it| text.contains(it));
        Ok((text, is_complete))
    }

    fn spin(&self, arguments: &[&str]) -> Result<String> {
        self.tool(&self.spin.spin, &[&self.defines, arguments, &["model.pml"]].concat())
    }

    fn tool(&self, program: &PathBuf, arguments: &[&str]) -> Result<String> {
        let Finished { end, stdout, stderr, .. } = self.run(program, arguments, TOOL_TIME)?;
        let text = printable([stdout, stderr].concat());
        let complaint =
            text.lines().find(|it| it.to_lowercase().contains("error")).unwrap_or_default();
        ensure!(
            end == End::Exited(0),
            "{} {} on the model: {complaint:.300}",
            program.display(),
            ending(end)
        );
        Ok(text)
    }

    fn run(&self, program: &PathBuf, arguments: &[&str], time: Duration) -> Result<Finished> {
        whybroke_process::run(
            whybroke_process::guarded(program, self.folder.path())?.args(arguments),
            time,
        )
    }
}

fn interactions(output: &str) -> Vec<Interaction> {
    let read = |line: &str| {
        let (edge, message) = line.trim().strip_prefix("edge ")?.split_once(' ')?;
        Some(Interaction { edge: edge.parse().ok()?, is_defect: message == "defect" })
    };
    output.lines().filter_map(read).collect()
}
