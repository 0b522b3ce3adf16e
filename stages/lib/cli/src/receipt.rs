//! What a stage tells the driver when it ends.

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use whybroke_schemas::Private;

use crate::Work;

/// The option of each stage that names the file for its [`Receipt`].
pub const RECEIPT: &str = "receipt";

#[derive(Default, Serialize, Deserialize)]
pub struct Receipt {
    pub work: Work,
    pub error: Option<String>,
    /// Present if the error is a [`FailedBuild`].
    pub manner: Option<Manner>,
}

impl Private for Receipt {}

impl Receipt {
    pub(crate) fn of(result: &Result<()>) -> Receipt {
        let error = result.as_ref().err();
        let manner = error.and_then(|it| it.downcast_ref::<FailedBuild>()).map(|it| it.manner);
        Receipt { work: Work::done(), error: error.map(crate::shown), manner }
    }
}

/// The error of a version that the user's commands do not build.
#[derive(Debug)]
pub struct FailedBuild {
    pub message: String,
    pub manner: Manner,
}

/// How a build has failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manner {
    /// Whether the command ended by itself, and not by a signal or at its time limit.
    pub has_exited: bool,
    /// Whether it was the build command, and not the configure command.
    pub is_configured: bool,
    /// Whether `-Werror` has made an error of some warning.
    pub is_strict: bool,
}

impl fmt::Display for FailedBuild {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for FailedBuild {}
