//! Tells which warnings of a variant are new. Half of a change may build and pass by luck, as when
//! it compares a pointer with an integer.

use std::collections::{BTreeSet, HashSet};

const MARK: &str = ": warning: ";

/// The messages that either version draws. Lines move, so their places do not count.
#[derive(Default)]
pub(crate) struct Usual(HashSet<String>);

impl Usual {
    pub(crate) fn of<'l>(lines: impl IntoIterator<Item = &'l String>) -> Usual {
        Usual(lines.into_iter().map(|it| message(it).to_owned()).collect())
    }

    /// The new ones as errors, from which a search can learn what else must go along. What a revert
    /// leaves unused does no harm.
    pub(crate) fn objections(&self, lines: &BTreeSet<String>) -> Option<String> {
        let new =
            lines.iter().filter(|it| !self.0.contains(message(it)) && !it.contains("[-Wunused"));
        let errors = Vec::from_iter(new.map(|it| it.replacen(MARK, ": error: ", 1)));
        (!errors.is_empty()).then(|| errors.join("\n"))
    }
}

fn message(line: &str) -> &str {
    line.split_once(MARK).map_or(line, |it| it.1)
}

#[test]
fn a_warning_that_has_moved_or_is_about_unused_code_is_no_objection() {
    let usual = Usual::of(&["a.c:3:1: warning: old".to_owned()]);
    let mut lines = BTreeSet::from(
        ["a.c:9:1: warning: old", "a.c:1:1: warning: 'f' defined but not used [-Wunused-function]"]
            .map(String::from),
    );
    assert_eq!(usual.objections(&lines), None);
    lines.insert("a.c:5:2: warning: comparison between pointer and integer".to_owned());
    assert_eq!(
        usual.objections(&lines).unwrap(),
        "a.c:5:2: error: comparison between pointer and integer"
    );
}
