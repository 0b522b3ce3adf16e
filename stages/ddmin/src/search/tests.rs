//! Searches with scripted verdicts. Hunk N turns the line `oldN` into `newN`.

use std::collections::HashMap;
use std::sync::Mutex;

use whybroke_delta_debugging::{Budget, Outcome};
use whybroke_differ::Cut;
use whybroke_schemas::Bytes;
use whybroke_schemas::changes::{FileVersion, Mode, Sides};
use whybroke_sources::Tree;

use super::*;

const FILE: &str = "lines.txt";
const HUNKS: usize = 60;

/// The function is given the reverted hunks.
struct Script<F>(F, Mutex<HashMap<Digest, Response>>);

impl<F: Fn(&[usize]) -> Response + Sync> Builder for &Script<F> {
    type Config = Variant;
    type Product = Response;

    fn key(&self, variant: &Variant) -> Digest {
        variant.tree.digest()
    }

    fn build(&self, _: usize, variant: &Variant) -> Result<Result<Response, String>> {
        let text = String::from_utf8(variant.tree.read(&FILE.into())?)?;
        let reverted = text.lines().filter_map(|it| it.strip_prefix("old")?.parse().ok());
        let response = self.0(&Vec::from_iter(reverted));
        self.1.lock().unwrap().insert(self.key(variant), response.clone());
        Ok(Ok(response))
    }
}

impl<F: Sync> Tester<Response> for &Script<F> {
    fn test(&self, _: usize, response: Response) -> Result<Outcome> {
        Ok(match response {
            Response::Ran(Likeness::Passes) => Outcome::Shows,
            Response::Ran(Likeness::SameFailure) => Outcome::Lacks,
            Response::NoBuild(errors) => Outcome::Unresolved(errors),
            Response::Ran(_) => Outcome::Unresolved(String::new()),
        })
    }
}

impl<F: Fn(&[usize]) -> Response + Sync> Oracle for &Script<F> {
    fn recall(&self, tree: Digest) -> Option<Response> {
        self.1.lock().unwrap().get(&tree).cloned()
    }
}

fn version(word: &str) -> Tree {
    let lines = (0..HUNKS).map(|it| format!("{word}{it}\nsame{it}\n"));
    let bytes = Bytes(String::from_iter(lines).into());
    let mut tree = Tree::scan(tempfile::tempdir().unwrap().path()).unwrap();
    tree.put(&FileVersion { path: FILE.into(), mode: Mode::Plain, bytes });
    tree
}

/// The culprit, whether it is minimal, and the number of trials. Hunk 0 is the most suspect.
fn search(
    budget: Option<u64>,
    script: impl Fn(&[usize]) -> Response + Sync,
) -> (Deltas, bool, u64) {
    let trees = Sides { good: version("old"), bad: version("new") };
    let changes = whybroke_differ::compare(&trees, Cut::ByLine).unwrap();
    let (variants, script) =
        (Variants { changes: &changes, bad: &trees.bad }, Script(script, Mutex::default()));
    let mut lab = Lab::new(&script, &script, 1, Budget { trials: budget, ..Budget::default() });
    lab.assume(&variants.of(&[]), Outcome::Lacks);
    let mut search =
        Search { lab: &mut lab, variants, dependencies: &mut Dependencies::new(&changes) };
    let found = search.isolate(&Vec::from_iter(0..HUNKS)).unwrap();
    let hunks = variants.hunks(&found).into_iter().cloned().collect();
    let (hunks, is_minimal) = leave_out_each(&mut lab, variants, hunks).unwrap();
    (hunks.iter().map(|it| it.lines.bad.start as usize / 2).collect(), is_minimal, lab.trials())
}

fn cured_by(causes: &[usize], reverted: &[usize]) -> Response {
    if causes.iter().all(|it| reverted.contains(it)) { Response::PASSES } else { Response::FAILS }
}

#[test]
fn trials_grow_with_the_logarithm_of_the_culprits_rank() {
    for cause in 0..HUNKS {
        let (found, is_minimal, trials) = search(None, |it| cured_by(&[cause], it));
        assert_eq!((found, is_minimal), (vec![cause], true));
        assert!(trials <= 1 + 3 * u64::from((2 * cause + 1).ilog2()), "{cause}: {trials}");
    }
}

#[test]
fn hunks_that_cure_only_together_are_all_found() {
    let (found, is_minimal, _) = search(None, |it| cured_by(&[0, 7, 41], it));
    assert_eq!((found, is_minimal), (vec![0, 7, 41], true));
}

#[test]
fn an_error_shows_which_hunk_must_go_along() {
    let script = |reverted: &[usize]| match reverted.contains(&0) && !reverted.contains(&2) {
        true => Response::NoBuild(format!("{FILE}:5:1: error: expected a name")),
        false => cured_by(&[0], reverted),
    };
    let (found, is_minimal, trials) = search(None, script);
    assert_eq!((found, is_minimal), (vec![0, 2], true));
    assert!(trials <= 3, "{trials}");
}

#[test]
fn a_hunk_whose_revert_breaks_the_test_is_passed_over() {
    let script = |reverted: &[usize]| match reverted.contains(&1) && reverted.len() < HUNKS {
        true => Response::Ran(Likeness::OtherEnd),
        false => cured_by(&[3], reverted),
    };
    assert_eq!(search(None, script).0, [3]);
}

#[test]
fn a_search_that_runs_out_has_a_revert_that_passes_and_says_that_it_is_not_minimal() {
    for budget in 0..6 {
        let (found, is_minimal, trials) = search(Some(budget), |it| cured_by(&[20], it));
        assert!(found.contains(&20) && found.len() > 1 && !is_minimal && trials == budget);
    }
}
