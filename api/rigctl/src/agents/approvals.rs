//! `rigctl approvals`, `approve` and `deny`.

use anyhow::Result;
use clap::Args;
use k8s_openapi::jiff::Timestamp;
use rigs_client::Query;
use rigs_crds::{Answer, ApprovalPhase, Kind, Phase, RigApproval};
use serde_json::{Value, json};

use crate::daemon::StatusFormat;
use crate::records::wait::{self, Goal};
use crate::session::Global;
use crate::terminal;

#[derive(Args)]
pub struct List {
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<StatusFormat>,
}

impl List {
    pub async fn run(self, global: &Global) -> Result<()> {
        let (session, now) = (global.connect().await?, Timestamp::now());
        let mut pending: Vec<RigApproval> = session.records(Kind::of::<RigApproval>()).items(&Query::default()).await?;
        pending.retain(|approval| approval.spec.phase(now) == ApprovalPhase::Pending);
        pending.sort_by_key(|approval| approval.spec.expires_at.clone());
        if self.output.is_some() {
            let flat = |RigApproval { metadata, spec, .. }: &RigApproval| json!({"id": metadata.name, "agent": spec.agent, "conversation": spec.conversation, "rig": spec.rig, "request": spec.request, "expiresAt": spec.expires_at});
            return terminal::print(terminal::printable_json(&format!(
                "{:#}\n",
                pending.iter().map(flat).collect::<Value>()
            )));
        }
        if pending.is_empty() {
            terminal::note("No approval is pending.");
        }
        // Not a table, which would cut a request short: a person must see all that they agree to.
        for RigApproval { metadata, spec, .. } in pending {
            let (id, rig) =
                (console::style(metadata.name.unwrap_or_default()).bold(), spec.rig.as_deref().unwrap_or("a new rig"));
            let minutes = (spec.expires_at.0.duration_since(now).as_secs() + 59) / 60;
            terminal::print(format_args!(
                "{id}  {} on {rig}, {minutes}m left: {}\n",
                spec.agent,
                terminal::printable(&spec.request)
            ))?;
        }
        Ok(())
    }
}

/// Returns once the answer is in force.
pub async fn answer(global: &Global, id: &str, answer: Answer) -> Result<()> {
    let (session, kind) = (global.connect().await?, Kind::of::<RigApproval>());
    let approval: RigApproval = session.get(kind, id).await?;
    let answered = session.records(kind).patch(id, &json!({"spec": {"answer": answer}})).await?;
    if approval.spec.grant.is_some() {
        wait::until(&session.client, kind, answered, Goal::Phase(Phase::Ready), None).await?;
    }
    terminal::announce(format_args!("{id} {answer}: {}", terminal::printable(&approval.spec.request)));
    Ok(())
}
