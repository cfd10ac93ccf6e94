//! An agent's write to a record as the action that it amounts to: same guardrails, same control lock, same audit log.

use axum::body::Body;
use axum::response::Response;
use kube::ResourceExt;
use rigs_crds::{ActionClass, Grant, Rig};
use rigs_verbs::terminal::Terminal;
use rigs_verbs::{Effect, Verbs};
use serde_json::{Value, json};
use tokio::sync::OwnedRwLockReadGuard;

use super::{Visit, forbidden, read, refuse, typed};
use crate::approvals::Clearance;
use crate::chokepoint::{Intent, check_live};
use crate::refusal::Refusal;
use crate::target::Named;

pub struct Permit {
    clearance: Clearance,
    intent: Intent,
    /// Those that it touches. Empty for a new one.
    rigs: Vec<Rig>,
    new_name: Option<String>,
}

/// A takeover waits for as long as this lives.
pub struct Spent {
    intent: Intent,
    new_name: Option<String>,
    _leaves: Vec<OwnedRwLockReadGuard<()>>,
}

pub(super) fn intent(kind: &str, old: Option<&Value>, new: Option<&Value>) -> Intent {
    let [before, after] = [old, new].map(|record| record.map_or(&Value::Null, |record| &record["spec"]));
    let mut changes = after.as_object().cloned().unwrap_or_default();
    changes.retain(|name, value| before[name] != *value);
    let runs_commands = ["setup", "services"].iter().any(|field| changes.contains_key(*field))
        || old.is_some() && new.is_some() && before["env"] != after["env"];
    let verb = match (kind, old, new) {
        ("Rig", None, _) => "open".to_owned(),
        ("Rig", _, None) => "close".to_owned(),
        ("Rig", ..) if changes.get("state").is_some_and(|state| state == "closed") => "close".to_owned(),
        ("Rig", ..) => "change".to_owned(),
        _ => format!("{}_{}", if new.is_some() { "create" } else { "delete" }, kind.to_lowercase()),
    };
    let exact = json!([verb, after]).to_string();
    if let Some(Value::Object(variables)) = changes.get("env") {
        changes.insert("env".to_owned(), variables.keys().cloned().collect());
    }
    let classes = match () {
        () if runs_commands => Terminal::CLASSES,
        () if old.is_none() && ["android", "ios"].iter().any(|it| after["surface"] == *it) => {
            &[ActionClass::EnclosureControl, ActionClass::HostAccess]
        }
        () => &[ActionClass::EnclosureControl],
    };
    Intent { verb, classes, effect: Effect::Mutates, redacted: changes.into(), exact }
}

impl Visit {
    /// A Rig itself, or the live rigs of a Conversation.
    pub(super) async fn rigs_behind(&self, record: &Value) -> Result<Vec<Rig>, Refusal> {
        if self.subject.kind.name == "Rig" {
            return Ok(vec![typed(record)?]);
        }
        let name = record["metadata"]["name"].as_str().unwrap_or_default();
        let members = kube::api::ListParams::default().fields(&format!("spec.conversation={name}"));
        let members = self.chokepoint.rigs(self.workspace()).list(&members).await?;
        Ok(members.into_iter().filter(|rig| check_live(rig).is_ok()).collect())
    }

    /// `None` where there is nothing to clear: for a person, and for a dry run.
    pub(super) async fn permit(&self, old: Option<&Value>, new: Option<&Value>) -> Result<Option<Permit>, Refusal> {
        let Some(record) = old.or(new).filter(|_| self.who.is_agent()) else { return Ok(None) };
        let (Self { chokepoint, who, .. }, kind) = (self, self.subject.kind.name);
        let rigs = match (kind, old) {
            ("Rig" | "Conversation", Some(old)) => self.rigs_behind(old).await?,
            ("Rig", None) | (_, Some(_)) => Vec::new(),
            (_, None) => vec![self.rig_named_in(record).await?],
        };
        rigs.iter().try_for_each(|rig| self.refer_to_host_of(rig))?;
        let mut intent = intent(kind, old, new);
        if self.subject.dry_run {
            intent.classes = &[];
        }
        // The guardrails are applied once, and every rig that it touches must be open to it.
        let (unclassed, mut clearance) = (Intent { classes: &[], ..intent.clone() }, None);
        for (rig, intent) in rigs.iter().map(|rig| (Some(rig), &unclassed)).chain([(rigs.first(), &intent)]) {
            clearance = Some(match (chokepoint.clear(who, self.workspace(), rig, intent).await, rig) {
                (Err(refusal), Some(rig)) => return Err(chokepoint.record_refusal(who, rig, intent, refusal).await),
                (cleared, _) => cleared?,
            });
        }
        let new_name = (kind == "Rig" && old.is_none())
            .then(|| record["metadata"]["name"].as_str().unwrap_or_default().to_owned());
        Ok(clearance.filter(|_| !self.subject.dry_run).map(|clearance| Permit { clearance, intent, rigs, new_name }))
    }

    /// Writes the audit rows. The result must be kept until the record has been written.
    pub(super) async fn use_permit(&self, permit: Option<Permit>) -> Result<Option<Spent>, Refusal> {
        let Some(Permit { clearance, intent, rigs, new_name }) = permit else { return Ok(None) };
        let mut _leaves = Vec::new();
        for rig in &rigs {
            _leaves
                .push(self.chokepoint.controllers.seat(rig).leave_to_start(None).await.map_err(Refusal::control_held)?);
        }
        let intent = self.chokepoint.spend(clearance, &intent).await?;
        for rig in &rigs {
            self.chokepoint.write_row(&self.who, rig, &intent, "ok").await?;
        }
        Ok(Some(Spent { intent, new_name, _leaves }))
    }

    /// A new rig's row has to wait until it has an id. Opening it is not an action, but the commands in its spec are.
    pub(super) async fn record_creation(&self, spent: Option<Spent>) {
        let Some(Spent { intent, new_name: Some(rig), .. }) = spent else { return };
        if intent.classes == Terminal::CLASSES
            && let Ok(rig) = self.chokepoint.get(&Named { workspace: self.workspace().to_owned(), rig }).await
        {
            let _ = self.chokepoint.write_row(&self.who, &rig, &intent, "ok").await;
        }
    }

    /// An agent's wish for one host, or for a domain, is put to a person. Anything else is refused for `why`.
    pub(super) async fn turn_into_a_question(&self, body: Body, why: String) -> Box<Response> {
        let asking =
            async {
                let record: Value = serde_json::from_slice(&read(body).await.ok()?).ok()?;
                let (spec, text) = (&record["spec"], |value: &Value| value.as_str().map(String::from));
                let port = |value: &Value| value.as_u64().and_then(|port| port.try_into().ok());
                let grant = match (self.subject.kind.name, spec["allow"].as_array().map(Vec::as_slice)) {
                    ("EgressAllowlist", Some([rule])) => Grant {
                        rig_uid: String::new(),
                        host: Some(text(&rule["host"])?),
                        domain: None,
                        port: port(&rule["ports"][0]),
                    },
                    ("DevDomain", _) => Grant {
                        rig_uid: String::new(),
                        host: None,
                        domain: text(&spec["domain"]),
                        port: port(&spec["port"]),
                    },
                    _ => return None,
                };
                let rig = self.rig_named_in(&record).await.ok()?;
                self.refer_to_host_of(&rig).ok()?;
                let answer = self.chokepoint.request_access(&self.who, &rig, grant, "", false).await;
                Some(answer.map_or_else(refuse, |_| {
                    forbidden(format!("a person has granted this to {} already", rig.name_any()))
                }))
            };
        let may_ask = self.who.is_agent() && self.who.belongs_to(self.workspace()) && !self.subject.dry_run;
        if may_ask { asking.await } else { None }.unwrap_or_else(|| forbidden(why))
    }
}
