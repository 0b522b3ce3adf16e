//! Which type each format version of each kind is decoded as.
//!
//! bincode stores no names, so any change to the shape of a stored type makes a new format. The
//! test below fails until these steps are done:
//!
//! 1. Copy the type as it was, and each stored type that contains it, to the module of its version,
//!    such as `v1`. Give the copy a conversion into the present type.
//! 2. List the copy here, and raise the kind's version in `kind.rs`.
//! 3. Run the test, which writes the new shape to `schemas/shapes`. Never edit a file there.
//! 4. Add a sample of the new version to `tests/compatibility`.

use crate::container::{Artifact, Encoded, Record};
use crate::{
    Kind, automata, bisection, build, changes, conditions, culprits, findings, history, impact,
    invariants, mixture, outcomes, plan, reductions, suspects, trace, v1, v2,
};

/// Each row is `kind: present type`, and then `, version => frozen type` for each older version.
macro_rules! formats {
    ($($kind:ident: $present:ty $(, $version:literal => $frozen:ty)*;)*) => {
        $(impl Record for $present {
            const KIND: Kind = Kind::$kind;

            fn upgrade(_version: u16, _bytes: &mut Encoded) -> Option<Self> {
                $(if _version == $version {
                    return _bytes.take::<$frozen>().map(Self::from);
                })*
                None
            }
        })*

        #[cfg(test)]
        fn shapes() -> Vec<(Kind, u16, String)> {
            use crate::shape::shape_of;
            vec![$(
                $((Kind::$kind, $version, shape_of::<$frozen>()),)*
                (Kind::$kind, Kind::$kind.version(), shape_of::<$present>()),
            )*]
        }
    };
}

formats! {
    Changes: changes::Changes;
    Build: build::Build, 1 => v1::Build, 2 => v2::Build;
    Suite: outcomes::Suite, 1 => v1::Suite, 2 => v2::Suite;
    Outcomes: outcomes::Outcomes, 1 => v1::Outcomes, 2 => v2::Outcomes;
    Culprits: culprits::Culprits, 1 => v1::Culprits, 2 => v2::Culprits;
    Plan: plan::Plan, 1 => v1::Plan, 2 => v2::Plan;
    Traces: trace::Preamble, 1 => v1::Preamble, 2 => trace::Preamble;
    Traces: trace::Entry, 1 => v1::Entry, 2 => v2::Entry;
    Invariants: invariants::Invariants;
    Automata: automata::Automata;
    Findings: findings::Findings, 1 => v1::Findings, 2 => v2::Findings;
    Reductions: reductions::Reductions, 1 => v1::Reductions, 2 => v2::Reductions;
    Suspects: suspects::Suspects, 1 => v1::Suspects;
    History: history::History;
    Impact: impact::Impact;
    Bisection: bisection::Bisection, 1 => v1::Bisection;
    Mixture: mixture::Mixture;
    Conditions: conditions::Conditions;
    Orders: conditions::Orders;
}

impl Artifact for changes::Changes {}
impl Artifact for build::Build {}
impl Artifact for outcomes::Suite {}
impl Artifact for outcomes::Outcomes {}
impl Artifact for culprits::Culprits {}
impl Artifact for plan::Plan {}
impl Artifact for invariants::Invariants {}
impl Artifact for automata::Automata {}
impl Artifact for findings::Findings {}
impl Artifact for reductions::Reductions {}
impl Artifact for suspects::Suspects {}
impl Artifact for history::History {}
impl Artifact for impact::Impact {}
impl Artifact for bisection::Bisection {}
impl Artifact for mixture::Mixture {}
impl Artifact for conditions::Conditions {}
impl Artifact for conditions::Orders {}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fs;
    use std::path::Path;

    #[test]
    fn each_format_version_keeps_its_shape_and_its_decoder() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("shapes");
        let mut shapes = BTreeMap::<String, String>::new();
        for (kind, version, shape) in super::shapes() {
            *shapes.entry(format!("{kind}-{version}.txt")).or_default() += &shape;
        }
        let new = Vec::from_iter(shapes.keys().filter(|name| !folder.join(name).exists()));
        new.iter().for_each(|&name| fs::write(folder.join(name), &shapes[name]).unwrap());
        assert!(new.is_empty(), "commit the new shapes {new:?}");

        for entry in folder.read_dir().unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            let shape = shapes.get(&name).unwrap_or_else(|| panic!("no type decodes {name}"));
            let stored = fs::read_to_string(folder.join(&name)).unwrap();
            let change = stored.lines().zip(shape.lines()).find(|(then, now)| then != now);
            assert!(*shape == stored, "{name} has changed, first in {change:#?}; see formats.rs");
        }
    }
}
