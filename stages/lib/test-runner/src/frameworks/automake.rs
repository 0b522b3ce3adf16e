//! The tests of a build folder of Automake. Make runs and judges each itself.

use std::path::Path;

use anyhow::{Result, ensure};
use whybroke_schemas::outcomes::{Protocol, Rules, Test};

use super::{output_of, place, test, word};

/// Four lines: the folders below, the logs of the parallel harness, the tests, and the rule of `check`.
const QUESTION: &str = r"make -s --no-print-directory --eval 'whybroke-tests: ; @echo $(SUBDIRS); echo $(TEST_LOGS); echo $(TESTS)' whybroke-tests && { grep -c '^check-local *:' Makefile || true; }";

pub(super) fn tests(root: &Path, folder: &Path) -> Result<Vec<Test>> {
    ensure!(
        root.join(folder).join("Makefile").is_file(),
        "the build has made no Makefile in {}; check --automake and --configure",
        folder.display()
    );
    let mut tests = Vec::new();
    gather(root, folder, Path::new(""), &mut tests)?;
    ensure!(
        !tests.is_empty(),
        "no Makefile in {} has TESTS or check-local; give the command with --test",
        folder.display()
    );
    Ok(tests)
}

fn gather(root: &Path, top: &Path, folder: &Path, tests: &mut Vec<Test>) -> Result<()> {
    let enter = format!("cd {}", place(&top.join(folder), root));
    let answer = output_of(&format!("{enter} && {QUESTION}"), root)?;
    let lines = Vec::from_iter(answer.lines().map(|it| Vec::from_iter(it.split_whitespace())));
    // Make may first have remade the Makefile.
    let Some([below, logs, programs, hooks]) = lines.last_chunk() else { return Ok(()) };
    let mut add = |name: &str, script: String, skip: Option<&str>, fail: Option<&str>| {
        let [skip, fail] = [skip, fail].map(|it| Vec::from_iter(it.map(String::from)));
        let rules = Rules { skip, fail, protocol: Protocol::Gnu, ..Rules::default() };
        tests.push(test(
            folder.join(name).to_string_lossy().into_owned(),
            &format!("{enter} && {script}"),
            rules,
        ));
    };
    for (index, program) in programs.iter().enumerate() {
        match logs.get(index).filter(|_| logs.len() == programs.len()) {
            Some(log) => {
                let [log, result] = [
                    log.to_string(),
                    Path::new(log).with_extension("trs").to_string_lossy().into_owned(),
                ]
                .map(|it| word(&it, root));
                let script =
                    format!("rm -f {log} {result} && make -s {log} >&2 && cat {log} {result}");
                add(
                    program,
                    script,
                    Some(":global-test-result: SKIP"),
                    Some(":test-result: (FAIL|XPASS|ERROR)"),
                );
            }
            None => add(
                program,
                format!("make -s check-TESTS TESTS={}", word(program, root)),
                Some("SKIP: "),
                None,
            ),
        }
    }
    if hooks != &["0"] {
        add("check-local", "make -s check-local".to_owned(), None, None);
    }
    let below = below.iter().filter(|it| {
        **it != "." && root.join(top).join(folder).join(it).join("Makefile").is_file()
    });
    below.into_iter().try_for_each(|it| gather(root, top, &folder.join(it), tests))
}
