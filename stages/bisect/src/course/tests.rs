//! Bisections with scripted verdicts.

use super::*;
use crate::choice::{Clue, Costs, MENDS, Tier};

/// Commits are numbered back in time, and the last is the good version.
fn random_graph(random: &mut fastrand::Rng) -> Graph {
    let size = random.usize(1..80);
    let mut parents = vec![Vec::new(); size + 1];
    for commit in 1..=size {
        for _ in 0..if random.usize(..5) == 0 { 2 } else { 1 } {
            parents[random.usize(commit.saturating_sub(3)..commit)].push(commit);
        }
    }
    for own in &mut parents[..size] {
        own.dedup();
        own.extend(own.is_empty().then_some(size));
    }
    Graph { parents, inside: size }
}

/// Also returns the steps that cost a build. A revert cures if it is of the commit `cure`.
fn script(
    mut course: Course,
    width: usize,
    cure: Option<usize>,
    verdict: impl Fn(usize, Rigour) -> Mark,
) -> (Step, Vec<String>) {
    let mut log = Vec::new();
    loop {
        match course.next(width) {
            Step::Try { commits, rigour, .. } => {
                for commit in commits {
                    course.note(commit, verdict(commit, rigour));
                    log.push(format!("{rigour:?} {commit}"));
                }
            }
            Step::Calibrate => {
                course.note_calibration(Some(verdict(0, Rigour::Cheap)));
                log.push("Calibrate".to_owned());
            }
            Step::Revert(commit) => {
                let mark = if cure == Some(commit) { Mark::Passes } else { Mark::SameFailure };
                course.note_revert(commit, Some(mark));
                log.push(format!("Revert {commit}"));
            }
            Step::Suspect(commit) => {
                let mends = course.prior.possible_mends(course.graph, commit, None).concat();
                course.note_mends(commit, mends.into_iter().take(MENDS).collect());
            }
            Step::Prove(commit) => {
                course.note_proof(commit, verdict(commit, Rigour::Exact));
                log.push(format!("Prove {commit}"));
            }
            end => return (end, log),
        }
    }
}

/// With trials that are all exact. Also returns how many commits were tried.
fn finish(
    graph: &Graph,
    clues: Vec<Clue>,
    width: usize,
    truth: impl Fn(usize) -> Mark,
) -> (Step, usize) {
    let course = Course::new(graph, prior(clues), Rigour::Exact, false);
    let (end, log) = script(course, width, None, |it, _| truth(it));
    (end, log.iter().filter(|it| it.starts_with("Exact")).count())
}

fn prior(clues: Vec<Clue>) -> Prior {
    Prior::new(clues, Costs { compilations: vec![1.0; 64], fixed: 0.0, is_bad_cached: true })
}

fn line(commits: usize) -> Graph {
    let parents = (0..=commits).map(|it| Vec::from_iter((it < commits).then_some(it + 1)));
    Graph { parents: parents.collect(), inside: commits }
}

fn since(fault: usize, commit: usize) -> Mark {
    if commit <= fault { Mark::SameFailure } else { Mark::Passes }
}

fn clue(tier: Tier, function: usize) -> Clue {
    Clue { tier, functions: vec![function], ..Clue::default() }
}

#[test]
fn random_histories_give_the_right_commit_or_say_that_it_is_uncertain() {
    let mut found = 0;
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let graph = random_graph(&mut random);
        let fault = random.usize(..graph.inside);
        let mut clues = Vec::from_iter((0..graph.len()).map(|it| match random.usize(..4) {
            0 => clue(Tier::Line, it + 1),
            _ => Clue::default(),
        }));
        // From a commit until a later one that comes before the fault.
        let stretch = |random: &mut fastrand::Rng, before: usize| {
            let mut pick = |below: usize| {
                let earlier = graph.ancestry(graph.parents[below].clone());
                random.choice(Vec::from_iter((0..graph.inside).filter(|&it| earlier[it])))
            };
            let end = pick(before).filter(|_| seed % 2 == 0)?;
            Some((pick(end)?, end))
        };
        let (mended, unrelated) = (stretch(&mut random, fault), stretch(&mut random, fault));
        let unbuildable = stretch(&mut random, 0).filter(|_| seed % 4 == 0);
        mended.iter().for_each(|&(start, end)| {
            [start, end, fault].into_iter().for_each(|it| clues[it] = clue(Tier::Line, 0))
        });
        let covers = |stretch: Option<(usize, usize)>, it: usize| {
            stretch
                .is_some_and(|(start, end)| graph.progeny([start])[it] && !graph.progeny([end])[it])
        };
        let is_faulty = graph.progeny([fault]);
        let truth = |it: usize| match () {
            () if covers(unbuildable, it) => Mark::NoBuild,
            () if covers(unrelated, it) => Mark::OtherFailure,
            () if is_faulty[it] || covers(mended, it) => Mark::SameFailure,
            () => Mark::Passes,
        };
        let is_plain = [mended, unrelated, unbuildable] == [None; 3];
        // The mend can only be seen if it, or a commit between it and the fault, passes.
        let is_hidden = mended.is_some_and(|it| truth(it.1) != Mark::Passes);
        match finish(&graph, clues, random.usize(1..4), truth).0 {
            Step::Found { commit, parent } => {
                assert!(
                    graph.parents[commit].contains(&parent) && truth(parent) == Mark::Passes,
                    "seed {seed}"
                );
                // Such a commit is named only if its revert mends the bad version.
                let is_doubted = truth(commit) == Mark::OtherFailure;
                assert!(
                    commit == fault || is_doubted || is_hidden,
                    "seed {seed}: {commit} for {fault}; {mended:?} {unrelated:?}"
                );
                found += usize::from(commit == fault);
            }
            _ => assert!(!is_plain, "seed {seed}"),
        }
    }
    assert!(found > 2500, "{found}");
}

#[test]
fn evidence_shortens_the_search_and_never_rules_a_commit_out() {
    let graph = line(512);
    let clues = || {
        Vec::from_iter(
            (0..=512).map(|it| if it % 128 == 9 { clue(Tier::Line, it) } else { Clue::default() }),
        )
    };
    for (fault, most) in [(265, 5), (300, 15)] {
        let (end, trials) =
            finish(
                &graph,
                clues(),
                1,
                |it| {
                    if it <= fault { Mark::SameFailure } else { Mark::Passes }
                },
            );
        assert_eq!(end, Step::Found { commit: fault, parent: fault + 1 });
        assert!(trials <= most, "{trials} trials");
    }
}

#[test]
fn only_the_boundary_is_built_exactly() {
    let graph = line(8);
    let course = Course::new(&graph, prior(vec![Clue::default(); 9]), Rigour::Cheap, true);
    let (end, log) = script(course, 1, None, |it, _| since(5, it));
    assert_eq!(end, Step::Found { commit: 5, parent: 6 });
    assert_eq!(log, ["Cheap 4", "Cheap 6", "Cheap 5", "Prove 6", "Prove 5"]);
}

#[test]
fn whatever_cheap_trials_say_the_answer_is_that_of_exact_ones() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (graph, fault) = (line(40), random.usize(..40));
        let lies = Vec::from_iter((0..=40).map(|_| random.bool()));
        let verdict = |it: usize, rigour| match rigour {
            Rigour::Cheap if seed % 2 == 0 => since(seed as usize % 40, it),
            Rigour::Cheap => since(if lies[it] { 40 } else { 0 }, it),
            Rigour::Sound | Rigour::Exact => since(fault, it),
        };
        let course = Course::new(&graph, prior(vec![Clue::default(); 41]), Rigour::Cheap, true);
        let (end, log) = script(course, random.usize(1..4), None, verdict);
        assert_eq!(end, Step::Found { commit: fault, parent: fault + 1 }, "seed {seed}: {log:?}");
    }
}

#[test]
fn cheap_trials_that_only_pass_are_soon_tried_on_the_bad_version() {
    let graph = line(256);
    let course = Course::new(&graph, prior(vec![Clue::default(); 257]), Rigour::Cheap, true);
    let verdict = |it, rigour| if rigour == Rigour::Exact { since(200, it) } else { Mark::Passes };
    let (end, log) = script(course, 1, None, verdict);
    assert_eq!(end, Step::Found { commit: 200, parent: 201 });
    assert_eq!(log[..4], ["Cheap 128", "Cheap 64", "Calibrate", "Exact 128"]);
}

#[test]
fn a_good_version_that_fails_gives_no_commit() {
    let graph = line(4);
    let course = Course::new(&graph, prior(vec![Clue::default(); 5]), Rigour::Cheap, true);
    assert_eq!(script(course, 1, None, |_, _| Mark::SameFailure).0, Step::GoodFails);
}

#[test]
fn a_cheap_revert_points_at_the_boundary_and_one_that_only_hides_the_fault_does_not_decide() {
    let graph = line(200);
    let clue = |it: usize| match it % 40 {
        7 => Clue { compilations: vec![1], ..clue(Tier::Line, it) },
        _ => Clue { compilations: vec![u64::MAX], ..Clue::default() },
    };
    let course = || Course::new(&graph, prior((0..=200).map(clue).collect()), Rigour::Cheap, true);
    let (_, log) = script(course(), 1, Some(127), |it, _| since(127, it));
    let tried = Vec::from_iter(log.iter().filter(|it| it.starts_with("Cheap")));
    assert!(log.contains(&"Revert 127".to_owned()) && tried.len() == 2, "{log:?}");
    let (end, _) = script(course(), 1, Some(127), |it, _| since(47, it));
    assert_eq!(end, Step::Found { commit: 47, parent: 48 });
}
