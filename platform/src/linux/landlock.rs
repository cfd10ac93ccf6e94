//! Hiding the file system with Landlock.

use anyhow::{Result, ensure};
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};

use super::confine::Reach;

/// Older kernels enforce the part that they know; the seccomp filter covers the rest.
const WANTED: ABI = ABI::V6;

pub fn is_supported() -> bool {
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    required.handle_access(AccessFs::from_all(ABI::V1)).and_then(Ruleset::create).is_ok()
}

pub(super) fn enter(reach: &Reach) -> Result<()> {
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(WANTED))?
        .scope(Scope::from_all(WANTED))?
        .create()?
        .add_rules(path_beneath_rules(&reach.readable, AccessFs::from_read(WANTED)))?
        .add_rules(path_beneath_rules(&reach.devices, AccessFs::from_file(WANTED)))?
        .restrict_self()?;
    ensure!(status.ruleset != RulesetStatus::NotEnforced, "this kernel has no Landlock");
    Ok(())
}
