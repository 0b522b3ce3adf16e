//! The kinds of artifact, and the format version of each.

use std::fmt;

/// What an artifact holds. The numbers are stored in files: never reuse one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Changes = 1,
    Build = 2,
    Suite = 3,
    Outcomes = 4,
    Culprits = 5,
    Plan = 6,
    Traces = 7,
    Invariants = 8,
    Automata = 9,
    Findings = 10,
    /// What a slot, the cache or the guard keeps for itself. No other version reads it.
    Private = 11,
    Reductions = 12,
    Suspects = 13,
    History = 14,
    Impact = 15,
    Bisection = 16,
    Mixture = 17,
    Conditions = 18,
    Orders = 19,
}

/// Each kind's name, the format version that is written today, and what writes it.
const KINDS: &[(Kind, &str, u16, &str)] = &[
    (Kind::Changes, "changes", 1, "whybroke-diff"),
    (Kind::Build, "build", 3, "whybroke-build"),
    (Kind::Suite, "suite", 3, "whybroke analyze"),
    (Kind::Outcomes, "outcomes", 3, "whybroke-run-tests"),
    (Kind::Culprits, "culprits", 3, "whybroke-ddmin"),
    (Kind::Plan, "plan", 3, "whybroke-script-gen"),
    (Kind::Traces, "traces", 3, "whybroke-trace-collect"),
    (Kind::Invariants, "invariants", 1, "whybroke-infer-invariants"),
    (Kind::Automata, "automata", 1, "whybroke-infer-fsa"),
    (Kind::Findings, "findings", 3, "whybroke-check"),
    (Kind::Private, "private state", 1, "whybroke"),
    (Kind::Reductions, "reductions", 3, "whybroke-shrink"),
    (Kind::Suspects, "suspects", 2, "whybroke-rank"),
    (Kind::History, "history", 1, "whybroke watch"),
    (Kind::Impact, "impact", 1, "whybroke-impact"),
    (Kind::Bisection, "bisection", 2, "whybroke-bisect"),
    (Kind::Mixture, "mixture", 1, "whybroke-mix"),
    (Kind::Conditions, "conditions", 1, "whybroke-infer-invariants"),
    (Kind::Orders, "orders", 1, "whybroke-infer-fsa"),
];

impl Kind {
    pub(crate) fn from_code(code: u16) -> Option<Kind> {
        KINDS.iter().map(|row| row.0).find(|&kind| kind as u16 == code)
    }

    pub(crate) fn version(self) -> u16 {
        self.row().2
    }

    /// The command that writes this kind.
    pub fn producer(self) -> &'static str {
        self.row().3
    }

    fn row(self) -> &'static (Kind, &'static str, u16, &'static str) {
        &KINDS[self as usize - 1]
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.row().1)
    }
}
