//! The one function that every action passes, whatever interface it came from.

use std::time::Duration;

use kube::{Api, Client, ResourceExt};
use rigs_controllers::id_of;
use rigs_crds::{DesiredState, Phase, Rig};
use rigs_driver::Id;
use rigs_protocol::exec::Exec;
use rigs_qemu::{Lease, LeaseError, Qemu};
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout_at};

use crate::execution::Execution;
use crate::refusal::{Code, Refusal};

#[derive(Deserialize)]
pub struct Target {
    pub workspace: String,
    pub rig: String,
}

pub enum Action {
    Exec(Exec),
    /// Only counts as use, which wakes a rig that the idle ladder or the budget put to sleep.
    Touch,
}

pub enum Outcome {
    Running(Box<Execution>),
    Done,
}

#[derive(Clone)]
pub struct Chokepoint {
    records: Client,
    driver: Qemu,
}

impl Chokepoint {
    pub fn new(records: Client, driver: Qemu) -> Self {
        Self { records, driver }
    }

    /// `patience` is how long the rig may take to start or to wake.
    pub(crate) async fn act(&self, target: &Target, action: Action, patience: Duration) -> Result<Outcome, Refusal> {
        let (rig, lease) = self.hold_awake(target, Instant::now() + patience).await?;
        match action {
            Action::Touch => Ok(Outcome::Done),
            Action::Exec(mut exec) => {
                exec.env = rig.spec.env.into_iter().chain(exec.env).collect();
                Ok(Outcome::Running(Execution::start(lease, exec).await?.into()))
            }
        }
    }

    /// A rig's log, by name or by id, whether or not its record is still there.
    pub(crate) async fn log(&self, target: &Target) -> Result<Vec<u8>, Refusal> {
        let history = self.driver.history();
        let id = match self.find(target).await? {
            Some(rig) => Some(id_of(&rig)),
            None => {
                let live = |id: &Id| {
                    rigs_driver::Driver::observe(&self.driver, id)
                        .is_some_and(|it| it.owner.workspace == target.workspace)
                };
                Id::parse(&target.rig).filter(live).or_else(|| history.find(&target.workspace, &target.rig))
            }
        };
        Ok(history.log(&id.ok_or_else(|| not_found(target))?))
    }

    async fn find(&self, target: &Target) -> Result<Option<Rig>, Refusal> {
        // Both go into a path.
        let is_name = |text: &str| {
            text.starts_with(char::is_alphanumeric)
                && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-.".contains(&it))
        };
        if !is_name(&target.workspace) || !is_name(&target.rig) {
            return Ok(None);
        }
        Ok(Api::namespaced(self.records.clone(), &target.workspace).get_opt(&target.rig).await?)
    }

    /// The record is read afresh, so an action never reaches the machine of an earlier rig of the same name.
    async fn hold_awake(&self, target: &Target, give_up: Instant) -> Result<(Rig, Lease), Refusal> {
        loop {
            let rig = self.find(target).await?.ok_or_else(|| not_found(target))?;
            check_open(&rig)?;
            if Instant::now() >= give_up {
                return Err(not_ready(&rig));
            }
            match timeout_at(give_up, self.driver.lease(&id_of(&rig))).await {
                Ok(Ok(lease)) => return Ok((rig, lease)),
                Ok(Err(LeaseError::Unavailable(cause))) => return Err(Code::Unavailable.because(cause)),
                // The controller has yet to catch up with the record, or the record with the machine.
                Ok(Err(LeaseError::Gone | LeaseError::HeldAsleep)) => sleep(Duration::from_millis(5)).await,
                Err(_) => {}
            }
        }
    }
}

fn not_found(Target { workspace, rig }: &Target) -> Refusal {
    Code::NotFound.because(format!("rig {rig:?} not found in the workspace {workspace}; `rigctl get rigs` lists them"))
}

fn check_open(rig: &Rig) -> Result<(), Refusal> {
    let (name, state) = (rig.name_any(), rig.spec.state());
    match &rig.status {
        Some(status) if status.phase.is_final() || status.phase == Phase::Closing => {
            let cause = if status.message.is_empty() { String::new() } else { format!(": {}", status.message) };
            let phase = if status.phase == Phase::Failed { "has failed" } else { "is closed" };
            Err(Code::RigClosed.because(format!("the rig {name} {phase}{cause}")))
        }
        _ if state == DesiredState::Closed || rig.metadata.deletion_timestamp.is_some() => {
            Err(Code::RigClosed.because(format!("the rig {name} is closed")))
        }
        _ if state != DesiredState::Running => {
            Err(Code::RigAsleep
                .because(format!("the rig {name} is {state}, as its spec asks; run `rigctl wake {name}`")))
        }
        _ => Ok(()),
    }
}

fn not_ready(rig: &Rig) -> Refusal {
    let status = rig.status.clone().unwrap_or_default();
    let (code, otherwise) = match status.phase {
        Phase::Provisioning => (Code::Provisioning, "starting"),
        Phase::Ready => (Code::Timeout, "waiting for its guest to answer"),
        _ => (Code::Timeout, "waking"),
    };
    let is_ready = rigs_crds::is_ready(&status.conditions);
    let message = if status.message.is_empty() || is_ready { otherwise } else { &status.message };
    code.because(format!("rig/{}: {message}", rig.name_any()))
}
