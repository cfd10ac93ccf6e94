//! Applying the guardrails, and asking a person where they say so.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, ListParams, Patch, PostParams, Preconditions};
use kube::{Api, ResourceExt};
use rigs_access::limits::AGENT_RECORDS;
use rigs_access::{Principal, policy};
use rigs_crds::{
    ApprovalPhase, Conversation, Decision, Grant, Kind, Rig, RigApproval, RigApprovalSpec, RigPolicy, is_ready,
};
use rigs_verbs::Effect;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::Chokepoint;
use crate::chokepoint::{Intent, check_live};
use crate::pass::person;
use crate::refusal::{Code, Refusal};

/// Short of the time after which MCP clients give up on a call. The question outlasts it.
const WAIT_FOR_ANSWER: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(50);
const HOST_ACCESS: &str = "rigs.dev/host-access";

/// A yes that has not been used yet, if one was needed.
pub struct Clearance(Option<RigApproval>);

struct Question<'a> {
    who: &'a Principal,
    workspace: &'a str,
    rig: Option<&'a Rig>,
    request: String,
    exact: &'a str,
    grant: Option<Grant>,
}

impl Chokepoint {
    /// Whose rig it is, the guardrails, and the control lock.
    pub(crate) async fn clear(
        &self,
        who: &Principal,
        workspace: &str,
        rig: Option<&Rig>,
        intent: &Intent,
    ) -> Result<Clearance, Refusal> {
        if let Some(rig) = rig.filter(|rig| !who.reaches(rig)) {
            return Err(Code::Denied
                .because(format!("the rig {} belongs to another conversation; use one of your own", rig.name_any())));
        }
        let policies = match self.controllers.fleet() {
            _ if !who.is_agent() => Vec::new(),
            Some(fleet) => fleet.policies(workspace),
            None => self.policies(workspace).await?,
        };
        let ruling = policy::rule(&policies, who, intent.classes);
        if let Some(ruling) = ruling.as_ref().filter(|ruling| ruling.decision == Decision::Deny) {
            return Err(
                Code::Denied.because(format!("{}; only an admin can change that, so tell the user", ruling.because))
            );
        }
        let holder = rig
            .filter(|_| intent.effect == Effect::Mutates)
            .and_then(|rig| self.controllers.seat(rig).held_against(person(who)));
        holder.map_or(Ok(()), |holder| Err(Refusal::control_held(holder)))?;
        if policy::asks_for_the_host(&policies, who, intent.classes) {
            self.ask_for_the_host(who, workspace, &policies).await?;
        }
        if ruling.is_none() {
            return Ok(Clearance(None));
        }
        let request = format!("{} {}", intent.verb, intent.redacted);
        let question = Question { who, workspace, rig, request, exact: &intent.exact, grant: None };
        self.ask(&question, &policies, WAIT_FOR_ANSWER).await.map(|approval| Clearance(Some(approval)))
    }

    /// The yes is kept on the Conversation, as a keyed hash of its uid. So it ends with it, and no agent can forge it.
    async fn ask_for_the_host(&self, who: &Principal, workspace: &str, policies: &[RigPolicy]) -> Result<(), Refusal> {
        let (api, name) = (
            Api::<Conversation>::namespaced(self.records.clone(), workspace),
            who.conversation.as_deref().unwrap_or_default(),
        );
        let proof =
            |it: &Conversation| hex::encode(ring::hmac::sign(&self.key, format!("host {:?}", it.uid()).as_bytes()));
        let has_it = |it: &Conversation| it.annotations().get(HOST_ACCESS) == Some(&proof(it));
        let seen = self.controllers.fleet().and_then(|fleet| fleet.conversation(workspace, name));
        if seen.is_some_and(|it| has_it(&it)) || api.get_opt(name).await?.is_some_and(|it| has_it(&it)) {
            return Ok(());
        }
        let request =
            "use Android and iOS for the rest of its conversation; they are not isolated from this host".to_owned();
        let question = Question { who, workspace, rig: None, request, exact: HOST_ACCESS, grant: None };
        let approval = self.ask(&question, policies, WAIT_FOR_ANSWER).await?;
        let _ = api.create(&PostParams::default(), &Conversation::new(name, Default::default())).await;
        let mark = json!({"metadata": {"annotations": {HOST_ACCESS: proof(&api.get(name).await?)}}});
        api.patch(name, &Default::default(), &Patch::Merge(mark)).await?;
        let _ = self.withdraw(&approval).await;
        Ok(())
    }

    /// A yes is good for one action. Returns the intent with who gave it, for the audit log.
    pub(crate) async fn spend(&self, Clearance(approval): Clearance, intent: &Intent) -> Result<Intent, Refusal> {
        let mut intent =
            Intent { exact: String::new(), verb: intent.verb.clone(), redacted: intent.redacted.clone(), ..*intent };
        if let Some(approval) = approval {
            let spent = self.withdraw(&approval).await;
            spent.map_err(|_| {
                Code::ApprovalPending.because("the approval was used by another call; call again to ask anew")
            })?;
            intent.redacted["approvedBy"] = json!(approval.spec.answered_by);
        }
        Ok(intent)
    }

    /// Asks for a host or a domain, and returns what was granted once it is in force.
    pub(crate) async fn request_access(
        &self,
        who: &Principal,
        rig: &Rig,
        mut grant: Grant,
        reason: &str,
        wait: bool,
    ) -> Result<String, Refusal> {
        let (workspace, port) =
            (rig.namespace().unwrap_or_default(), grant.port.map(|port| format!(":{port}")).unwrap_or_default());
        let (wish, kind, spec) = match (&grant.host, &grant.domain, grant.port) {
            (Some(host), None, ports) => (
                format!("reach {host}{port}"),
                "EgressAllowlist",
                json!({"rig": "rig", "allow": [{"host": host, "ports": ports.as_slice()}]}),
            ),
            (None, Some(domain), Some(port)) => (
                format!("serve port {port} as {domain}"),
                "DevDomain",
                json!({"rig": "rig", "domain": domain, "port": port}),
            ),
            _ => return Err(Code::InvalidAction.because("give either `host`, or `domain` and `port`")),
        };
        let mut record =
            json!({"apiVersion": rigs_crds::API_VERSION, "kind": kind, "metadata": {"name": "request"}, "spec": spec});
        if let Some(fault) =
            Kind::find(rigs_crds::API_VERSION, kind).and_then(|kind| kind.check(&mut record).into_iter().next())
        {
            return Err(Code::InvalidAction.because(fault.to_string()));
        }
        grant.rig_uid = rig.uid().unwrap_or_default();
        let reason: String = reason.chars().take(300).collect();
        let request = if reason.is_empty() { wish.clone() } else { format!("{wish}, saying {}", Value::from(reason)) };
        let intent = Intent {
            classes: &[],
            redacted: json!({"request": request}),
            ..Intent::plain("request_access", Effect::Observes)
        };
        let asking = async {
            self.clear(who, &workspace, Some(rig), &intent).await?;
            check_live(rig)?;
            let policies = self.policies(&workspace).await?;
            if let Some(ruling) = policy::rule(&policies, who, &[rigs_crds::ActionClass::NetworkEgress])
                .filter(|it| it.decision == Decision::Deny)
            {
                return Err(Code::Denied.because(ruling.because));
            }
            let exact = format!("{wish} {}", grant.rig_uid);
            let question = Question {
                who,
                workspace: &workspace,
                rig: Some(rig),
                request: request.clone(),
                exact: &exact,
                grant: Some(grant),
            };
            self.ask(&question, &policies, if wait { WAIT_FOR_ANSWER } else { Duration::ZERO }).await
        };
        match asking.await {
            Ok(_) => self
                .write_row(who, rig, &intent, "ok")
                .await
                .map(|_| format!("Approved: {} may now {wish}.", rig.name_any())),
            Err(refusal) => Err(self.record_refusal(who, rig, &intent, refusal).await),
        }
    }

    /// Does not wait, since a push shows nothing meanwhile. Returns who said yes.
    pub(crate) async fn ask_opener(&self, rig: &Rig, request: String, exact: &str) -> Result<String, Refusal> {
        let (who, workspace) = (&Principal::opener_of(rig), &rig.namespace().unwrap_or_default());
        let question = Question { who, workspace, rig: Some(rig), request, exact, grant: None };
        let approval = self.ask(&question, &self.policies(workspace).await?, Duration::ZERO).await?;
        self.spend(Clearance(Some(approval)), &Intent::plain("push", Effect::Observes)).await.map(|_| who.name.clone())
    }

    fn approvals(&self, workspace: &str) -> Api<RigApproval> {
        Api::namespaced(self.records.clone(), workspace)
    }

    async fn withdraw(&self, approval: &RigApproval) -> kube::Result<()> {
        let only_this =
            DeleteParams::default().preconditions(Preconditions { uid: approval.uid(), resource_version: None });
        self.approvals(&approval.namespace().unwrap_or_default())
            .delete(&approval.name_any(), &only_this)
            .await
            .map(drop)
    }

    /// The same question always has the same name, so asking again finds the answer, after a restart too.
    async fn ask(
        &self,
        question: &Question<'_>,
        policies: &[RigPolicy],
        wait: Duration,
    ) -> Result<RigApproval, Refusal> {
        let Question { who, rig, exact, .. } = question;
        let about = json!([who.name, who.token, who.conversation, rig.and_then(|rig| rig.uid()), exact]).to_string();
        let name = hex::encode(&ring::hmac::sign(&self.key, about.as_bytes()).as_ref()[..6]);
        let (api, give_up) = (self.approvals(question.workspace), Instant::now() + wait);
        let mut has_waited = false;
        loop {
            let approval = match api.get_opt(&name).await? {
                Some(old)
                    if old.spec.phase(Timestamp::now()) == ApprovalPhase::Expired
                        && Instant::now() < give_up + POLL =>
                {
                    let _ = self.withdraw(&old).await;
                    self.put(question, &name, policies).await?
                }
                Some(approval) => approval,
                None if has_waited => {
                    return Err(Code::ApprovalPending.because("the question was withdrawn; call again to ask anew"));
                }
                None => self.put(question, &name, policies).await?,
            };
            let in_force =
                question.grant.is_none() || approval.status.as_ref().is_some_and(|status| is_ready(&status.conditions));
            let give_up = give_up
                .min(Instant::now() + approval.spec.expires_at.0.duration_since(Timestamp::now()).unsigned_abs());
            match approval.spec.phase(Timestamp::now()) {
                ApprovalPhase::Approved if in_force => return Ok(approval),
                ApprovalPhase::Denied => {
                    let person = approval.spec.answered_by.unwrap_or_default();
                    return Err(Code::Denied
                        .because(format!("{person} said no to this (approval {name}); do not try it another way")));
                }
                _ if Instant::now() + 2 * POLL >= give_up => {
                    if let Some(person) = approval.spec.person {
                        let way_out = format!("{person} must run `rigctl approve {name}`; then push again");
                        return Err(
                            Code::ApprovalPending.because(format!("others have acted in this rig, so {way_out}"))
                        );
                    }
                    let way_out =
                        format!("tell the user to run `rigctl approve {name}`, and then make the same call again");
                    return Err(Code::ApprovalPending.because(format!("this needs a person's approval; {way_out}")));
                }
                _ => sleep(POLL).await,
            }
            has_waited = true;
        }
    }

    async fn put(&self, question: &Question<'_>, name: &str, policies: &[RigPolicy]) -> Result<RigApproval, Refusal> {
        let (api, conversation) =
            (self.approvals(question.workspace), question.who.conversation.clone().unwrap_or_default());
        let others = api.list(&ListParams::default()).await?.into_iter();
        let is_open = |other: &RigApproval| {
            other.spec.agent == question.who.name && other.spec.phase(Timestamp::now()) == ApprovalPhase::Pending
        };
        if others.filter(is_open).count() >= AGENT_RECORDS {
            return Err(Code::Denied.because(format!(
                "{AGENT_RECORDS} approvals are pending already; wait until a person has answered some"
            )));
        }
        let timeout = policies
            .iter()
            .filter_map(|policy| policy.spec.approval_timeout)
            .min()
            .unwrap_or(rigs_crds::DEFAULT_APPROVAL_TIMEOUT);
        let spec = RigApprovalSpec {
            agent: question.who.name.clone(),
            conversation,
            rig: question.rig.map(ResourceExt::name_any),
            request: question.request.clone(),
            grant: question.grant.clone(),
            person: person(question.who).filter(|_| question.grant.is_none()).map(String::from),
            expires_at: Time(Timestamp::now().saturating_add(timeout.0).unwrap_or(Timestamp::MAX)),
            answer: None,
            answered_by: None,
        };
        match api.create(&PostParams::default(), &RigApproval::new(name, spec)).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(api.get(name).await?),
            created => Ok(created?),
        }
    }
}
