//! Counts the work that a stage really does, as opposed to what it takes from the cache.

use std::fmt;
use std::ops::AddAssign;
use std::str::FromStr;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

static DONE: Mutex<Work> = Mutex::new(Work::NONE);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub builds: u64,
    pub test_runs: u64,
    pub traces: u64,
    pub events: u64,
}

impl Work {
    pub const NONE: Work = Work { builds: 0, test_runs: 0, traces: 0, events: 0 };
    pub const BUILD: Work = Work { builds: 1, ..Work::NONE };
    pub const TEST_RUN: Work = Work { test_runs: 1, ..Work::NONE };

    /// Adds it to what this process has done.
    pub fn count(self) {
        *DONE.lock().expect("adding does not panic") += self;
    }

    /// By this process.
    pub fn done() -> Work {
        *DONE.lock().expect("adding does not panic")
    }
}

impl AddAssign for Work {
    fn add_assign(&mut self, more: Work) {
        self.builds += more.builds;
        self.test_runs += more.test_runs;
        self.traces += more.traces;
        self.events += more.events;
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {} {} {}", self.builds, self.test_runs, self.traces, self.events)
    }
}

impl FromStr for Work {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Work, Self::Err> {
        match text.split(' ').map(str::parse).collect::<Result<Vec<_>, _>>().as_deref() {
            Ok(&[builds, test_runs, traces, events]) => {
                Ok(Work { builds, test_runs, traces, events })
            }
            _ => Err("expected four numbers with a space between them"),
        }
    }
}
