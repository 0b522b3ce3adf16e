//! Killed processes and a full disk end in the right report, and leave nothing running.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::project::{Project, is_thorough, wait_until};
use crate::shop::{answer, assert_right, shop};

/// The id and the program of each process that has this text in its environment.
fn marked(mark: &str) -> Vec<(String, String)> {
    let process = |entry: fs::DirEntry| {
        let environment = fs::read(entry.path().join("environ")).ok()?;
        let program = entry.path().join("exe").read_link().ok()?.file_name()?.to_str()?.to_owned();
        String::from_utf8_lossy(&environment)
            .contains(mark)
            .then(|| (entry.file_name().into_string().unwrap(), program))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(process).collect()
}

fn writing_shop() -> Project {
    let project = shop();
    project.edit("whybroke.toml", "./shop < {}", "mkdir {}.d && cp {} {}.d/in && ./shop < {}.d/in");
    project.write("whybroke.toml", project.read("whybroke.toml") + "no-reduce = true\njobs = 2\n");
    project
}

#[test]
fn a_sigkill_of_the_driver_or_a_stage_at_any_moment() {
    let (project, mut random) = (writing_shop(), fastrand::Rng::with_seed(7));
    let mark = format!("WHYBROKE_MARK={}", project.root.display());
    let start = Instant::now();
    assert_right(&project.analyze(""));
    let (whole, expected) = (start.elapsed(), answer(&project, "whybroke-out"));
    for round in 0..if is_thorough() { 30 } else { 4 } {
        project.sh("whybroke cache --clear");
        let mut command = project.shell(&format!("exec env {mark} whybroke analyze"));
        let mut driver = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole.mul_f64(random.f64()).min(Duration::from_secs(20)));
        let is_stage = |it: &(String, String)| {
            it.1.starts_with("whybroke-") && it.1 != "whybroke-guard" && it.1 != "whybroke-shim"
        };
        match marked(&mark).into_iter().find(is_stage).filter(|_| round % 2 == 0) {
            Some((id, _)) => _ = project.shell(&format!("kill -KILL {id}")).output(),
            None => driver.kill().unwrap(),
        }
        driver.wait().unwrap();
        wait_until("all processes end", || marked(&mark).is_empty());
        project.analyze("");
        assert_eq!(answer(&project, "whybroke-out"), expected, "round {round}");
    }
}

#[test]
fn finished_work_outlasts_a_kill() {
    let project = writing_shop();
    let mut driver = project
        .shell("exec whybroke analyze")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the search starts", || project.root.join("whybroke-out/jobs/culprits.mk").exists());
    driver.kill().unwrap();
    driver.wait().unwrap();
    let report = project.analyze("");
    assert_right(&report);
    assert_eq!(report["tests"]["cached"], report["tests"]["passing"]);
    assert_eq!(
        project.sh("cd whybroke-out/logs && sed /^CPU/d *.build.log *.coverage.log"),
        "",
        "no work was counted"
    );
}

/// The mount lives in a namespace of its own, and so needs no root and cannot be left behind.
#[test]
fn a_full_disk_is_named_and_poisons_nothing() {
    let project = writing_shop();
    let script = "mkdir ../disk && mount -t tmpfs -o size=40k tmpfs ../disk || exit
        for size in 40 80 120 160 200 240 280 320 360 400 450 500 600 700 800 1000 1200 100000; do
            mount -o remount,size=${size}k ../disk
            whybroke analyze --cache ../disk/cache --out ../disk/out >/dev/null 2>../errors
            case $? in
                0) cp ../disk/out/report.json ../report-$size.json;;
                1) grep -q -e 'No space left' -e 'disk full' ../errors && echo refused || { cat ../errors >&2; exit 1; };;
                *) cat ../errors >&2; exit 1;;
            esac
        done";
    project.write("../fill", script);
    assert!(project.sh("unshare --map-root-user --mount sh ../fill").contains("refused"));
    for report in project.sh("ls ../report-100000.json ../report-*.json").lines() {
        assert_right(&project.json(report));
    }
}
