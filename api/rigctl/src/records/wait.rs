//! Waiting, by watch, for a record to get somewhere, with a live line that says where it is.

use std::str::FromStr;

use anyhow::{Result, anyhow, bail};
use clap::Args;
use http::StatusCode;
use rigs_client::{Client, Collection, Error, Event, Query, Watch};
use rigs_crds::{FAILED, Kind, Phase, READY, Rig, Span};
use rigs_manifest::phase_of;
use serde_json::Value;

use super::target::{Target, label};
use crate::{
    session::{Global, name_of},
    terminal::{Progress, with_bar},
};

#[derive(Args)]
pub struct Wait {
    /// The rig's name, or KIND/NAME for another record
    #[arg(value_name = "RIG", value_parser = rig_or_other)]
    target: Target,
    /// provisioning, ready, parked, hibernated, closing, closed, failed, or deleted
    #[arg(long = "for", value_name = "PHASE", default_value = "ready")]
    goal: Goal,
    /// Give up after this long
    #[arg(long, value_name = "DURATION", default_value = "60s")]
    timeout: Span,
}

fn rig_or_other(text: &str) -> Result<Target, String> {
    if text.contains('/') {
        Target::parse(text)
    } else {
        Ok(Target { kind: Kind::of::<Rig>(), name: Some(text.into()) })
    }
}

impl Wait {
    pub async fn run(self, global: &Global) -> Result<()> {
        let (session, kind, name) = (global.connect().await?, self.target.kind, self.target.one_name(None)?);
        if kind != Kind::of::<Rig>() && !matches!(self.goal, Goal::Phase(Phase::Ready) | Goal::Deleted) {
            bail!("only a rig has phases; wait for `ready` or `deleted`");
        }
        match session.records(kind).find(&name).await? {
            Some(record) => until(&session.client, kind, record, self.goal, Some(self.timeout)).await.map(drop),
            None if self.goal == Goal::Deleted => Ok(()),
            None => Err(session.not_found(kind, &name).await),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// For other kinds than Rig, `ready` stands for the `Ready` condition.
    Phase(Phase),
    /// Its controller has seen the current spec.
    Observed,
    Deleted,
}

impl FromStr for Goal {
    type Err = <Phase as FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "delete" | "deleted" => Ok(Self::Deleted),
            "condition=ready" => Ok(Self::Phase(Phase::Ready)),
            phase => phase.parse().map(Self::Phase),
        }
    }
}

impl Goal {
    /// Fails if the record can no longer get there.
    fn is_reached(self, kind: &Kind, record: &Value) -> Result<bool> {
        let status = &record["status"];
        let caught_up = status["observedGeneration"].as_i64() >= record["metadata"]["generation"].as_i64();
        let Self::Phase(wanted) = self else { return Ok(self == Self::Observed && caught_up) };
        let ready = ready_condition(record);
        let is_live = phase_of(record).is_none_or(|phase| phase != wanted && !phase.is_final());
        if caught_up && is_live && ready["reason"] == FAILED {
            bail!("{}: {}", label(kind, name_of(record)), text(&ready["message"]).unwrap_or(FAILED));
        }
        if kind != Kind::of::<Rig>() {
            return Ok(caught_up && ready["status"] == "True");
        }
        match phase_of(record) {
            // A final phase is final whatever the spec says now.
            Some(phase) if phase == wanted => Ok(caught_up || phase.is_final()),
            Some(phase) if phase.is_final() => {
                let cause = [&status["message"], &status["closeReason"]].into_iter().find_map(text);
                let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
                bail!("{} {phase}{cause}", label(kind, name_of(record)))
            }
            _ => Ok(false),
        }
    }

    fn whereabouts(self, record: &Value) -> String {
        let status = &record["status"];
        let holders = record["metadata"]["finalizers"].as_array().into_iter().flatten().filter_map(text);
        match holders.collect::<Vec<_>>().join(", ") {
            holders if self == Self::Deleted && !holders.is_empty() => format!("held by the finalizer {holders}"),
            _ => {
                let said = [&status["message"], &ready_condition(record)["message"], &status["phase"]];
                let percent = status["progress"].as_u64().map(|percent| percent as u8);
                with_bar(said.into_iter().find_map(text).unwrap_or("waiting for its controller"), percent)
            }
        }
    }
}

fn ready_condition(record: &Value) -> &Value {
    let mut conditions = record["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == READY).unwrap_or(&Value::Null)
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// Follows a rig, as create, get or patch returned it, to a phase. A rig that fails ends the wait with its message.
pub async fn until_phase(client: &Client, rig: &Rig, phase: Phase) -> Result<Rig> {
    let reached = until(client, Kind::of::<Rig>(), serde_json::to_value(rig)?, Goal::Phase(phase), None).await?;
    Ok(serde_json::from_value(reached)?)
}

/// Follows a record from this version of it to a goal, and returns the last version seen.
pub async fn until(
    client: &Client,
    kind: &Kind,
    mut record: Value,
    goal: Goal,
    timeout: Option<Span>,
) -> Result<Value> {
    let label = label(kind, name_of(&record));
    let mut follower =
        Follower { records: client.records(kind, record["metadata"]["namespace"].as_str()), watch: None };
    let follow = async {
        let mut progress = Progress::start();
        while !goal.is_reached(kind, &record)? {
            match progress.during(format!("{label}: {}", goal.whereabouts(&record)), follower.next(&record)).await? {
                Some(next) => record = next,
                None if matches!(goal, Goal::Deleted | Goal::Phase(Phase::Closed)) => break,
                None => bail!("{label} was deleted"),
            }
        }
        Ok(())
    };
    let Some(timeout) = timeout else { return follow.await.map(|()| record) };
    match tokio::time::timeout(timeout.into(), follow).await {
        Ok(outcome) => outcome.map(|()| record),
        Err(_) => Err(anyhow!("timed out after {timeout} waiting for {label}: {}", goal.whereabouts(&record))),
    }
}

struct Follower {
    records: Collection,
    watch: Option<Watch>,
}

impl Follower {
    /// The version after `record`, or `None` once it is gone. A later record of the same name is not it.
    async fn next(&mut self, record: &Value) -> Result<Option<Value>> {
        let (name, metadata) = (name_of(record), &record["metadata"]);
        let after = |seen: &Value| Query {
            after: text(&seen["metadata"]["resourceVersion"]).map(String::from),
            ..Query::named(name)
        };
        let watch = match &mut self.watch {
            Some(watch) => watch,
            None => self.watch.insert(self.records.watch(&after(record)).await?),
        };
        let next = match watch.next::<Value>().await {
            Ok(Event::Applied(next)) => Some(next),
            Ok(Event::Deleted(_)) => None,
            // The record has not changed for longer than the history reaches, or a cluster has ended the watch, as
            // it does after a while. So go on from the present.
            Err(error) if error.status() == Some(StatusCode::GONE) || matches!(error, Error::Connection(_)) => {
                let list: Value = self.records.list(&Query::named(name)).await?;
                *watch = self.records.watch(&after(&list)).await?;
                list["items"].get(0).cloned()
            }
            Err(error) => return Err(error.into()),
        };
        Ok(next.filter(|next| next["metadata"]["uid"] == metadata["uid"]))
    }
}
