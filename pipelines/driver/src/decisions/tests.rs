//! Analyses with scripted answers.

use whybroke_cli::Manner;
use whybroke_schemas::changes::Side;

use super::verdicts::{Ending, Goal};
use super::*;
use crate::pair::{Flags, Round, Way};

/// Each query that builds is logged. What the script leaves open goes well, with one regression.
fn run<T>(
    decide: impl Fn(&Known) -> Asked<T>,
    script: impl Fn(&str) -> Option<Answer>,
) -> (T, String) {
    let (mut known, mut log) = (Known::default(), Vec::new());
    loop {
        let query = match decide(&known) {
            Ok(result) => return (result, log.join(", ")),
            Err(query) => *query,
        };
        let names = |all: Vec<Target>| {
            Vec::from_iter(all.iter().map(|it| it.build().replace(".build", ""))).join(" ")
        };
        let one = Results { regressed: 1, are_steady: true, ..Results::default() };
        let (text, usual) = match &query {
            Query::Build(targets) => {
                (format!("build {}", names(targets.clone())), Answer::Built(Ok(())))
            }
            Query::Compare { pair, .. } => {
                (format!("try {}", names(pair.targets())), Answer::Compared(None))
            }
            Query::Bisect { may_be_stale, .. } => {
                (format!("bisect {may_be_stale}"), Answer::Bisected(Commits::One))
            }
            Query::Mix { .. } => ("mix".to_owned(), Answer::YesOrNo(true)),
            Query::Test(pair) => (pair.suite(), Answer::Tested(one)),
            Query::Frameworks(_) => ("Frameworks".to_owned(), Answer::YesOrNo(false)),
            Query::Doubt(_) => ("Doubt".to_owned(), Answer::Doubted(None)),
        };
        assert!(known.0.insert(query, script(&text).unwrap_or(usual)).is_none());
        log.extend((text.contains(' ') || text == "mix").then_some(text));
    }
}

fn verdicts(goal: Goal, changed: &str, answer: Answer) -> (Ending, String) {
    run(|it| goal.decide(it), |it| (it == changed).then(|| answer.clone()))
}

#[test]
fn the_good_version_is_built_only_when_no_parent_can_stand_in() {
    let (has_good, has_history, may_draft, may_spare_good) = (true, true, true, true);
    let goal = Goal { has_good, has_history, may_draft, may_spare_good, ..Goal::default() };
    let start = "build bad, try stale-good bad";
    let hang = Results { has_timeout: true, ..Results::default() };
    for (changed, answer, expected) in [
        ("", Answer::YesOrNo(true), format!("{start}, bisect true, try parent-good bad")),
        ("alone-suite", Answer::Tested(Results::default()), "build bad".to_owned()),
        (
            "alone-suite",
            Answer::Tested(hang),
            "build bad, build good bad, try stale-good bad, bisect true".to_owned(),
        ),
        (
            "try stale-good bad",
            Answer::Compared(Some(Difference::NoBuild)),
            format!("{start}, build good bad, try stale-good bad, bisect false"),
        ),
        (
            "bisect true",
            Answer::Bisected(Commits::Other),
            format!("{start}, bisect true, build good bad, try stale-good bad, bisect true"),
        ),
    ] {
        assert_eq!(verdicts(goal, changed, answer).1, expected);
    }
    let (ending, _) = verdicts(goal, "bisect true", Answer::Bisected(Commits::Unsteady));
    assert!(matches!(ending, Ending::Verdicts(Pair { round: Round::Sampled, .. })));
}

#[test]
fn a_version_that_does_not_build_is_doubted_and_then_blamed() {
    let goal = Goal { has_good: true, ..Goal::default() };
    let failing = |side, is_strict, plain_too: bool| {
        let manner = Manner { has_exited: true, is_configured: true, is_strict };
        let failure = Failure { side, manner, message: String::new() };
        let fails = |it: &str| it == "build good bad" || plain_too && it.contains("plain");
        match run(|it| goal.decide(it), |it| fails(it).then(|| Answer::Built(Err(failure.clone()))))
            .0
        {
            Ending::Verdicts(pair) => Ok(pair.bad.way),
            ending => Err(ending),
        }
    };
    assert_eq!(failing(Side::Bad, false, false), Err(Ending::Surprised(Surprise::Build)));
    assert_eq!(failing(Side::Bad, true, true), Ok(Way::Lenient));
    assert_eq!(failing(Side::Bad, false, true), Ok(Way::Recorded));
    assert!(matches!(failing(Side::Good, false, true), Err(Ending::Unbuilt(_))));
}

#[test]
fn optimisation_is_kept_only_as_far_as_the_failure_needs_it() {
    let exact = Pair { good: None, bad: Target::own(Side::Bad, Way::Strict), round: Round::First };
    let (with_good, is_traceable, may_draft, may_mix) = (false, false, true, true);
    let goal =
        flags::Goal { exact, round: Round::First, with_good, is_traceable, may_draft, may_mix };
    let vanishes = Difference::Vanishes(String::new());
    for (failing, difference, flags, expected) in [
        (&[][..], Difference::NoBuild, Flags::Draft, "try draft-bad"),
        (&["draft"], Difference::NoBuild, Flags::Lowered, "try draft-bad, try lowered-bad"),
        (&["draft"], vanishes.clone(), Flags::Mixed, "try draft-bad, mix, try mixed-bad"),
        (
            &["draft", "mixed"],
            vanishes,
            Flags::Optimised,
            "try draft-bad, mix, try mixed-bad, try optimised-bad",
        ),
    ] {
        let script = |text: &str| {
            failing
                .iter()
                .any(|it| text.contains(it))
                .then(|| Answer::Compared(Some(difference.clone())))
        };
        let (found, log) = run(|it| goal.decide(it), script);
        assert_eq!((found.unwrap().0.bad.flags, &log[..]), (flags, expected));
    }
}
