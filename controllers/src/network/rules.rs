//! The rules of one rig, as a pure function of its record, the allowlists and the registries.

use kube::ResourceExt;
use rigs_crds::{EgressAllowlist, EgressRule, Preset, Rig, RuleInForce, Surface};
use rigs_driver::Forge;
use rigs_driver::egress::expand;
use rigs_gate::{Pattern, Policy, Rule};
use rigs_packages::Registry;

/// Keeps a status within the size of a record.
const MAX_LISTED: usize = 256;

pub fn policy<'a>(rig: &Rig, lists: impl Iterator<Item = &'a EgressAllowlist>, registries: &[Registry]) -> Policy {
    let mut rules = Vec::new();
    for list in lists.filter(|list| list.applies_to(rig) && list.metadata.deletion_timestamp.is_none()) {
        let source = format!("egressallowlist/{}", list.name_any());
        rules.extend(list.spec.allow.iter().flat_map(|rule| expand(rule, &source, registries)));
    }
    for preset in baseline(rig) {
        rules.extend(expand(&EgressRule { preset: Some(*preset), ..EgressRule::default() }, "baseline", registries));
    }
    Policy(rules)
}

/// The worktree's own forges are part of the baseline wherever the well-known ones are.
pub fn of_worktree(rig: &Rig, forges: &[Forge]) -> Vec<Rule> {
    let rule = |Forge { host, port }: &Forge| {
        let source = "baseline: worktree".to_owned();
        Some(Rule { pattern: Pattern::parse(host)?, ports: vec![*port], private: true, address: None, source })
    };
    forges.iter().filter(|_| baseline(rig).contains(&Preset::Forges)).filter_map(rule).collect()
}

/// Forges and model providers accept uploads, so an agent's rig gets them only from a rule.
fn baseline(rig: &Rig) -> &'static [Preset] {
    match rig.spec.surface {
        Surface::Terminal if !rig.spec.egress_baseline() => &[],
        Surface::Terminal if rig.opened_by_person() => &[Preset::Packages, Preset::Forges, Preset::ModelProviders],
        Surface::Terminal => &[Preset::Packages],
        _ => &[],
    }
}

/// For a status. Neighbours that differ only in their host share a row.
pub fn describe(policy: &Policy) -> Vec<RuleInForce> {
    let alike = |a: &Rule, b: &Rule| *a == Rule { pattern: a.pattern.clone(), ..b.clone() };
    let row = |rules: &[Rule]| {
        let Rule { ports, private, address, source, .. } = &rules[0];
        let hosts: Vec<_> = rules.iter().map(|rule| rule.pattern.to_string()).collect();
        let ports: Vec<_> = ports.iter().map(u16::to_string).collect();
        let route = address.map_or(if *private { ", private" } else { "" }.to_owned(), |it| format!(", at {it}"));
        RuleInForce { allow: format!("{} on {}{route}", hosts.join(" "), ports.join(" ")), source: source.clone() }
    };
    let (listed, rest) = policy.0.split_at(policy.0.len().min(MAX_LISTED));
    let more = RuleInForce { allow: format!("{} more", rest.len()), source: "allowlists and the baseline".to_owned() };
    listed.chunk_by(alike).map(row).chain((!rest.is_empty()).then_some(more)).collect()
}

#[cfg(test)]
mod tests {
    use rigs_crds::{OPENER_ANNOTATION, RigSelector, RigSpec};
    use rigs_gate::Host;

    use super::*;

    fn rig(surface: Surface, opener: Option<&str>) -> Rig {
        let mut rig = Rig::new("dev", RigSpec { surface, ..RigSpec::default() });
        (rig.metadata.uid, rig.metadata.namespace) = (Some("first".into()), Some("default".into()));
        rig.annotations_mut().extend(opener.map(|opener| (OPENER_ANNOTATION.to_owned(), opener.to_owned())));
        rig
    }

    fn allows(rig: &Rig, lists: &[EgressAllowlist], host: &str) -> bool {
        let mirror = Registry { source: "pip".into(), host: "mirror.example".into(), port: 443, private: true };
        policy(rig, lists.iter(), &[mirror]).decide(&Host::parse(host).unwrap(), 443).is_ok()
    }

    #[test]
    fn only_a_persons_terminal_gets_the_hosts_that_accept_uploads() {
        let baseline = |rig: &Rig| ["mirror.example", "github.com", "api.openai.com"].map(|it| allows(rig, &[], it));
        let mut own = rig(Surface::Terminal, Some("member:ann"));
        assert_eq!(baseline(&own), [true; 3]);
        for opener in [Some("agent:admin"), Some("admin"), None] {
            assert_eq!(baseline(&rig(Surface::Terminal, opener)), [true, false, false]);
        }
        own.spec.egress_baseline = Some(false);
        assert_eq!([own, rig(Surface::Browser, Some("admin:admin"))].each_ref().map(baseline), [[false; 3]; 2]);
    }

    #[test]
    fn a_list_reaches_neither_another_workspace_nor_the_next_rig_of_the_same_name() {
        let first = rig(Surface::Browser, None);
        let own = [first.own_allowlist(vec![EgressRule { host: Some("a.example".into()), ..EgressRule::default() }])];
        let (mut next, mut elsewhere, mut for_all) = (first.clone(), first.clone(), own.clone());
        (next.metadata.uid, elsewhere.metadata.namespace) = (Some("second".into()), Some("other".into()));
        (for_all[0].metadata.owner_references, for_all[0].spec.rig_selector) = (None, Some(RigSelector::default()));
        assert!(allows(&first, &own, "a.example") && !allows(&next, &own, "a.example"));
        assert!(allows(&next, &for_all, "a.example") && !allows(&elsewhere, &for_all, "a.example"));
    }
}
