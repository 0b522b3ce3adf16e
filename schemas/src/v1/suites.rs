//! Tests, as they were in format version 1. Never edit their shape.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Bytes, outcomes};

#[derive(Serialize, Deserialize)]
pub(crate) struct Suite {
    tests: Vec<Test>,
    kept: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Test {
    name: String,
    command: Bytes,
    input: Option<String>,
    oracle: Oracle,
    timeout: Option<Duration>,
    runs_alone: bool,
}

#[derive(Serialize, Deserialize)]
enum Oracle {
    ExitStatus,
    Expect(String),
    SameOutput,
    Framework(Rules),
}

#[derive(Serialize, Deserialize)]
struct Rules {
    pass: Vec<String>,
    fail: Vec<String>,
    skip: Vec<String>,
    skip_status: Option<i32>,
    is_inverted: bool,
}

impl From<Suite> for outcomes::Suite {
    fn from(Suite { tests, kept }: Suite) -> Self {
        Self { tests: super::converted(tests), kept }
    }
}

impl From<Test> for outcomes::Test {
    fn from(Test { name, command, input, oracle, timeout, runs_alone }: Test) -> Self {
        let oracle = match oracle {
            Oracle::ExitStatus => outcomes::Oracle::ExitStatus,
            Oracle::Expect(file) => outcomes::Oracle::Expect(file),
            Oracle::SameOutput => outcomes::Oracle::SameOutput,
            Oracle::Framework(Rules { pass, fail, skip, skip_status, is_inverted }) => {
                let protocol = outcomes::Protocol::CTest;
                outcomes::Oracle::Framework(outcomes::Rules {
                    pass,
                    fail,
                    skip,
                    skip_status,
                    is_inverted,
                    protocol,
                })
            }
        };
        Self { input, timeout, runs_alone, ..Self::new(name, command.0, oracle) }
    }
}
