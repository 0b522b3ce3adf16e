//! Reads the cases within one test from its output: TAP, GoogleTest, Unity, doctest and Catch2.

use std::sync::LazyLock;

use regex::Regex;
use whybroke_schemas::Bytes;
use whybroke_schemas::outcomes::{Cases, Class, End, Outcome, Test, Verdict};

/// The most cases of one test that are analysed. Later failures often follow from the first.
const CASE_LIMIT: usize = 3;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Its groups are "not", the number, the description and the directive.
static TAP: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?m)^(not )?ok\b *(\d*) *(?:- )?(.*?) *(?:# *(?i:(skip|todo)).*)?\r?$")
});
static PLAN: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^1\.\.(\d+)"));
/// These have the groups `name` and `result`.
static LISTED: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        r"(?m)\[ +(?<result>OK|FAILED) +\] (?<name>[\w/]+\.[\w/]+)",
        r"(?m)^[^:\n]+:\d+:(?<name>\w+):(?<result>PASS|FAIL)",
    ]
    .map(regex)
});
/// These only name the cases that fail, and then sum up.
static FAILED: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?m)^(?:TEST CASE:  (.+)|-{79}\n(.+)\n(?:  .*\n)*-{79}\n.*\n\.{79}\n\n.*FAILED:)$")
});
static SUMMARY: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^(?:\[doctest\] test cases:|test cases: |All tests passed )"));

/// Each case with its verdict, and where its report starts.
fn reports(output: &str) -> Vec<(String, Verdict, usize)> {
    let verdict = |passes: bool| if passes { Verdict::Pass } else { Verdict::Fail };
    let mut all = Vec::new();
    for line in TAP.captures_iter(output) {
        // The number moves when a case is added.
        let name = if line[3].is_empty() { &line[2] } else { &line[3] };
        let own = if line.get(4).is_some() {
            Verdict::Unresolved
        } else {
            verdict(line.get(1).is_none())
        };
        all.push((name.to_owned(), own, line.get_match().start()));
    }
    for line in LISTED.iter().flat_map(|it| it.captures_iter(output)) {
        all.push((
            line["name"].to_owned(),
            verdict(!line["result"].starts_with("FAIL")),
            line.get_match().start(),
        ));
    }
    for line in FAILED.captures_iter(output) {
        all.extend(
            line.get(1)
                .or(line.get(2))
                .map(|it| (it.as_str().to_owned(), Verdict::Fail, it.start())),
        );
    }
    all
}

pub(crate) fn read(output: &str, end: End) -> Cases {
    let mut verdicts = indexmap::IndexMap::new();
    for (name, verdict, _) in reports(output) {
        // Of several with one name, a failure counts.
        let known = verdicts.entry(name).or_insert(verdict);
        *known = if verdict == Verdict::Fail { verdict } else { *known };
    }
    Cases {
        verdicts: verdicts.into_iter().collect(),
        others_pass: matches!(end, End::Exited(_)) && SUMMARY.is_match(output),
    }
}

/// What the output says of one case, up to the next.
pub(crate) fn report<'o>(output: &'o str, case: &str) -> &'o str {
    let all = reports(output);
    let Some(start) = all.iter().find(|it| it.0 == case).map(|it| it.2) else { return "" };
    &output[start..all.iter().map(|it| it.2).filter(|&it| it > start).min().unwrap_or(output.len())]
}

/// As Meson judges it. A case that is still to do must fail.
pub(crate) fn tap_verdict(output: &str) -> Verdict {
    let lines = Vec::from_iter(TAP.captures_iter(output));
    let directive = |line: &regex::Captures, name: &str| {
        line.get(4).is_some_and(|it| it.as_str().eq_ignore_ascii_case(name))
    };
    let is_wrong = lines.iter().any(|it| it.get(1).is_some() != directive(it, "todo"));
    let is_short = PLAN.captures(output).is_some_and(|it| it[1].parse() != Ok(lines.len()));
    if is_wrong || is_short || output.lines().any(|it| it.starts_with("Bail out!")) {
        Verdict::Fail
    } else if lines.iter().all(|it| directive(it, "skip")) {
        Verdict::Unresolved
    } else {
        Verdict::Pass
    }
}

/// For a test that fails on both versions: a test for each of its cases that fails only on the bad one.
pub fn new_failures(outcome: &Outcome) -> Vec<Test> {
    let (good, bad, own) = (outcome.good_run(), &outcome.run, &outcome.test);
    let failed = bad.cases.verdicts.iter().filter(|it| it.1 == Verdict::Fail);
    let is_cut = !matches!(bad.end, End::Exited(_));
    let unreached =
        good.cases.verdicts.iter().filter(|it| is_cut && bad.cases.verdict(&it.0).is_none());
    let is_new = |it: &&(String, Verdict)| good.cases.verdict(&it.0) == Some(Verdict::Pass);
    let test = |(case, _): &(String, Verdict)| {
        // GoogleTest can run the case alone, unless the command chooses the cases itself.
        let is_gtest = LISTED[0].is_match(&format!("[ OK ] {case}")) && !case.contains(' ');
        let filter = is_gtest.then(|| {
            format!("export GTEST_FILTER={}; ", shlex::try_quote(case).unwrap_or_default())
        });
        let command = Bytes([filter.unwrap_or_default().as_bytes(), &own.command].concat());
        Test {
            name: format!("{}: {case}", own.name),
            command,
            case: Some(case.clone()),
            ..own.clone()
        }
    };
    let cases = failed.filter(is_new).chain(unreached.filter(is_new).take(1));
    cases
        .filter(|_| outcome.class() == Class::Broken && own.case.is_none())
        .take(CASE_LIMIT)
        .map(test)
        .collect()
}

#[cfg(test)]
mod tests {
    use Verdict::{Fail, Pass, Unresolved};

    use super::*;

    fn verdicts(output: &str, names: &[&str]) -> Vec<Option<Verdict>> {
        names.iter().map(|it| read(output, End::Exited(1)).verdict(it)).collect()
    }

    #[test]
    fn tap_cases_go_by_their_descriptions() {
        let output = "ok 1 - one\r\nnot ok 2 - two #3\n# why\nok 3 # SKIP no disk\nnot ok 4 - four # TODO\nokay\n1..4\n";
        assert_eq!(
            verdicts(output, &["one", "two #3", "3", "four", "ay"]),
            [Some(Pass), Some(Fail), Some(Unresolved), Some(Unresolved), None]
        );
        assert_eq!(report(output, "two #3"), "not ok 2 - two #3\n# why\n");
    }

    #[test]
    fn tap_fails_on_a_failure_a_short_run_or_a_bail_out() {
        for (output, verdict) in [
            ("1..2\nok 1\nnot ok 2 # TODO\n", Pass),
            ("1..0 # SKIP\n", Unresolved),
            ("ok 1\nnot ok 2\n", Fail),
            ("1..2\nok 1\n", Fail),
            ("ok 1\nBail out! no disk\n", Fail),
        ] {
            assert_eq!(tap_verdict(output), verdict, "{output}");
        }
    }

    #[test]
    fn frameworks_name_their_cases() {
        let gtest = "[       OK ] A.one (0 ms)\n[  FAILED  ] P/B.two/0, where x\n[  FAILED  ] 1 test, listed below:\n";
        assert_eq!(verdicts(gtest, &["A.one", "P/B.two/0", "C.c"]), [Some(Pass), Some(Fail), None]);
        assert_eq!(
            verdicts("t.c:9:test_a:PASS\nt.c:12:test_b:FAIL: no\n", &["test_a", "test_b"]),
            [Some(Pass), Some(Fail)]
        );
        assert_eq!(
            verdicts("TEST CASE:  a b\n[doctest] test cases: 2 | 1 passed\n", &["a b", "c"]),
            [Some(Fail), Some(Pass)]
        );
    }
}
