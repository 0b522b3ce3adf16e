//! Keeps a guarded command to its own processes and to one folder.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, path_beneath_rules,
};

/// Tells the guard the folder.
pub(crate) const VARIABLE: &str = "WHYBROKE_CONFINE_TO";
/// The first version that also stops a file from being truncated: Linux 6.2.
const NEEDED: ABI = ABI::V3;

/// Whether writes can be kept to the folder. Signals and sockets need only a seccomp filter.
pub fn can_confine() -> bool {
    ruleset().is_ok() || whybroke_footprint::can_watch()
}

/// `command` must be guarded. It is confined as far as the kernel allows.
pub fn confine(command: &mut Command, folder: &Path) {
    command.env(VARIABLE, folder);
}

/// Binds the guard, and so all that it starts.
pub(crate) fn enter_if_asked() -> Result<()> {
    let Some(folder) = std::env::var_os(VARIABLE) else { return Ok(()) };
    let landlock = ruleset().ok();
    let has_landlock = landlock.is_some();
    if let Some(rules) = landlock {
        let devices = AccessFs::WriteFile | AccessFs::Truncate;
        rules
            .add_rules(path_beneath_rules([&folder], AccessFs::from_write(NEEDED)))?
            .add_rules(path_beneath_rules(whybroke_footprint::HARMLESS_DEVICES, devices))?
            .restrict_self()?;
    }
    let confined = whybroke_footprint::confine(folder.as_ref(), has_landlock);
    confined.context("cannot confine the command with seccomp")
}

fn ruleset() -> Result<RulesetCreated> {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    Ok(strict.handle_access(AccessFs::from_write(NEEDED))?.create()?)
}
