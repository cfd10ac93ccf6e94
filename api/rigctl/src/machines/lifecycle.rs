//! The commands that change a rig's desired state, and return when the world matches.

use anyhow::{Result, bail};
use http::StatusCode;
use rigs_client::rig_path;
use rigs_crds::{DesiredState, Kind, Phase, Rig, Span};
use serde_json::json;

use super::remote::when_ready;
use crate::records::wait;
use crate::session::Session;
use crate::terminal;

pub async fn change(session: &Session, name: &str, state: DesiredState) -> Result<()> {
    let phase = set_state(session, name, state).await?;
    terminal::announce(format_args!("rig/{name} {phase}"));
    Ok(())
}

/// A wrong name does not keep the others open.
pub async fn close_all(session: &Session, names: &[String]) -> Result<()> {
    let closings = names.iter().map(|name| change(session, name, DesiredState::Closed));
    let mut failures: Vec<_> = futures::future::join_all(closings).await.into_iter().filter_map(Result::err).collect();
    let last = failures.pop();
    failures.iter().for_each(|failure| _ = terminal::report(failure));
    last.map_or(Ok(()), Err)
}

/// The rig, unless its life is over.
pub async fn live(session: &Session, name: &str) -> Result<Rig> {
    let rig: Rig = session.get(Kind::of::<Rig>(), name).await?;
    match rig.status.as_ref().map(|status| status.phase) {
        Some(phase) if phase.is_over() => {
            bail!("rig/{name} is {phase}, which is final; open a new one")
        }
        _ => Ok(rig),
    }
}

pub async fn set_state(session: &Session, name: &str, state: DesiredState) -> Result<Phase> {
    let (kind, closing) = (Kind::of::<Rig>(), state == DesiredState::Closed);
    let rig: Rig = if closing { session.get(kind, name).await? } else { live(session, name).await? };
    if let Some(phase) = rig.status.as_ref().map(|status| status.phase).filter(|phase| phase.is_final()) {
        return Ok(phase);
    }
    // Running is the default, so the field goes, and a manifest that lacks it still matches.
    let patch = json!({"metadata": {"uid": rig.metadata.uid}, "spec": {"state": Some(state).filter(|it| *it != DesiredState::Running)}});
    let mut rig: Rig = session.records(kind).patch(name, &patch).await?;
    let phase = match state {
        DesiredState::Parked => Phase::Parked,
        DesiredState::Hibernated => Phase::Hibernated,
        DesiredState::Closed => Phase::Closed,
        DesiredState::Running => {
            // One that the idle ladder or the budget put to sleep wakes only for use.
            let touch = rig_path(&session.workspace, name, "touch");
            when_ready(async || session.client.post(&touch).await).await?;
            rig = session.get(kind, name).await?;
            Phase::Ready
        }
    };
    let conditions = wait::until_phase(&session.client, &rig, phase).await?.status.unwrap_or_default().conditions;
    for unrescued in conditions.iter().filter(|it| it.type_ == rigs_crds::RESCUED_CONDITION) {
        terminal::note(format_args!("rig/{name}: {}", unrescued.message));
    }
    Ok(phase)
}

pub async fn extend(session: &Session, name: &str, more: Span) -> Result<()> {
    let extended: Rig = loop {
        let rig = live(session, name).await?;
        let ttl = Span(rig.spec.ttl().saturating_add(more.0));
        // Two extensions at once must both count.
        let patch = json!({"metadata": {"resourceVersion": rig.metadata.resource_version}, "spec": {"ttl": ttl}});
        match session.records(Kind::of::<Rig>()).patch(name, &patch).await {
            Err(error) if error.status() == Some(StatusCode::CONFLICT) => {}
            patched => break patched?,
        }
    };
    let observed =
        wait::until(&session.client, Kind::of::<Rig>(), serde_json::to_value(extended)?, wait::Goal::Observed, None)
            .await?;
    let expiry = observed["status"]["expiresAt"].as_str().unwrap_or_default();
    terminal::announce(format_args!("rig/{name} expires at {expiry}"));
    Ok(())
}

/// The log is the guest's text, so it may not act on the terminal.
pub async fn logs(session: &Session, name_or_id: &str) -> Result<()> {
    let log = session.client.get(&rig_path(&session.workspace, name_or_id, "log")).await?;
    let log = String::from_utf8_lossy(&log);
    let printable = |line: &str| line.split('\t').map(terminal::printable).collect::<Vec<_>>().join("\t") + "\n";
    terminal::print(log.lines().map(printable).collect::<String>())
}
