//! How each build system configures, builds and tests a project.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use regex::Regex;
use whybroke_sources::Version;

/// In each copy. No project has sources in a folder of this name.
const BUILD_FOLDER: &str = "whybroke-build";
const JOBS: &str = "-j$(nproc)";
const TEST_GOALS: [&str; 3] = ["check", "test", "tests"];

pub(super) struct System {
    pub name: &'static str,
    pub keys: Vec<(&'static str, String)>,
    pub advice: Option<&'static str>,
}

/// The first of the build systems that the project has, and the names of the others.
pub(super) fn detect(project: &Path) -> Result<(System, Vec<&'static str>)> {
    let has = |names: &[&str]| names.iter().any(|it| project.join(it).is_file());
    let has_configure = has(&["configure.ac", "configure.in", "configure"]);
    let present = [
        ("CMake", has(&["CMakeLists.txt"])),
        ("Meson", has(&["meson.build"])),
        ("autotools", has(&["configure.ac", "configure.in"]) && has(&["Makefile.am"])),
        (
            "Make",
            (has_configure || has(&["GNUmakefile", "makefile", "Makefile"]))
                && !has(&["Makefile.am"]),
        ),
    ];
    let present = Vec::from_iter(present.into_iter().filter(|it| it.1).map(|it| it.0));
    let Some((&name, others)) = present.split_first() else {
        bail!(
            "there is no CMakeLists.txt, meson.build, configure.ac or Makefile here; run this in the project's root, \
             or give `whybroke analyze` the commands with --build and --test"
        )
    };
    let (configure, build, tests) = match name {
        "CMake" => (
            format!(
                "cmake -S . -B {BUILD_FOLDER} -DCMAKE_BUILD_TYPE=Debug{}",
                cmake_switches(project)?
            ),
            format!("cmake --build {BUILD_FOLDER} {JOBS}"),
            ("ctest", BUILD_FOLDER),
        ),
        "Meson" => (
            format!("test -f {BUILD_FOLDER}/build.ninja || meson setup {BUILD_FOLDER}"),
            // Before Meson 0.63, `all` holds the tests' programs and the other target does not exist.
            format!(
                "ninja -C {BUILD_FOLDER} all $(grep -o -m1 meson-test-prereq {BUILD_FOLDER}/build.ninja | head -1)"
            ),
            ("meson", BUILD_FOLDER),
        ),
        "autotools" => (
            "autoreconf --install && ./configure".to_owned(),
            // This builds the tests' programs, and runs none.
            format!("make {JOBS} && make {JOBS} check TESTS= AM_MAKEFLAGS='-o check-local'"),
            ("automake", "."),
        ),
        _ => {
            let configure = has_configure
                .then_some("{ test -f configure || autoreconf --install; } && ./configure");
            return Ok((make(project, configure)?, Vec::new()));
        }
    };
    let keys = vec![("configure", configure), ("build", build), (tests.0, tests.1.to_owned())];
    Ok((System { name, keys, advice: None }, others.to_vec()))
}

/// Turns on the options that are named for building the tests.
fn cmake_switches(project: &Path) -> Result<String> {
    let lists = fs::read(project.join("CMakeLists.txt"))?;
    let option = Regex::new(
        r"(?i)(?:option|cmake_dependent_option)\s*\(\s*((?:[a-z0-9]+_)*?(?:(?:build|enable|with)_)?(?:unit_?)?test(?:s|ing)?)\s",
    )?;
    let is_negative = |name: &str| {
        name.to_uppercase()
            .split('_')
            .any(|it| ["NO", "DISABLE", "SKIP", "WITHOUT", "EXCLUDE", "OMIT"].contains(&it))
    };
    let switch = |it: regex::Captures| {
        format!(" -D{}={}", &it[1], if is_negative(&it[1]) { "OFF" } else { "ON" })
    };
    Ok(option.captures_iter(&String::from_utf8_lossy(&lists)).map(switch).collect())
}

/// The programs that the goal for testing needs belong to the build, where they get debug information.
fn make(project: &Path, configure: Option<&str>) -> Result<System> {
    // Even a question may run commands of the Makefile, so it is put to a copy.
    let copy = tempfile::tempdir()?;
    Version::resolve(None, project)?.export(copy.path(), None)?;
    let question = format!(
        "{} >/dev/null 2>&1; LC_ALL=C make --question --print-data-base .DEFAULT",
        configure.unwrap_or("true")
    );
    let mut command = whybroke_process::shell(question.as_bytes(), copy.path())?;
    let database = whybroke_process::run(&mut command, Duration::from_secs(600))?.stdout;
    let database = String::from_utf8_lossy(&database);
    let needs = |goal: &str| {
        // A goal's own variables come before its rule, and are written like one.
        let rules = database
            .split("\n\n")
            .filter(|it| !it.starts_with("# Not a target"))
            .flat_map(str::lines);
        let rule = rules
            .filter_map(|it| it.strip_prefix(goal)?.strip_prefix(':'))
            .find(|it| !it.contains('='))?;
        Some(Vec::from_iter(rule.split([' ', '|', ':']).filter(|it| !it.is_empty())))
    };
    let goal = TEST_GOALS.into_iter().find(|it| needs(it).is_some());
    let phony = needs(".PHONY").unwrap_or_default();
    let (mut open, mut seen) = (Vec::from_iter(goal), Vec::new());
    while let Some(name) = open.pop() {
        if !seen.contains(&name) {
            seen.push(name);
            open.extend(
                needs(name)
                    .filter(|_| phony.contains(&name) || TEST_GOALS.contains(&name))
                    .into_iter()
                    .flatten(),
            );
        }
    }
    seen.retain(|it| !phony.contains(it) && !TEST_GOALS.contains(it) && needs(it).is_some());
    let build = if seen.is_empty() {
        "make".to_owned()
    } else {
        format!("make && make {}", shlex::try_join(seen)?)
    };
    let keys = [
        ("configure", configure.map(str::to_owned)),
        ("build", Some(build)),
        ("test", goal.map(|it| format!("make {it}"))),
    ];
    let advice = goal.is_none().then_some("The Makefile has no goal `check` or `test`. Add a key `test` with a command that shows the fault.");
    Ok(System {
        name: "Make",
        keys: keys.into_iter().filter_map(|(key, value)| Some((key, value?))).collect(),
        advice,
    })
}
