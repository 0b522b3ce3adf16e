//! What a sanitizer, a runtime, a test framework or a compiler has said of a failure.

use serde::{Deserialize, Serialize};

use crate::findings::Place;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Complaint {
    pub source: Source,
    /// The kind of error, the asserted expression, the exception's type, the check, or the compiler's message.
    pub kind: String,
    /// The rest, in the source's own words.
    pub details: Vec<String>,
    /// The first is that of the error itself. A place that is given without a stack has no function.
    pub stacks: Vec<Backtrace>,
}

/// The most telling comes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Source {
    /// With its name. Valgrind counts as one.
    Sanitizer(String),
    Assertion,
    Exception,
    /// Of a test framework.
    Check,
    /// Or the linker.
    Compiler,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Backtrace {
    /// Such as "freed by thread T0 here".
    pub title: String,
    /// Only the project's own, innermost first.
    pub frames: Vec<Place>,
}

impl Complaint {
    /// The kind of a leak, whichever tool has found it.
    pub const LEAK: &str = "memory leak";

    pub fn place(&self) -> Option<&Place> {
        self.stacks.first()?.frames.first()
    }

    /// Lines, addresses and values differ between versions and inputs.
    pub fn is_like(&self, other: &Complaint) -> bool {
        // Some tools name no function, and then the file must tell two places apart.
        fn site(place: &Place) -> &String {
            if place.function.is_empty() { &place.file } else { &place.function }
        }
        let [own, others] = [self, other].map(|it| (&it.source, &it.kind, it.place().map(site)));
        own == others
    }
}
