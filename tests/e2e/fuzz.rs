//! Seeded mutations of each kind of file that we parse ourselves. None may panic, crash or hang.
//!
//! `WHYBROKE_MUTANTS` sets how many there are of each kind.

use std::fs;

use fastrand::Rng;

use crate::project::{Project, REPOSITORY};

const SCRAPS: &[&[u8]] = &[
    b"\n",
    b"\r\n",
    b"\0",
    b"\xff",
    "é".as_bytes(),
    b"\"",
    b"'",
    b"\\",
    b"(",
    b")",
    b"{",
    b"}",
    b"[",
    b"]",
    b"<",
    b">",
    b"/*",
    b"R\"(",
    b"#if ",
    b"#define ",
    b"->",
    b"|",
    b"-",
    b"99999999999999999999999",
];

fn in_text(text: &mut Vec<u8>, random: &mut Rng) {
    for _ in 0..random.usize(1..6) {
        let start = random.usize(..=text.len());
        let end = text.len().min(start + random.usize(..40));
        match random.u8(..8) {
            0 => text.truncate(start),
            1 | 2 => _ = text.drain(start..end),
            3 => _ = text.splice(start..start, text[start..end].repeat(random.usize(..50))),
            _ => _ = text.splice(start..start, random.choice(SCRAPS).unwrap().to_vec()),
        }
    }
}

/// Offsets stay valid, so that the readers get past the headers.
fn in_place(bytes: &mut [u8], random: &mut Rng) {
    let used = Vec::from_iter((0..bytes.len()).filter(|&it| bytes[it] != 0));
    for _ in 0..random.usize(1..30) {
        bytes[*random.choice(&used).unwrap()] = [0, 0x80, 0xff, random.u8(..)][random.usize(..4)];
    }
}

fn survives(
    project: &Project,
    file: &str,
    mutate: impl Fn(&mut Vec<u8>, &mut Rng),
    commands: &[&str],
) {
    let original = fs::read(project.root.join(file)).unwrap();
    for seed in 0..std::env::var("WHYBROKE_MUTANTS").map_or(30, |it| it.parse().unwrap()) {
        let mut mutant = original.clone();
        mutate(&mut mutant, &mut Rng::with_seed(seed));
        project.write(file, mutant);
        for command in commands {
            let output = project
                .shell(&format!("ulimit -d 4000000; timeout 120 {command}"))
                .output()
                .unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            let is_sound =
                matches!(output.status.code(), Some(0..=2)) && !said.contains("panicked");
            assert!(is_sound, "seed {seed} of {file}: {command}: {}\n{said}", output.status);
        }
    }
    project.write(file, original);
}

/// With no SPIN to be found, it stops once it has written the model.
const IMPACT: &str = "env PATH=\"$(dirname \"$(command -v whybroke)\")\" whybroke impact";

#[test]
fn sources() {
    let project = Project::new();
    project.sh(&format!("mkdir good && cd '{REPOSITORY}' && cp tests/subjects/macros.c tests/subjects/classes.cpp \"$OLDPWD/good\" && \
                         cat $(find pipelines/examples/road -name '*.java') > \"$OLDPWD/good/All.java\""));
    project.sh("cp -R good bad");
    for file in ["bad/macros.c", "bad/classes.cpp", "bad/All.java"] {
        survives(
            &project,
            file,
            in_text,
            &["whybroke-diff good bad -o changes", &format!("{IMPACT} bad")],
        );
    }
}

#[test]
fn networks_formulas_and_configurations() {
    let project = Project::new();
    project.write("network", "# roads\nA -> B\nA -> C?\nB -> C | D\nD -> A\nC needs any\n");
    project.write("formula", "[] (affected(B) -> <> !done(C)) && (end_reached U affected(D))");
    project.write(
        "whybroke.toml",
        "build = 'make'\ntest = [\"a\", 'b']\ntimeout = 1.5\ncache-size = '1GB'\nj = 2\n",
    );
    let impact =
        format!("{IMPACT} --network network --defect 'A->B' --ltl=\"$(tr -d '\\0' < formula)\"");
    survives(&project, "network", in_text, &[&impact]);
    survives(&project, "formula", in_text, &[&impact]);
    survives(&project, "whybroke.toml", in_text, &["whybroke cache --cache cache"]);
}

#[test]
fn inputs_to_reduce() {
    let project = Project::new();
    project.write("a.xml", "<a b='c'><!-- d --><e>f &amp; x</e><![CDATA[g]]><h/></a>\n");
    project.write("a.sql", "insert into t(a, b) values (1, 'x'), (2.5, \"y\"); -- z\n");
    for file in ["a.xml", "a.sql"] {
        survives(
            &project,
            file,
            in_text,
            &[&format!("whybroke reduce 'grep -aq x' {file} -j1 --output reduced")],
        );
    }
}

#[test]
fn programs_and_daikons_traces() {
    let project = Project::new();
    project.sh(&format!(
        "mkdir source && cp '{REPOSITORY}/tests/subjects/exceptions.cpp' source && \
         whybroke-build source --build 'c++ exceptions.cpp' -o build && whybroke-script-gen build --all -o plan && \
         whybroke-run-tests build --test ./a.out -o outcomes && whybroke-trace-collect plan build outcomes -o traces && \
         whybroke show --dtrace traces > a.dtrace"
    ));
    survives(&project, "a.dtrace", in_text, &["whybroke-infer-invariants a.dtrace -o invariants"]);
    let plan = "whybroke-script-gen build --all -o plan";
    let program = format!("{}/a.out", project.built_root("build"));
    survives(&project, &program, |bytes, random| in_place(bytes, random), &[plan]);
}
