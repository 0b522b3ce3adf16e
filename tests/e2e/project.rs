//! A scratch project, and the ways to run our executables on it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;

pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

pub fn executables() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_whybroke")).parent().unwrap()
}

/// Whether to try every round and compiler, as `make bench` does. CI has time for a part of them.
pub fn is_thorough() -> bool {
    std::env::var_os("WHYBROKE_THOROUGH").is_some()
}

/// All of these compilers if the run is thorough. Otherwise the cases share them out by their names.
pub fn compilers_for<T>(case: &str, mut compilers: Vec<T>) -> Vec<T> {
    if !is_thorough() {
        let first = case.len() % compilers.len();
        compilers.rotate_left(first);
        compilers.truncate(1);
    }
    compilers
}

pub struct Project {
    scratch: TempDir,
    pub root: PathBuf,
}

impl Project {
    pub fn new() -> Project {
        Project::named("project")
    }

    pub fn named(name: &str) -> Project {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap().join(name);
        fs::create_dir(&root).unwrap();
        Project { scratch, root }
    }

    /// A git repository with these files committed and tagged `good`.
    pub fn with_good(files: &[(&str, &str)]) -> Project {
        let project = Project::new();
        project.tag_good(files);
        project
    }

    pub fn tag_good(&self, files: &[(&str, &str)]) {
        files.iter().for_each(|(path, text)| self.write(path, text));
        self.sh("git init -q -b main");
        self.commit("good");
        self.sh("git tag good");
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    pub fn edit(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert_eq!(text.matches(old).count(), 1, "{old} in {path}");
        self.write(path, text.replace(old, new));
    }

    /// Returns the commit's id.
    pub fn commit(&self, message: &str) -> String {
        let script = format!("git add -A && git commit -qm '{message}' && git rev-parse HEAD");
        self.sh(&script).trim().to_owned()
    }

    /// A shell in the project, with our executables first on PATH and a cache of its own.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        let path = format!("{}:{}", executables().display(), std::env::var("PATH").unwrap());
        command.args(["-c", script]).current_dir(&self.root).env("PATH", path);
        command.env("XDG_CACHE_HOME", self.scratch.path().join("cache"));
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("EMAIL", "tests@example.invalid");
        command.env("GIT_AUTHOR_NAME", "tests").env("GIT_COMMITTER_NAME", "tests");
        // Cargo sets this, and each program would then look for each library in its folders.
        command.env_remove("LD_LIBRARY_PATH");
        command.env_remove("MAKEFLAGS").env_remove("MAKELEVEL");
        command
    }

    /// Returns the standard output of a script that must succeed.
    pub fn sh(&self, script: &str) -> String {
        let Output { status, stdout, stderr } = self.shell(script).output().unwrap();
        let stdout = String::from_utf8_lossy(&stdout).into_owned();
        assert!(status.success(), "{script}\n{stdout}{}", String::from_utf8_lossy(&stderr));
        stdout
    }

    /// Checks that a script ends with this status, and with a short error that has these phrases.
    pub fn refuses(&self, script: &str, status: i32, phrases: &[&str]) {
        let output = self.shell(script).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{script}\n{stderr}");
        assert!(!stderr.contains("panicked") && stderr.lines().count() < 16, "{stderr}");
        assert!(phrases.iter().all(|phrase| stderr.contains(phrase)), "{phrases:?} in {stderr}");
    }

    /// Runs `whybroke analyze` with these options, and returns its JSON report.
    pub fn analyze(&self, options: &str) -> Value {
        self.sh(&format!("whybroke analyze {options}"));
        self.json("whybroke-out/report.json")
    }

    /// The first failure of that report, once GDB has tested all that its chain claims.
    pub fn explain(&self, options: &str) -> Value {
        let mut report = self.analyze(options);
        self.check_claims("");
        report["failures"][0].take()
    }

    /// Runs the checker on the last analysis, with these arguments, and returns what it prints.
    pub fn check_claims(&self, arguments: &str) -> String {
        let (checker, whybroke) =
            (format!("{REPOSITORY}/tests/bench/claims.py"), "$(command -v whybroke)");
        self.sh(&format!("python3 -B '{checker}' \"{whybroke}\" whybroke-out {arguments}"))
    }

    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    pub fn show_json(&self, artifact: &str) -> Value {
        serde_json::from_str(&self.sh(&format!("whybroke show --json {artifact}"))).unwrap()
    }

    /// Where the copy is that this artifact tells of.
    pub fn built_root(&self, build: &str) -> String {
        self.show_json(build)["root"].as_str().unwrap().to_owned()
    }

    /// The content and time of every file but our output, git's own included.
    pub fn snapshot(&self) -> BTreeMap<PathBuf, (Vec<u8>, std::time::SystemTime)> {
        let walk = WalkDir::new(&self.root).into_iter();
        let entries = walk.filter_entry(|it| it.file_name() != "whybroke-out").map(Result::unwrap);
        let state =
            |path: &Path| (fs::read(path).unwrap(), path.metadata().unwrap().modified().unwrap());
        entries
            .filter(|it| it.file_type().is_file())
            .map(|it| (it.path().into(), state(it.path())))
            .collect()
    }
}

/// Each hunk of a failure's culprit, as `file:line`.
pub fn culprit(failure: &Value) -> Vec<String> {
    let hunks = failure["culprit"]["hunks"].as_array().unwrap_or_else(|| panic!("{failure:#}"));
    hunks.iter().map(|it| format!("{}:{}", it["file"].as_str().unwrap(), it["line"])).collect()
}

/// Each step of a failure's chain, as `kind function:line text`.
pub fn chain(failure: &Value) -> Vec<String> {
    let step = |it: &Value| {
        let [kind, function, text] =
            ["kind", "function", "text"].map(|key| it[key].as_str().unwrap());
        format!("{kind} {function}:{} {text}", it["line"])
    };
    failure["chain"].as_array().unwrap().iter().map(step).collect()
}

/// The same without the origins, so that it starts at the change.
pub fn from_change(failure: &Value) -> Vec<String> {
    let roles = failure["chain"].as_array().unwrap().iter().map(|step| &step["role"]);
    chain(failure)
        .into_iter()
        .zip(roles)
        .filter(|(_, role)| *role != "origin")
        .map(|(step, _)| step)
        .collect()
}

/// Whether a process that has `word` in its command line is alive.
pub fn is_running(word: &str) -> bool {
    let lines =
        fs::read_dir("/proc").unwrap().flatten().flat_map(|it| fs::read(it.path().join("cmdline")));
    lines.into_iter().any(|line| String::from_utf8_lossy(&line).contains(word))
}

/// The limit only keeps a broken test from hanging.
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(150), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
