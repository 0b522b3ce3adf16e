//! `--executor slurm`, on a real cluster of two nodes on loopback.

use std::process::{Child, Stdio};

use crate::by_hand::{NEEDS_SESSION, SESSION};
use crate::project::{Project, REPOSITORY, wait_until};
use crate::shop::{answer, assert_right, shop};
use crate::tiny::{assert_found, tiny};

struct Cluster(Project);

impl Cluster {
    /// Its arrays are small, so that a phase needs several.
    fn start() -> Cluster {
        let cluster = Cluster(shop());
        cluster.sandbox("start", "");
        cluster
    }

    fn sandbox(&self, verb: &str, node: &str) {
        self.0.sh(&format!("SLURM_SANDBOX_CONF=MaxArraySize=3 '{REPOSITORY}/tests/slurm-sandbox' {verb} ../slurm {node}"));
    }

    fn inside(&self, script: &str) -> String {
        format!("export SLURM_CONF=$(realpath ../slurm/slurm.conf); {script}")
    }

    fn ask(&self, script: &str) -> String {
        self.0.sh(&self.inside(script))
    }

    /// Its tests wait for as long as the file `hold` exists.
    fn analyze_held(&self) -> Child {
        let hold = self.0.root.with_file_name("hold");
        self.0.write("../hold", "");
        let run = format!("while test -e {}; do sleep 0.1; done; ./shop < {{}}", hold.display());
        let script = format!(
            "exec whybroke analyze --executor slurm --shards 4 --no-reduce --slurm-wait 3 --run '{run}'"
        );
        let driver = self.0.shell(&self.inside(&script)).stdout(Stdio::null()).spawn().unwrap();
        wait_until("both nodes work", || self.ask("squeue -h -t R -o %N | sort -u") == "n1\nn2\n");
        driver
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.sandbox("stop", "");
    }
}

#[test]
fn two_nodes_give_what_one_job_gives() {
    let cluster = Cluster::start();
    cluster.ask("whybroke analyze --executor slurm --shards 4 --slurm-arg=--partition=main --slurm-arg --time=5");
    cluster.ask("whybroke analyze -j1 --no-cache --out ../local");
    assert_eq!(answer(&cluster.0, "whybroke-out"), answer(&cluster.0, "../local"));
    let jobs = cluster.0.read("../slurm/log/jobs.log");
    assert!(
        ["NodeList=n1", "NodeList=n2", "TimeLimit=5"].iter().all(|it| jobs.contains(it)),
        "{jobs}"
    );
    let wrong = "whybroke analyze --no-cache --executor slurm --slurm-arg=--partition=none";
    cluster.0.refuses(&cluster.inside(wrong), 1, &["sbatch failed", "partition"]);
}

#[test]
fn tasks_on_a_lost_node_run_again() {
    let cluster = Cluster::start();
    let mut driver = cluster.analyze_held();
    cluster.sandbox("kill-node", "n2");
    wait_until("Slurm notices", || cluster.0.read("../slurm/log/jobs.log").contains("NODE_FAIL"));
    cluster.0.sh("rm ../hold");
    assert!(driver.wait().unwrap().success());
    assert_right(&cluster.0.json("whybroke-out/report.json"));
}

#[test]
fn no_job_outlives_an_interrupt_or_the_next_run() {
    let cluster = Cluster::start();
    let mut driver = cluster.analyze_held();
    cluster.0.sh(&format!("kill -INT {}", driver.id()));
    assert_eq!(driver.wait().unwrap().code(), Some(130));
    wait_until("the queue is empty", || cluster.ask("squeue -h").is_empty());

    let mut driver = cluster.analyze_held();
    driver.kill().unwrap();
    driver.wait().unwrap();
    assert_ne!(cluster.ask("squeue -h"), "");
    cluster.ask("whybroke analyze --executor slurm --shards 1 --no-reduce");
    assert_right(&cluster.0.json("whybroke-out/report.json"));
    wait_until("the queue is empty", || cluster.ask("squeue -h").is_empty());
}

#[test]
fn the_nodes_try_several_commits_at_once() {
    let (project, first_bad) = crate::history::with_history();
    let cluster = Cluster(project);
    cluster.sandbox("start", "");
    cluster.ask("whybroke analyze --executor slurm --commit-only --good good --build 'cc main.c' --test './a.out 3 | grep -qx 3'");
    assert_eq!(
        cluster.0.json("whybroke-out/report.json")["failures"][0]["introduced"]["commit"],
        first_bad
    );
    assert_eq!(cluster.ask("ls whybroke-out/artifacts/trial-*-0-bisection | wc -l"), "7\n");
    let log = cluster.0.read("whybroke-out/logs/bisection.log");
    assert!(log.matches("built in").count() <= 2, "only the proof is built here: {log}");
}

#[test]
fn the_nodes_sample_the_commits_of_a_flaky_test() {
    let (cluster, project) = (Cluster::start(), Project::new());
    let commit = crate::chance::history(&project, [0, 60]);
    let options = crate::chance::OPTIONS;
    cluster.ask(&format!(
        "cd {} && whybroke analyze {options} --flaky --commit-only --executor slurm",
        project.root.display()
    ));
    assert_eq!(
        project.json("whybroke-out/report.json")["failures"][0]["introduced"]["commit"],
        commit
    );
    assert!(project.sh("ls whybroke-out/artifacts").contains("trial-"));
}

#[test]
fn a_banner_a_limit_on_submissions_and_a_hidden_partition_do_no_harm() {
    let cluster = Cluster::start();
    cluster.ask("scontrol update PartitionName=main Hidden=yes");
    // A limit of a QOS needs an accounting database, so a site's wrapper around the real sbatch has it.
    let wrapper = r#"#!/bin/sh
echo 'Welcome to 2 nodes'
case "$*" in *--array=0-0*) test "$(squeue -ah | wc -l)" -lt 2 && exec /usr/bin/sbatch "$@";; esac
echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1
"#;
    cluster.0.write("../bin/sbatch", wrapper);
    cluster.ask("chmod +x ../bin/sbatch; PATH=$PWD/../bin:$PATH whybroke analyze --executor slurm --slurm-builds --shards 3 --commit-only");
    assert_eq!(
        cluster.0.json("whybroke-out/report.json")["tests"]["regressed"].as_array().unwrap().len(),
        1
    );
    assert_eq!(cluster.0.read("../slurm/log/jobs.log").lines().count(), 2 + 3 + 3 + 3);
}

#[test]
fn the_nodes_see_the_users_environment_and_not_their_own() {
    let (cluster, project) = (Cluster::start(), tiny(&[]));
    cluster.ask(&format!(
        "cd {} && {SESSION} whybroke analyze {NEEDS_SESSION} --executor slurm --slurm-builds",
        project.root.display()
    ));
    assert_found(&project.json("whybroke-out/report.json"));
}
