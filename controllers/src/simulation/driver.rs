//! A driver whose steps take time, fail, and are cut short by the daemon's death. It also watches for forbidden ones.

use std::time::{Duration, SystemTime};

use futures::FutureExt;
use futures::future::BoxFuture;
use kube::ResourceExt;
use rigs_crds::Backend;
use rigs_driver::{
    Depth, Driver, Findings, Hypervisor, Id, Observation, Overhead, Owner, SavedSnapshot, Setback, SleepCause, State,
    Step, Stock,
};
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::world::{self, World};
use crate::phase_of;

pub struct FakeDriver(pub World);

pub struct Machine {
    seen: Observation,
    pub keepers_deadline: SystemTime,
    /// With when it ends.
    running: Option<(Step, Instant)>,
    last_event: Instant,
    used_until: Instant,
    deaths: u32,
}

impl Machine {
    pub fn use_briefly(&mut self, now: Instant) {
        self.used_until = now + Duration::from_secs(5);
    }

    pub fn die(&mut self, now: Instant) {
        if self.seen.pid.is_some() && self.running.is_none() {
            self.deaths += 1;
            let state = State::Exited { cause: "killed".into(), ago: Duration::ZERO, streak: self.deaths };
            (self.seen.state, self.seen.pid, self.last_event) = (state, None, now);
        }
    }

    fn observe(&self, now: Instant) -> Observation {
        let mut seen = self.seen.clone();
        seen.step = self.running.as_ref().map(|_| "working".into());
        (seen.users, seen.idle_for) = ((now < self.used_until).into(), now - self.used_until);
        seen.setback.iter_mut().for_each(|setback| setback.ago = now - self.last_event);
        if let State::Exited { ago, .. } = &mut seen.state {
            *ago = now - self.last_event;
        }
        seen
    }

    fn finish(&mut self, step: Step, fails: bool, now: Instant) {
        let seen = &mut self.seen;
        let mut run = |seen: &mut Observation| {
            (seen.state, seen.pid) = (State::Running, Some(1));
            self.used_until = self.used_until.max(now);
        };
        match (step, &seen.state) {
            (Step::Start(_), _) if fails => seen.state = State::Failed("no QEMU".into()),
            (Step::Sleep(_, SleepCause::Memory), _) if fails => seen.state = State::Evicted,
            _ if fails => seen.setback = Some(Setback { message: "it failed".into(), ago: Duration::ZERO }),
            (Step::Start(blueprint), _) => {
                seen.hypervisor = Some(Hypervisor { backend: Backend::QemuKvm, confinement: String::new() });
                seen.set_up = blueprint.spec.setup.is_empty();
                run(seen);
            }
            (Step::Restart, State::Exited { .. }) => {
                (seen.restarts, seen.services) = (seen.restarts + 1, Vec::new());
                run(seen);
            }
            (Step::Wake, State::Asleep(..)) => run(seen),
            (Step::SetUp(_), State::Running) => seen.set_up = true,
            (Step::RunServices(services), State::Running) => seen.services = services,
            (Step::Sleep(depth, cause), State::Running | State::Asleep(..)) => {
                seen.pid = seen.pid.filter(|_| depth == Depth::Parked);
                seen.state = State::Asleep(if seen.pid.is_some() { Depth::Parked } else { Depth::Hibernated }, cause);
            }
            _ => {}
        }
        self.last_event = now;
    }
}

/// Ends the steps whose time has come, and lets the keepers do their work.
pub fn advance(state: &mut world::State) {
    let (now, wall) = (state.instant(), state.now());
    for (id, mut machine) in std::mem::take(&mut state.machines) {
        match machine.running.take_if(|(_, ends)| *ends <= now) {
            Some((Step::Destroy, _)) => {
                state.spent.extend(machine.seen.hypervisor.map(|_| id));
                continue;
            }
            Some((step, _)) => machine.finish(step, state.misfortune(8), now),
            None => {}
        }
        if machine.keepers_deadline <= wall {
            machine.die(now);
        }
        state.machines.insert(id, machine);
    }
}

/// What was only in the daemon's memory is gone: steps half done, machines not yet claimed, failures, deadlines.
pub fn lose_daemon(state: &mut world::State) {
    state.machines.retain(|_, machine| machine.seen.hypervisor.is_some());
    for machine in state.machines.values_mut() {
        if matches!(machine.seen.state, State::Destroying | State::Evicted) {
            let died = State::Exited { cause: "stopped".into(), ago: Duration::ZERO, streak: 1 };
            (machine.seen.state, machine.seen.pid) = (died, None);
        }
        (machine.running, machine.seen.setback, machine.seen.deadline) = (None, None, None);
    }
}

fn check(state: &mut world::State, id: &Id, step: &Step) {
    let record = state.record_of(id).cloned();
    let is_live = record.as_ref().is_some_and(|rig| !phase_of(rig).is_over());
    let in_use = state.machines.get(id).is_some_and(|machine| machine.used_until > state.instant());
    let broken = match step {
        Step::Start(_) if state.spent.contains(id) => "was started a second time",
        Step::Start(_) if record.is_none_or(|rig| rig.finalizers().is_empty()) && !state.torn_off.contains(id) => {
            "was started without a finalizer"
        }
        Step::Destroy if is_live => "was destroyed while its record is live",
        Step::Sleep(_, SleepCause::Memory | SleepCause::Idle) if in_use => "was put to sleep while in use",
        _ => return,
    };
    state.violate(format!("the machine {id} {broken}"));
}

impl Driver for FakeDriver {
    fn stock(&self) -> &dyn Stock {
        self
    }

    fn observe(&self, machine: &Id) -> Option<Observation> {
        let state = self.0.lock();
        state.machines.get(machine).map(|machine| machine.observe(state.instant()))
    }

    fn machines(&self) -> Vec<Observation> {
        let state = self.0.lock();
        state.machines.values().map(|machine| machine.observe(state.instant())).collect()
    }

    fn submit(&self, id: &Id, step: Step) {
        let mut state = self.0.lock();
        check(&mut state, id, &step);
        let now = state.instant();
        let ends = now + if state.misfortune(3) { Duration::from_secs(3) } else { Duration::ZERO };
        if let (Step::Start(blueprint), false) = (&step, state.machines.contains_key(id)) {
            let new = Observation::new(id.clone(), blueprint.owner.clone());
            let seen =
                Observation { memory: blueprint.spec.memory().bytes(), deadline: Some(blueprint.deadline), ..new };
            let machine = Machine {
                seen,
                keepers_deadline: blueprint.deadline,
                running: Some((step, ends)),
                last_event: now,
                used_until: now,
                deaths: 0,
            };
            state.machines.insert(id.clone(), machine);
        } else if let Some(machine) = state.machines.get_mut(id) {
            match step {
                Step::Destroy if machine.seen.state != State::Destroying => machine.seen.state = State::Destroying,
                Step::Start(_) => return,
                _ if machine.running.is_some() => return,
                _ => {}
            }
            (machine.running, machine.seen.setback) = (Some((step, ends)), None);
        }
    }

    fn settled(&self, machine: &Id) -> BoxFuture<'static, ()> {
        let (world, machine) = (self.0.clone(), machine.clone());
        async move {
            world.interleave().await;
            let ends = world.lock().machines.get(&machine).and_then(|machine| Some(machine.running.as_ref()?.1));
            if let Some(ends) = ends {
                tokio::time::sleep_until(ends).await;
            }
        }
        .boxed()
    }

    fn set_deadline(&self, machine: &Id, deadline: SystemTime) {
        if let Some(machine) = self.0.lock().machines.get_mut(machine) {
            (machine.keepers_deadline, machine.seen.deadline) = (deadline, Some(deadline));
        }
    }

    fn listen(&self, _: mpsc::UnboundedSender<(Id, Owner)>) {}

    fn survey(&self) -> BoxFuture<'_, ()> {
        unimplemented!()
    }

    fn snapshot(&self, _: &Id, _: &Id) -> BoxFuture<'static, Result<(), String>> {
        unimplemented!()
    }
}

impl Stock for FakeDriver {
    fn build_image(
        &self,
        _: rigs_driver::ImageOrder,
        _: rigs_images::Report,
    ) -> BoxFuture<'static, Result<(), String>> {
        unreachable!("the simulation has no images")
    }

    fn images(&self) -> std::collections::BTreeMap<String, u64> {
        unreachable!("the simulation has no images")
    }

    fn delete_images(&self, _: std::collections::HashSet<String>) -> BoxFuture<'_, ()> {
        unreachable!("the simulation has no images")
    }

    fn overhead(&self) -> Overhead {
        Overhead::default()
    }

    fn keep_spares(&self, _: u32) {}

    // The simulated loops use none of the rest.

    fn findings(&self) -> watch::Receiver<Option<Findings>> {
        unimplemented!()
    }

    fn trim(&self, _: u64, _: Duration) -> BoxFuture<'_, ()> {
        unimplemented!()
    }

    fn saved_snapshot(&self, _: &Id) -> Option<SavedSnapshot> {
        unimplemented!()
    }

    fn snapshots(&self) -> Vec<Id> {
        unimplemented!()
    }

    fn delete_snapshot(&self, _: &Id) -> BoxFuture<'static, Result<(), String>> {
        unimplemented!()
    }
}
