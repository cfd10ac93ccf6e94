//! What a workspace's guardrails say to one action. They bind agents; a person's actions are their own business.

use rigs_crds::{ActionClass, Decision, RigPolicy};

use crate::Principal;

#[derive(Debug, PartialEq)]
pub struct Ruling {
    pub decision: Decision,
    /// Which class and which policy led to it.
    pub because: String,
}

/// `None` if the action is allowed. Of all matches in all policies, the strictest wins.
pub fn rule(policies: &[RigPolicy], who: &Principal, classes: &[ActionClass]) -> Option<Ruling> {
    let rulings = classes.iter().filter(|_| who.is_agent()).filter_map(|class| for_class(policies, who, *class));
    rulings.filter(|ruling| ruling.decision != Decision::Allow).max_by_key(|ruling| ruling.decision)
}

/// Where no guardrail speaks of `hostAccess`, a person is asked once for the whole conversation.
pub fn asks_for_the_host(policies: &[RigPolicy], who: &Principal, classes: &[ActionClass]) -> bool {
    let class = ActionClass::HostAccess;
    who.is_agent() && classes.contains(&class) && for_class(policies, who, class).is_none()
}

fn for_class(policies: &[RigPolicy], who: &Principal, class: ActionClass) -> Option<Ruling> {
    // An agent does not get away from the rules of its own conversation by starting another.
    let is_own = |name: &String| who.conversation.as_ref() == Some(name) || who.chose_conversation && *name == who.name;
    let of_policy = |policy: &RigPolicy| {
        let name = policy.metadata.name.as_deref().unwrap_or_default();
        if policy.spec.read_only() {
            return Some(Ruling { decision: Decision::Deny, because: format!("the policy {name} is readOnly") });
        }
        let matches = policy.spec.guardrails.iter().filter(|guardrail| {
            guardrail.class == class
                && guardrail.agent.as_ref().is_none_or(|agent| *agent == who.name)
                && guardrail.conversation.as_ref().is_none_or(is_own)
        });
        let decision = matches.map(|guardrail| guardrail.decision).max()?;
        Some(Ruling { decision, because: format!("the policy {name} says `{decision}` to {class}") })
    };
    policies.iter().filter_map(of_policy).max_by_key(|ruling| ruling.decision)
}

#[cfg(test)]
mod tests {
    use rigs_crds::Role;
    use serde_json::{Value, json};

    use super::*;

    fn decide(specs: &[Value], role: Role, class: ActionClass) -> Decision {
        let policies: Vec<_> =
            specs.iter().map(|spec| RigPolicy::new("p", serde_json::from_value(spec.clone()).unwrap())).collect();
        let who = Principal { name: "bot".into(), role, conversation: Some("talk".into()), ..Principal::owner() };
        rule(&policies, &who, &[ActionClass::EnclosureControl, class]).map_or(Decision::Allow, |ruling| ruling.decision)
    }

    #[test]
    fn the_strictest_match_wins_whatever_its_scope_or_policy() {
        let policy = |decision: &str, mut scope: Value| {
            (scope["class"], scope["decision"]) = (json!("processSpawn"), json!(decision));
            json!({"guardrails": [scope]})
        };
        for (policies, expected) in [
            (vec![], Decision::Allow),
            (vec![policy("ask", json!({})), policy("allow", json!({"agent": "bot"}))], Decision::Ask),
            (vec![policy("ask", json!({})), policy("deny", json!({"conversation": "talk"}))], Decision::Deny),
            (
                vec![
                    policy("deny", json!({"agent": "other"})),
                    policy("deny", json!({"agent": "bot", "conversation": "other"})),
                ],
                Decision::Allow,
            ),
            (vec![policy("allow", json!({})), json!({"readOnly": true})], Decision::Deny),
        ] {
            assert_eq!(decide(&policies, Role::Agent, ActionClass::ProcessSpawn), expected, "{policies:?}");
            assert_eq!(decide(&policies, Role::Member, ActionClass::ProcessSpawn), Decision::Allow);
        }
    }

    #[test]
    fn host_access_alone_asks_by_default() {
        let who = Principal { role: Role::Agent, ..Principal::owner() };
        assert!(asks_for_the_host(&[], &who, &[ActionClass::HostAccess]));
        assert!(!asks_for_the_host(&[], &who, &[ActionClass::PackageInstall]));
        let allowed = json!({"guardrails": [{"class": "hostAccess", "decision": "allow"}]});
        let policies = [RigPolicy::new("p", serde_json::from_value(allowed).unwrap())];
        assert!(!asks_for_the_host(&policies, &who, &[ActionClass::HostAccess]));
    }
}
