//! What a new or changed record may hold, given who writes it, and the marks that the daemon puts on it.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, Resource, ResourceExt};
use rigs_access::Principal;
use rigs_access::limits::{self, AGENT_RECORDS, needs_a_person};
use rigs_crds::{
    ANONYMOUS_ANNOTATION, ApprovalPhase, CONVERSATION_LABEL, DevDomain, EgressAllowlist, HOST_ANNOTATION, PortForward,
    Rig, RigApproval, RigSnapshot, Role, Share, TETHER_ANNOTATION,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Visit, hosts, typed};
use crate::Chokepoint;
use crate::chokepoint::check_live;
use crate::refusal::{Code, Refusal};
use crate::target::Named;

/// The annotations that `apply`, `run` and `fork` write. An agent may write no others.
const CLIENT_ANNOTATIONS: [&str; 4] =
    ["kubectl.kubernetes.io/last-applied-configuration", "rigs.dev/source", TETHER_ANNOTATION, HOST_ANNOTATION];

fn denied(why: String) -> Refusal {
    Code::Denied.because(why)
}

/// Labels can earn a record rules, and owners and finalizers decide when it goes.
fn check_agents_metadata(old: &Value, new: &Value, may_have_owner: bool) -> Result<(), Refusal> {
    let changes = |field: &str| old["metadata"][field] != new["metadata"][field];
    let foreign = |record: &Value| {
        let mut annotations = record["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.retain(|name, _| !CLIENT_ANNOTATIONS.contains(&&**name));
        annotations
    };
    let wishes = [
        (changes("labels"), "a label"),
        (foreign(old) != foreign(new), "an annotation"),
        (changes("finalizers"), "a finalizer"),
        (changes("ownerReferences") && !may_have_owner, "an owner reference"),
    ];
    needs_a_person(&wishes).map_err(denied)
}

impl Chokepoint {
    /// Marks who opens it, whatever it claims, and holds it to the limits.
    pub(crate) async fn vet_new_rig(&self, who: &Principal, workspace: &str, rig: &mut Rig) -> Result<(), Refusal> {
        let host = self.controllers.fleet().filter(|_| hosts::must_meet_its_host(who, rig)).map(|it| it.host_name());
        for (name, value) in who.marks().into_iter().chain([(HOST_ANNOTATION, host.map(String::from))]) {
            rig.annotations_mut().remove(name);
            rig.annotations_mut().extend(value.map(|value| (name.to_owned(), value)));
        }
        rig.spec.conversation = rig.spec.conversation.take().or(who.conversation.clone());
        let policies = self.policies(workspace).await?;
        limits::new_rig(&policies, who, &mut rig.spec).map_err(denied)?;
        if let Some(device) = rig.spec.device.as_ref().filter(|_| who.is_agent()) {
            let is_physical = !rigs_mobile::is_open_to_agents(rig.spec.surface, device).await;
            needs_a_person(&[(is_physical, "a spec.device that is no emulator and no AVD")]).map_err(denied)?;
        }
        let limit = limits::live_rigs(&policies);
        if limit.is_none() && !who.is_agent() {
            return Ok(());
        }
        let live = self
            .rigs(workspace)
            .list(&ListParams::default().fields("status.phase!=closed,status.phase!=failed"))
            .await?;
        let live: Vec<_> = live.into_iter().filter(|other| check_live(other).is_ok()).collect();
        if let Some(limit) = limit.filter(|limit| live.len() >= *limit as usize) {
            return Err(denied(format!("the workspace's limit is {limit} live rigs; close one")));
        }
        // A token of its own has one allowance, however many conversations it starts.
        let is_own = |other: &&Rig| {
            other.spec.conversation == who.conversation
                || who.chose_conversation && rigs_crds::opening_token(*other) == rigs_crds::opening_token(rig)
        };
        if who.is_agent() && live.iter().filter(is_own).count() >= AGENT_RECORDS {
            return Err(denied(format!("an agent can have {AGENT_RECORDS} live rigs; close one")));
        }
        Ok(())
    }

    /// Whether a rig of this name would get something that a person meant for another.
    pub(crate) async fn is_named_by_a_rule(&self, workspace: &str, rig: &str) -> Result<bool, Refusal> {
        Ok(self.has_unowned::<EgressAllowlist>(workspace, rig).await?
            || self.has_unowned::<PortForward>(workspace, rig).await?
            || self.has_unowned::<DevDomain>(workspace, rig).await?)
    }

    async fn has_unowned<K>(&self, workspace: &str, rig: &str) -> kube::Result<bool>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
    {
        let naming = ListParams::default().fields(&format!("spec.rig={rig}"));
        let records = Api::<K>::namespaced(self.records.clone(), workspace).list(&naming).await?;
        Ok(records.iter().any(|record| record.meta().owner_references.is_none()))
    }
}

impl Visit {
    pub(super) async fn vet_new(&self, record: &mut Value) -> Result<(), Refusal> {
        let Self { who, chokepoint, .. } = self;
        match self.subject.kind.name {
            "Rig" => {
                let mut rig: Rig = typed(record)?;
                if who.is_agent() {
                    check_agents_metadata(&Value::Null, record, false)?;
                    self.check_agents_rig(&rig).await?;
                }
                chokepoint.vet_new_rig(who, self.workspace(), &mut rig).await?;
                (record["metadata"]["annotations"], record["spec"]) =
                    (json!(rig.annotations()), with_changes(&record["spec"], &rig));
                Ok(())
            }
            "RigApproval" => {
                Err(denied("only the daemon makes approvals, when an agent asks for something".to_owned()))
            }
            "RigImage" => self.vet_image(&Value::Null, record),
            _ if who.is_agent() => self.vet_agents_record(record).await,
            _ => Ok(()),
        }
    }

    async fn check_agents_rig(&self, rig: &Rig) -> Result<(), Refusal> {
        if self.chokepoint.is_named_by_a_rule(self.workspace(), &rig.name_any()).await? {
            return Err(denied(format!(
                "the name {} is spoken for by a rule; choose another, or none",
                rig.name_any()
            )));
        }
        // The Rig loop checks this too, for a snapshot that comes later.
        let Some(name) = &rig.spec.from_snapshot else { return Ok(()) };
        let snapshot =
            Api::<RigSnapshot>::namespaced(self.chokepoint.records.clone(), self.workspace()).get_opt(name).await?;
        let status = snapshot.and_then(|snapshot| snapshot.status).filter(|status| status.id.is_some());
        let is_foreign = status.is_some_and(|status| status.conversation != self.who.conversation);
        needs_a_person(&[(is_foreign, "another conversation's snapshot")]).map_err(denied)
    }

    /// A snapshot or a forward, of a rig of its own. It is tied to that very rig, not to its name.
    async fn vet_agents_record(&self, record: &mut Value) -> Result<(), Refusal> {
        let is_forward = self.subject.kind.name == "PortForward";
        check_agents_metadata(&Value::Null, record, true)?;
        let rig = self.rig_named_in(record).await?;
        if is_forward {
            let spec = typed::<PortForward>(record)?.spec;
            needs_a_person(&[
                (spec.share() == Share::Lan, "a LAN share"),
                (spec.host_port.is_some(), "a fixed host port"),
            ])
            .map_err(denied)?;
            record["metadata"]["ownerReferences"] = json!([rig.owner_ref(&())]);
        }
        let (label, path) = (
            self.who.conversation_label().unwrap_or_default(),
            self.subject.kind.collection_path(Some(self.workspace())),
        );
        let own = kube::core::Request::new(path)
            .list(&ListParams::default().labels(&format!("{CONVERSATION_LABEL}={label}")));
        let own: Value = self.chokepoint.records.request(own.map_err(kube::Error::BuildRequest)?).await?;
        if own["items"].as_array().is_some_and(|items| items.len() >= AGENT_RECORDS) {
            return Err(denied(format!("an agent can have {AGENT_RECORDS} {}; delete one", self.subject.kind.plural)));
        }
        record["metadata"]["labels"] = json!({CONVERSATION_LABEL: label});
        record["metadata"]["annotations"][rigs_crds::RIG_UID_ANNOTATION] = json!(rig.uid());
        record["metadata"]["annotations"][rigs_crds::OPENER_ANNOTATION] =
            json!(self.who.marks()[rigs_crds::OPENER_ANNOTATION]);
        Ok(())
    }

    pub(super) async fn rig_named_in(&self, record: &Value) -> Result<Rig, Refusal> {
        let named = Named {
            workspace: self.workspace().to_owned(),
            rig: record["spec"]["rig"].as_str().unwrap_or_default().to_owned(),
        };
        let rig = self.chokepoint.get(&named).await?;
        if self.who.reaches(&rig) {
            Ok(rig)
        } else {
            Err(denied(format!("the rig {} belongs to another conversation", named.rig)))
        }
    }

    pub(super) async fn vet_change(&self, old: &Value, new: &mut Value) -> Result<(), Refusal> {
        match self.subject.kind.name {
            "RigApproval" => return self.vet_answer(&typed(old)?, new),
            "RigImage" => return self.vet_image(old, new),
            _ => {}
        }
        for name in self.who.marks().into_keys().chain([HOST_ANNOTATION]) {
            match (&old["metadata"]["annotations"][name], &new["metadata"]["annotations"][name]) {
                (before, after) if before == after => {}
                (before, Value::Null) => new["metadata"]["annotations"][name] = before.clone(),
                _ => {
                    return Err(denied(format!(
                        "the annotation {name} says who opened the rig, or where, and cannot be changed"
                    )));
                }
            }
        }
        if self.who.is_agent() {
            check_agents_metadata(old, new, false)?;
        }
        if old["spec"] != new["spec"] {
            let (before, mut rig) = (typed::<Rig>(old)?, typed::<Rig>(new)?);
            limits::changed_rig(
                &self.chokepoint.policies(self.workspace()).await?,
                &self.who,
                &before.spec,
                &mut rig.spec,
            )
            .map_err(denied)?;
            new["spec"] = with_changes(&new["spec"], &rig);
            let changes_commands = (&before.spec.env, &before.spec.services) != (&rig.spec.env, &rig.spec.services);
            if changes_commands && !self.who.is_agent() && !self.who.has_opened(&before) && !self.subject.dry_run {
                self.refer_to_host_of(&before)?;
                self.chokepoint.mark(&before)?;
            }
        }
        Ok(())
    }

    /// The host's registry credentials go only where an admin has pointed them, whatever the record claims.
    fn vet_image(&self, old: &Value, new: &mut Value) -> Result<(), Refusal> {
        let mut metadata: ObjectMeta = typed(&new["metadata"])?;
        let is_anonymous = if old["spec"]["from"] == new["spec"]["from"] {
            !old["metadata"]["annotations"][ANONYMOUS_ANNOTATION].is_null()
        } else {
            self.who.role != Role::Admin
        };
        if is_anonymous {
            metadata.annotations.get_or_insert_default().insert(ANONYMOUS_ANNOTATION.to_owned(), "true".to_owned());
        } else if let Some(annotations) = &mut metadata.annotations {
            annotations.remove(ANONYMOUS_ANNOTATION);
        }
        new["metadata"] = json!(metadata);
        Ok(())
    }

    fn vet_answer(&self, old: &RigApproval, new: &mut Value) -> Result<(), Refusal> {
        let answer = typed::<RigApproval>(new)?.spec.answer;
        new["spec"]["answeredBy"] = match old.spec.phase(Timestamp::now()) {
            _ if answer == old.spec.answer => json!(old.spec.answered_by),
            _ if let Some(person) = old.spec.person.as_ref().filter(|person| **person != self.who.name) => {
                return Err(denied(format!("only {person} can answer this, since it would use their access")));
            }
            ApprovalPhase::Pending => json!(self.who.name),
            phase => {
                return Err(denied(format!(
                    "the approval {} is {phase}, and can no longer be answered",
                    old.name_any()
                )));
            }
        };
        Ok(())
    }
}

/// The spec as its author spelled it, with only the fields that vetting has filled in.
fn with_changes(spec: &Value, vetted: &Rig) -> Value {
    let (mut spec, vetted) = (spec.clone(), json!(vetted.spec));
    for path in
        [&["conversation"][..], &["ttl"], &["resources", "memory"], &["resources", "cpus"], &["resources", "disk"]]
    {
        let [given, value] = [&spec, &vetted].map(|root| path.iter().fold(root, |value, name| &value[name]).clone());
        if given.is_null() && !value.is_null() {
            *path.iter().fold(&mut spec, |value, name| &mut value[name]) = value;
        }
    }
    spec
}
