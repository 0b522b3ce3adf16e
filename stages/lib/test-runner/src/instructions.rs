//! Counts the instructions of a test with Cachegrind, which no load on the machine disturbs.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use whybroke_schemas::Bytes;
use whybroke_schemas::outcomes::{Outcome, Test, Verdict};

use crate::{run_test, time_limit};

/// How many times its time limit a test gets under Valgrind.
const SLOWDOWN: u32 = 30;

/// By function, over all processes.
pub(crate) type Profile = BTreeMap<String, u64>;

/// `None` without Valgrind, or if the test does not pass under it.
pub(crate) fn profile(known: &Outcome, root: &Path) -> Result<Option<Profile>> {
    let Some(valgrind) = whybroke_process::find_on_path("valgrind") else { return Ok(None) };
    let folder = tempfile::tempdir()?;
    let file =
        |option: &str| [option.as_bytes(), folder.path().as_os_str().as_bytes(), b"/%p"].concat();
    let (counts, log) =
        (file("--cachegrind-out-file="), [&file("--log-file=")[..], b".log"].concat());
    let options = ["--tool=cachegrind", "--cache-sim=no", "--trace-children=yes", "--vgdb=no"]
        .map(str::as_bytes);
    let rest: [&[u8]; 5] = [&counts, &log, b"/bin/sh", b"-c", &known.test.command];
    let words = [valgrind.as_os_str().as_bytes()].into_iter().chain(options).chain(rest);
    let test = Test {
        command: Bytes(shlex::bytes::try_join(words)?),
        timeout: Some(time_limit(&known.test, Some(known.good_run())) * SLOWDOWN),
        ..known.test.clone()
    };
    if run_test(&test, Some(known.good_run()), root)?.verdict != Verdict::Pass {
        return Ok(None);
    }
    let mut profile = Profile::new();
    for entry in folder.path().read_dir()? {
        let path = entry?.path();
        if path.extension().is_none() {
            add(&mut profile, &String::from_utf8_lossy(&fs::read(path)?));
        }
    }
    Ok(Some(profile).filter(|it| !it.is_empty()))
}

/// A line `fn=NAME` comes before the lines of that function, each a line number and a count.
fn add(profile: &mut Profile, text: &str) {
    let mut function = "";
    for line in text.lines() {
        let mut numbers = line.split(' ').map_while(|it| it.parse::<u64>().ok());
        if let Some(name) = line.strip_prefix("fn=") {
            function = name;
        } else if let Some(count) = numbers.nth(1) {
            *profile.entry(function.to_owned()).or_default() += count;
        }
    }
}

#[test]
fn a_function_is_summed_over_its_files_and_the_summary_is_not() {
    let mut profile = Profile::new();
    add(
        &mut profile,
        "cmd: ./a 1 2\nevents: Ir\nfl=a.c\nfn=f\n3 10\n4 5\nfl=a.h\nfn=f\n1 2\nfn=g\n9 1\nsummary: 18\n",
    );
    assert_eq!(profile, [("f".to_owned(), 17), ("g".to_owned(), 1)].into());
}
