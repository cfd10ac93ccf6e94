//! The memory budget: admitting machines, and making room for those that wait.

mod plan;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use rigs_crds::{Rig, RigHost, RigHostSpec, Size};
use rigs_driver::{Depth, Driver, Id, SleepCause, Step};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use self::plan::Tenant;
pub use self::plan::{Shortage, reserve};
use crate::mirror::Mirror;
use crate::{Context, id_of};

/// Guests grow without telling anybody.
const MEASURE_EVERY: Duration = Duration::from_secs(2);
/// A waiting rig asks again far more often than this, so one that has not is no longer waiting.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Ledger {
    host_memory: Size,
    /// Oldest first, with what each needs and when it last asked.
    waiting: Mutex<Vec<(Id, u64, Instant)>>,
    refused: Notify,
}

impl Ledger {
    pub fn new(host_memory: u64) -> Self {
        Self { host_memory: Size::from_bytes(host_memory), waiting: Mutex::default(), refused: Notify::new() }
    }

    /// Submits a step that brings a machine with this much RAM into memory, if there is room.
    pub fn admit(
        &self,
        driver: &dyn Driver,
        host: &RigHostSpec,
        id: &Id,
        memory: u64,
        step: Step,
    ) -> Result<(), Shortage> {
        // Held until the step is submitted, from when on the machine is charged.
        let mut waiting = self.waiting.lock().unwrap();
        let tenants: Vec<_> = driver.machines().iter().map(|machine| Tenant::of(machine, false)).collect();
        let needed = reserve(memory);
        let verdict =
            plan::admit(host.memory_budget(self.host_memory).bytes(), driver.stock().overhead(), &tenants, needed);
        if verdict.is_ok() {
            waiting.retain(|(other, ..)| other != id);
            driver.submit(id, step);
        } else if let Some((.., asked)) = waiting.iter_mut().find(|(other, ..)| other == id) {
            *asked = Instant::now();
        } else {
            waiting.push((id.clone(), needed, Instant::now()));
            self.refused.notify_one();
        }
        verdict
    }

    /// What rigs may hold together, and what they do hold.
    pub fn balance(&self, driver: &dyn Driver, host: &RigHostSpec) -> (u64, u64) {
        let held = driver.machines().iter().map(|machine| Tenant::of(machine, false).charge).sum();
        (host.memory_budget(self.host_memory).bytes().saturating_sub(driver.stock().overhead().shared), held)
    }

    pub fn relieve(&self, driver: &dyn Driver, host: &RigHostSpec, controlled: &HashSet<Id>) {
        let mut waiting = self.waiting.lock().unwrap();
        waiting.retain(|(.., asked)| asked.elapsed() < PATIENCE);
        let needs: Vec<_> = waiting.iter().map(|(_, needed, _)| *needed).collect();
        let tenants: Vec<_> = driver.machines().iter().map(|it| Tenant::of(it, controlled.contains(&it.id))).collect();
        let relief =
            plan::relieve(host.memory_budget(self.host_memory).bytes(), driver.stock().overhead(), &tenants, &needs);
        driver.stock().keep_spares(if relief.drop_spares { 0 } else { host.spares() });
        for id in relief.hibernate {
            tracing::info!(%id, "hibernating to stay within the memory budget");
            driver.submit(&id, Step::Sleep(Depth::Hibernated, SleepCause::Memory));
        }
    }
}

pub async fn run(context: Arc<Context>, rigs: Mirror<Rig>, hosts: Mirror<RigHost>) {
    let mut host_changes = hosts.changes_of(&context.host_name);
    hosts.ready().await;
    rigs.ready().await;
    loop {
        let host = hosts.spec_of(&context.host_name);
        let machines = context.driver.machines().into_iter();
        let records = machines.filter_map(|it| rigs.get(Some(&it.owner.workspace), &it.owner.name));
        let controlled = records.filter(|rig| rig.status.as_ref().is_some_and(|status| status.controlled_by.is_some()));
        context.ledger.relieve(&*context.driver, &host, &controlled.map(|rig| id_of(&*rig)).collect());
        tokio::select! {
            () = sleep(MEASURE_EVERY) => {}
            () = context.ledger.refused.notified() => {}
            _ = host_changes.next() => {}
        }
    }
}
