//! Keeps a guarded command from writing outside one folder, with Landlock.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, path_beneath_rules,
};

/// Tells the guard the folder.
const VARIABLE: &str = "WHYBROKE_CONFINE_TO";
/// The first version that also stops a file from being truncated: Linux 6.2.
const NEEDED: ABI = ABI::V3;
const HARMLESS_DEVICES: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

pub fn can_confine() -> bool {
    ruleset().is_ok()
}

/// `command` must be guarded. It fails to start where [`can_confine`] is false.
pub fn confine(command: &mut Command, folder: &Path) {
    command.env(VARIABLE, folder);
}

/// Binds the guard, and so all that it starts.
pub(crate) fn enter_if_asked() -> Result<()> {
    if let Some(folder) = std::env::var_os(VARIABLE) {
        ruleset()?
            .add_rules(path_beneath_rules([folder], AccessFs::from_write(NEEDED)))?
            .add_rules(path_beneath_rules(
                HARMLESS_DEVICES,
                AccessFs::WriteFile | AccessFs::Truncate,
            ))?
            .restrict_self()?;
    }
    Ok(())
}

fn ruleset() -> Result<RulesetCreated> {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    Ok(strict.handle_access(AccessFs::from_write(NEEDED))?.create()?)
}
