//! A cause that lies in the environment: the variables, and the code that they break.

use whybroke_schemas::changes::Sides;
use whybroke_schemas::findings::Flaw;
use whybroke_schemas::mixture::Mixture;
use whybroke_wording::printable;

use crate::failure::Failure;

pub(crate) struct Setting {
    /// Each with its value on each side that sets it.
    pub variables: Vec<(String, Sides<Option<String>>)>,
    pub files: Vec<String>,
    pub functions: Vec<String>,
    /// Whether the functions are known by experiment, and not only from the chain.
    is_tested: bool,
}

impl Failure {
    /// Takes the variables out of the culprit, which is then gone if it has no other hunks.
    pub(crate) fn take_setting(&mut self, mixtures: &[Mixture]) -> Option<()> {
        let revert = self.culprit.as_mut()?;
        let mut variables = Vec::new();
        for suspect in std::mem::take(&mut revert.culprit.hunks) {
            let file = revert.file(&suspect.hunk);
            match file.variable() {
                Some(name) => variables.push((
                    name.to_owned(),
                    Sides::from_fn(|side| file[side].as_ref().map(|it| printable(&it.bytes[..]))),
                )),
                None => revert.culprit.hunks.push(suspect),
            }
        }
        variables.sort_by(|a, b| a.0.cmp(&b.0));
        variables.dedup();
        variables.first()?;
        self.culprit.take_if(|it| it.culprit.hunks.is_empty());
        let Mixture { files, mut functions, .. } =
            mixtures.iter().find(|it| it.test == self.tests[0]).cloned().unwrap_or_default();
        let is_tested = !functions.is_empty();
        let key = self.steps().iter().find(|it| it.is_key && files.contains(&it.place.file));
        functions.extend(key.filter(|_| !is_tested).map(|it| it.place.function.clone()));
        // No code has changed that a chain could start in.
        self.chain
            .iter_mut()
            .filter(|_| self.culprit.is_none())
            .for_each(|it| _ = it.flaw.take_if(|it| *it == Flaw::Unrooted));
        self.setting = Some(Setting { variables, files, functions, is_tested });
        Some(())
    }
}

impl Setting {
    /// Pairs of a label and what follows it.
    pub(crate) fn facts(&self) -> Vec<(String, String)> {
        let assignment = |name: &str, value: &Option<String>| {
            value.as_ref().map_or(format!("{name} not given"), |it| format!("{name}={it:.200}"))
        };
        let Sides { good, bad } = Sides::from_fn(|side| {
            Vec::from_iter(self.variables.iter().map(|it| assignment(&it.0, &it.1[side])))
                .join(", ")
        });
        let mut facts = vec![(
            "setting".to_owned(),
            format!("the test fails with {bad}, and passes with {good}"),
        )];
        if !self.files.is_empty() {
            let functions = match (self.functions.join(", "), self.is_tested) {
                (names, true) => format!("; within it, optimising {names} alone is enough"),
                _ => String::new(),
            };
            facts.push((
                "the code".to_owned(),
                printable(format!(
                    "it is enough that {} is compiled that way{functions}",
                    self.files.join(", ")
                )),
            ));
        }
        facts
    }
}
