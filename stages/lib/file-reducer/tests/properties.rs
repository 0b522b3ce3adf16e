//! What `shrink` promises, against generated inputs and testers.

use std::collections::HashSet;
use std::sync::Mutex;

use anyhow::Result;
use fastrand::Rng;
use whybroke_delta_debugging::{Budget, Outcome, Tester};
use whybroke_file_reducer::{INPUT_SIZE_LIMIT, Shrunk, shrink};
use whybroke_schemas::Digest;

const NAMES: &[&str] = &["a.c", "a.cpp", "A.java", "a.json", "a.lua", "a.xml", "a.txt"];

#[rustfmt::skip]
const FRAGMENTS: &[&[u8]] = &[
    b"(", b")", b"[", b"]", b"{", b"}", b",", b";", b"=", b" ", b"\n", b"\n  ", b"\r\n", b"\"",
    b"'", b"\\", b"name", b"end", b"42", b"\"text\"", b"<a>", b"</a>", b"f(x, y);", b"[1, [2, 3]]",
    b"int v = 10;\n", b"\xe9", b"\xc3\xa9", b"\xef\xbb\xbf", b"\0", b"a_name_that_is_long_enough_to_halve",
];

/// Fails the test when it is asked twice about one candidate.
struct Once<F> {
    judge: F,
    seen: Mutex<HashSet<Digest>>,
}

impl<F: Fn(&[u8]) -> Outcome + Sync> Tester<Vec<u8>> for Once<F> {
    fn test(&self, _: usize, candidate: Vec<u8>) -> Result<Outcome> {
        assert!(self.seen.lock().unwrap().insert(Digest::of(&candidate)));
        Ok((self.judge)(&candidate))
    }
}

fn search(
    input: &[u8],
    name: &str,
    workers: usize,
    trials: Option<u64>,
    judge: impl Fn(&[u8]) -> Outcome + Sync,
) -> Shrunk {
    let mut best = input.to_vec();
    let on_gain = |gain: &[u8]| {
        assert!(gain.len() < best.len());
        best = gain.to_vec();
        Ok(())
    };
    let tester = Once { judge, seen: Mutex::default() };
    let budget = Budget { trials, ..Budget::default() };
    let shrunk = shrink(input.to_vec(), name, tester, workers, budget, on_gain).unwrap();
    assert_eq!(shrunk.bytes, best);
    shrunk
}

fn shows_if(condition: bool) -> Outcome {
    if condition { Outcome::Shows } else { Outcome::Lacks }
}

/// The result for a text and a condition, within a number of trials.
fn reduced(input: &str, name: &str, trials: u64, wanted: impl Fn(&str) -> bool + Sync) -> String {
    let judge = |bytes: &[u8]| shows_if(str::from_utf8(bytes).is_ok_and(&wanted));
    String::from_utf8(search(input.as_bytes(), name, 1, Some(trials), judge).bytes).unwrap()
}

/// An input, and a judge that wants some of its bytes in order but may ignore that rule.
fn problem(seed: u64) -> (Vec<u8>, &'static str, impl Fn(&[u8]) -> Outcome + Sync) {
    let mut random = Rng::with_seed(seed);
    let fragments = (0..random.usize(..40)).map(|_| *random.choice(FRAGMENTS).unwrap());
    let input = fragments.collect::<Vec<_>>().concat();
    let needed: Vec<u8> = input.iter().copied().filter(|_| random.u8(..) < 30).collect();
    let (erratic, original) = (random.u8(..3) * 50, input.clone());
    let judge = move |candidate: &[u8]| match Digest::of(candidate).0 {
        _ if candidate == original => Outcome::Shows,
        [dice, ..] if dice < erratic => Outcome::Unresolved(String::new()),
        [_, dice, ..] if dice < erratic => Outcome::Lacks,
        _ => {
            let mut rest = candidate.iter();
            shows_if(needed.iter().all(|byte| rest.any(|other| other == byte)))
        }
    };
    (input, random.choice(NAMES).unwrap(), judge)
}

#[test]
fn no_line_character_or_byte_of_a_result_can_go() {
    for seed in 0..300 {
        let (input, name, judge) = problem(seed);
        let Shrunk { bytes, complete, .. } = search(&input, name, 1, None, &judge);
        assert!(complete && judge(&bytes) == Outcome::Shows, "seed {seed}");
        let lines: Vec<&[u8]> = bytes.split_inclusive(|&byte| byte == b'\n').collect();
        let characters = bytes.chunk_by(|&first, &second| [first, second] == "é".as_bytes());
        for units in [lines, characters.collect(), bytes.chunks(1).collect()] {
            for index in 0..units.len() {
                let rest = [&units[..index], &units[index + 1..]].concat().concat();
                assert_ne!(judge(&rest), Outcome::Shows, "seed {seed}");
            }
        }
    }
}

#[test]
fn the_result_does_not_depend_on_the_workers() {
    for seed in 0..40 {
        let (input, name, judge) = problem(seed);
        let trials = (seed % 2 == 0).then_some(30);
        let [one, many] = [1, 4].map(|workers| search(&input, name, workers, trials, &judge));
        assert_eq!(one, many, "seed {seed}");
    }
}

#[test]
fn a_spent_budget_is_marked() {
    for seed in 0..50 {
        let (input, name, judge) = problem(seed);
        let needed = search(&input, name, 1, None, &judge).trials;
        let shrunk = search(&input, name, 1, Some(seed), &judge);
        assert_eq!((shrunk.complete, shrunk.trials), (seed >= needed, seed.min(needed)));
        assert_eq!(judge(&shrunk.bytes), Outcome::Shows);
    }
}

fn balanced(text: &str) -> bool {
    let count = |marks: &str| text.matches(|mark| marks.contains(mark)).count();
    count("([{") == count(")]}") && text.matches("<a>").count() == text.matches("</a>").count()
}

#[test]
fn deep_nesting_takes_few_trials_and_little_stack() {
    for (name, open, close) in
        [("a.json", "[", "]"), ("a.xml", "<a>", "</a>"), ("a.lua", "f(", ")"), ("a.txt", "{", "}")]
    {
        let input = format!("{}777{}", open.repeat(20_000), close.repeat(20_000));
        let wanted = |text: &str| balanced(text) && text.contains(&format!("{open}777{close}"));
        assert_eq!(reduced(&input, name, 150, wanted), format!("{open}777{close}"));
    }
}

#[test]
fn large_gains_come_first() {
    let method = |index| format!("  int m{index}(int x) {{\n    return x * {index};\n  }}\n");
    let input = format!("class A {{\n{}}}\n", (0..2000).map(method).collect::<String>());
    for name in ["A.java", "a.txt"] {
        let result = reduced(&input, name, 50, |text| balanced(text) && text.contains("* 1234;"));
        assert!(result.len() < 60, "{result}");
    }
}

#[test]
fn stretches_with_no_structure_are_halved() {
    for filler in [";", " ", "a", "(", "\"", "\0"] {
        let input = format!("{0}@{0}", filler.repeat(20_000));
        assert_eq!(reduced(&input, "a.txt", 100, |text| text.contains('@')), "@");
    }
}

#[test]
fn a_column_goes_with_its_values() {
    let wanted = |text: &str| {
        text.split_once(");v(").is_some_and(|(names, values)| {
            names.starts_with("t(")
                && names.ends_with("key")
                && values.ends_with("77)")
                && names.matches(',').count() == values.matches(',').count()
        })
    };
    assert_eq!(reduced("t(a, b, key);v(1, 2, 77)", "a.sql", 1000, wanted), "t(key);v(77)");
}

#[test]
fn two_lists_are_joined() {
    let wanted = |text: &str| ["[1], x[2]", "[1,2]"].contains(&text);
    assert_eq!(reduced("[1], x[2]", "a.txt", 1000, wanted), "[1,2]");
}

#[test]
fn an_input_past_the_limit_is_refused() {
    let tester = Once { judge: |_: &[u8]| Outcome::Shows, seen: Mutex::default() };
    let refusal =
        shrink(vec![0; INPUT_SIZE_LIMIT + 1], "big", tester, 1, Budget::default(), |_| Ok(()));
    assert_eq!(refusal.unwrap_err().to_string(), "big is larger than the limit of 32 MiB");
}
