//! What can be built and tested, and the names of its artifacts. Equal names mean equal work.

use whybroke_schemas::changes::Side;

/// Which two versions are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    /// The user's.
    Outer,
    /// The parent of the only first bad commit, where it stands in for the good version.
    Parent,
    /// The first bad commit of this number, and its parent.
    Commit(usize),
    /// The bad version, and the same with a culprit reverted.
    Reverted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Flags {
    /// The project's own. Every claim rests on these.
    Own,
    /// The same, built once more from clean.
    Rebuilt,
    /// The same, with no shim and no watch.
    Plain,
    /// A draft with stale objects, which only says where to look.
    Stale,
    /// `-O0` for the units that the failing tests enter.
    Draft,
    /// `-O0` for all units.
    Lowered,
    /// `-O0` for all but those that the failure needs optimised.
    Mixed,
    /// The project's own, with all debug information.
    Optimised,
}

/// What becomes of a build's errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Way {
    Strict,
    /// `-Werror` is dropped.
    Lenient,
    /// The build itself is the one test.
    Recorded,
}

/// One version, built in one way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub scope: Scope,
    pub side: Side,
    pub flags: Flags,
    pub way: Way,
}

/// Which tests run, and how they are judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Round {
    /// All, on the bad version alone, for as long as none takes long.
    Alone,
    /// Those that fail there, against a draft of the good version.
    Provisional,
    /// The same for those that are known to have regressed, to see whether drafts can be trusted.
    Calibrating,
    /// All, and those that fail against the parent of their first bad commit.
    Proved,
    First,
    /// Some through their framework, which judges them otherwise than we do.
    Delegated,
    /// With the cases that fail anew within broken tests.
    Cases,
    /// A few more times, since none has regressed.
    Repeated,
    /// By their rates of failure.
    Sampled,
    /// So many regressed tests, and perhaps the passing ones that the models learn from.
    Chosen {
        regressed: usize,
        with_passing: bool,
    },
}

/// A round of tests on a bad version, and on a good one if there is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pair {
    pub good: Option<Target>,
    pub bad: Target,
    pub round: Round,
}

impl Scope {
    pub(crate) fn name(self, plain: &str) -> String {
        match self {
            Scope::Outer => plain.to_owned(),
            Scope::Parent => format!("parent-{plain}"),
            Scope::Commit(number) => format!("commit-{number}-{plain}"),
            Scope::Reverted => format!("commit-reverted-{plain}"),
        }
    }
}

/// Nothing for the usual value.
fn word<T: PartialEq + std::fmt::Debug>(value: T, usual: T) -> String {
    if value == usual { String::new() } else { format!("{value:?}-").to_lowercase() }
}

impl Target {
    pub(crate) fn own(side: Side, way: Way) -> Target {
        Target { scope: Scope::Outer, side, flags: Flags::Own, way }
    }

    pub(crate) fn with(self, flags: Flags) -> Target {
        Target { flags, ..self }
    }

    pub(crate) fn name(self, plain: &str) -> String {
        let (way, flags) = (word(self.way, Way::Strict), word(self.flags, Flags::Own));
        self.scope.name(&format!("{way}{flags}{plain}"))
    }

    pub(crate) fn build(self) -> String {
        self.name(&format!("{}.build", self.side.name()))
    }

    pub(crate) fn has_own_flags(self) -> bool {
        matches!(self.flags, Flags::Own | Flags::Rebuilt | Flags::Plain)
    }

    /// All slots have names of one length, since the length of a path moves a program's stack.
    pub(crate) fn slot(self) -> String {
        let side = self.side.name();
        let number = match self.scope {
            Scope::Parent => Some(1),
            Scope::Commit(number) => Some(number),
            Scope::Reverted if self.side == Side::Good => Some(0),
            Scope::Outer | Scope::Reverted => None,
        };
        match (self.flags, number) {
            (Flags::Plain, _) => format!("{side:.1}-pl"),
            (Flags::Stale, _) => format!("{side:.1}-st"),
            (Flags::Own | Flags::Rebuilt, None) => format!("{side:_<4}"),
            (Flags::Own | Flags::Rebuilt, Some(number)) => format!("{side:.1}{number:03x}"),
            (_, None) => format!("{side:.1}-O0"),
            (_, Some(number)) => format!("{side:.1}{number:02x}O"),
        }
    }
}

impl Pair {
    pub(crate) fn targets(self) -> Vec<Target> {
        self.good.into_iter().chain([self.bad]).collect()
    }

    /// Of an artifact that its two versions have only one of.
    pub(crate) fn name(self, plain: &str) -> String {
        self.bad.scope.name(plain)
    }

    /// Of an artifact that belongs to this round on one side.
    pub(crate) fn of_round(self, side: Side, plain: &str) -> String {
        let round = match self.round {
            Round::Chosen { regressed, with_passing: true } => format!("passing-and-{regressed}-"),
            Round::Chosen { regressed, .. } => format!("only-{regressed}-"),
            round => word(round, Round::First),
        };
        match (side, self.good) {
            (Side::Good, Some(good)) => good.name(&format!("{round}{plain}")),
            (_, good) => {
                let other = good.map_or(String::new(), |it| word(it.flags, self.bad.flags));
                self.bad.name(&format!("{other}{round}{plain}"))
            }
        }
    }

    pub(crate) fn suite(self) -> String {
        self.of_round(Side::Bad, "suite")
    }
}
