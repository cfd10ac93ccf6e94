//! How large a rig may be: a workspace's limits for everyone, and the box that an agent cannot widen.

use std::fmt::Display;
use std::path::Path;

use rigs_crds::{Resources, RigPolicy, RigSpec, Size, Span};

use crate::Principal;

/// Of live rigs, and of each other kind that an agent can make, in one conversation.
pub const AGENT_RECORDS: usize = 16;

fn tightest<T: Ord>(policies: &[RigPolicy], limit: impl Fn(&rigs_crds::PolicyLimits) -> Option<T>) -> Option<T> {
    policies.iter().filter_map(|policy| limit(policy.spec.limits.as_ref()?)).min()
}

pub fn live_rigs(policies: &[RigPolicy]) -> Option<u32> {
    tightest(policies, |limits| limits.rigs)
}

/// A default that is over the limit is lowered to it. A value that was asked for is refused.
fn hold<T: Ord + Display + Copy>(
    field: &str,
    given: &mut Option<T>,
    default: T,
    limit: Option<T>,
) -> Result<(), String> {
    match (*given, limit) {
        (Some(value), Some(limit)) if value > limit => {
            return Err(format!("{field} is {value}, and the workspace's limit is {limit}"));
        }
        (None, Some(limit)) if default > limit => *given = Some(limit),
        _ => {}
    }
    Ok(())
}

fn hold_ttl(policies: &[RigPolicy], spec: &mut RigSpec) -> Result<(), String> {
    let default = Span(RigSpec { ttl: None, ..spec.clone() }.ttl());
    hold("spec.ttl", &mut spec.ttl, default, tightest(policies, |limits| limits.ttl))
}

pub fn new_rig(policies: &[RigPolicy], who: &Principal, spec: &mut RigSpec) -> Result<(), String> {
    if who.is_agent() {
        agents_new_rig(who, spec)?;
    }
    spec.worktree.iter().try_for_each(|worktree| worktree_of(policies, who, &worktree.path))?;
    hold_ttl(policies, spec)?;
    let (mut given, usual) = (spec.resources.unwrap_or_default(), RigSpec { resources: None, ..spec.clone() });
    hold("spec.resources.memory", &mut given.memory, usual.memory(), tightest(policies, |limits| limits.memory))?;
    hold("spec.resources.cpus", &mut given.cpus, usual.cpus(u32::MAX), tightest(policies, |limits| limits.cpus))?;
    hold("spec.resources.disk", &mut given.disk, usual.disk(), tightest(policies, |limits| limits.disk))?;
    spec.resources = Some(given).filter(|given| *given != Resources::default()).or(spec.resources);
    Ok(())
}

/// Links are resolved first. Whether a path outside the roots exists is not given away.
pub fn worktree_of(policies: &[RigPolicy], who: &Principal, path: &str) -> Result<(), String> {
    let real = |path: &str| Path::new(path).canonicalize().ok().filter(|_| path.starts_with('/'));
    let is_the_owners_grant = who.token.is_none() && who.entry.is_none() && who.worktree.as_deref() == Some(path);
    let is_too_wide = |folder: &Path| {
        folder.parent().is_none()
            || std::env::home_dir()
                .and_then(|home| home.canonicalize().ok())
                .is_some_and(|home| home.starts_with(folder))
    };
    let mut roots = policies.iter().flat_map(|policy| &policy.spec.worktree_roots).filter_map(|root| real(root));
    match real(path) {
        _ if who.is_owner() => Ok(()),
        Some(folder) if roots.any(|root| folder.starts_with(root)) => Ok(()),
        Some(folder) if is_the_owners_grant && is_too_wide(&folder) => {
            Err(format!("{path} holds the home folder, which no agent is granted; name a project's folder"))
        }
        _ if is_the_owners_grant => Ok(()),
        _ => Err(format!("{path} is no folder in the workspace's worktreeRoots; an admin can add it to a RigPolicy")),
    }
}

/// A limit that was lowered later does not keep a rig from being closed.
pub fn changed_rig(policies: &[RigPolicy], who: &Principal, old: &RigSpec, new: &mut RigSpec) -> Result<(), String> {
    if who.is_agent() {
        needs_a_person(&lifetime_widenings(old, new))?;
    }
    if new.ttl() > old.ttl() { hold_ttl(policies, new) } else { Ok(()) }
}

fn lifetime_widenings(old: &RigSpec, new: &RigSpec) -> [(bool, &'static str); 3] {
    let idle = |spec: &RigSpec| spec.idle_timeout().unwrap_or(std::time::Duration::MAX);
    [
        (new.ttl() > old.ttl(), "a longer spec.ttl"),
        (idle(new) > idle(old), "a longer spec.idleTimeout"),
        (new.egress_baseline() && !old.egress_baseline(), "turning on spec.egressBaseline"),
    ]
}

fn agents_new_rig(who: &Principal, spec: &RigSpec) -> Result<(), String> {
    // Without `..`, so that a new field does not compile until it has been thought about here.
    let RigSpec {
        surface,
        engine,
        display: _,
        // Only the host knows whether it names a physical phone.
        device: _,
        image,
        resources: _,
        ttl: _,
        idle_timeout: _,
        restart_policy: _,
        state: _,
        conversation,
        worktree: _,
        env: _,
        setup: _,
        services: _,
        host_selector,
        egress_baseline: _,
        from_snapshot: _,
    } = spec;
    let usual = RigSpec { surface: *surface, engine: *engine, ..RigSpec::default() };
    let larger = |size: fn(&RigSpec) -> Size| size(spec) > size(&usual);
    needs_a_person(&lifetime_widenings(&usual, spec))?;
    needs_a_person(&[
        (*conversation != who.conversation, "another spec.conversation"),
        (image.is_some(), "spec.image"),
        (!host_selector.is_empty(), "spec.hostSelector"),
        (
            larger(RigSpec::memory) || larger(RigSpec::disk) || spec.cpus(u32::MAX) > usual.cpus(u32::MAX),
            "more spec.resources than the default",
        ),
    ])
}

pub fn needs_a_person(wishes: &[(bool, &str)]) -> Result<(), String> {
    wishes
        .iter()
        .find(|(wished, _)| *wished)
        .map_or(Ok(()), |(_, what)| Err(format!("{what} needs a person; an agent cannot widen its own box")))
}
