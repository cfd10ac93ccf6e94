//! The simulated world: records with their history, machines, users, accidents, and the dice that drive them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use rigs_crds::{DesiredState, IdleTimeout, RestartPolicy, Rig, RigHostSpec, RigSpec, Service, Size, Span};
use rigs_driver::Id;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::driver::Machine;
use crate::id_of;

pub const NAMES: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone)]
pub struct World(Arc<(Mutex<State>, Notify)>);

pub struct State {
    dice: fastrand::Rng,
    began: Instant,
    stopped_at: Option<Instant>,
    /// No more faults, stale reads or users.
    calm: bool,
    /// Every state that the store has been in, oldest first.
    history: Vec<BTreeMap<String, Arc<Rig>>>,
    pub conversation: Option<String>,
    pub machines: BTreeMap<Id, Machine>,
    pub torn_off: BTreeSet<Id>,
    /// The ids whose machine somebody could have used, and that has been destroyed since.
    pub spent: BTreeSet<Id>,
    pub violation: Option<String>,
}

impl State {
    pub fn instant(&self) -> Instant {
        self.stopped_at.unwrap_or_else(Instant::now)
    }

    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + (self.instant() - self.began)
    }

    /// True about once in this many times, until it is calm.
    pub fn misfortune(&mut self, once_in: usize) -> bool {
        !self.calm && self.dice.usize(..once_in) == 0
    }

    pub fn rigs(&self) -> &BTreeMap<String, Arc<Rig>> {
        self.history.last().unwrap()
    }

    pub fn record_of(&self, id: &Id) -> Option<&Arc<Rig>> {
        self.rigs().values().find(|rig| id_of(&***rig) == *id)
    }

    /// Stores a new version, as the API server would.
    pub fn write(&mut self, mut rig: Rig) -> Rig {
        let mut rigs = self.rigs().clone();
        let old = rigs.remove(&rig.name_any());
        if old.as_deref() == Some(&rig) {
            return rig;
        }
        rig.metadata.resource_version = Some(self.history.len().to_string());
        if old.is_none_or(|old| old.spec != rig.spec) {
            *rig.metadata.generation.get_or_insert(0) += 1;
        }
        if rig.metadata.deletion_timestamp.is_none() || !rig.finalizers().is_empty() {
            rigs.insert(rig.name_any(), rig.clone().into());
        }
        self.history.push(rigs);
        rig
    }

    pub fn violate(&mut self, rule: String) {
        self.violation.get_or_insert(rule);
    }

    fn new_rig(&mut self, name: &str) -> Rig {
        let dice = &mut self.dice;
        let spec = RigSpec {
            ttl: Some(Span(Duration::from_secs(dice.choice([30, 400, 9000]).unwrap()))),
            idle_timeout: dice.choice([
                IdleTimeout::Never,
                IdleTimeout::Never,
                IdleTimeout::After(Span(Duration::from_secs(70))),
            ]),
            restart_policy: (dice.u8(..5) == 0).then_some(RestartPolicy::Never),
            conversation: (dice.u8(..4) == 0).then(|| "talk".to_owned()),
            setup: vec!["make".to_owned(); dice.usize(..2)],
            ..RigSpec::default()
        };
        let mut rig = Rig::new(name, spec);
        rig.metadata.namespace = Some("default".to_owned());
        rig.metadata.uid = Some(self.dice.u64(..).to_string());
        rig.metadata.creation_timestamp = Some(Time(Timestamp::try_from(self.now()).unwrap()));
        rig
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        let state = State {
            dice: fastrand::Rng::with_seed(seed),
            began: Instant::now(),
            stopped_at: None,
            calm: false,
            history: vec![BTreeMap::new()],
            conversation: None,
            machines: BTreeMap::new(),
            torn_off: BTreeSet::new(),
            spent: BTreeSet::new(),
            violation: None,
        };
        Self(Arc::new((Mutex::new(state), Notify::new())))
    }

    /// The state, with the machines brought up to the present.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.0.lock().unwrap();
        super::driver::advance(&mut state);
        state
    }

    pub fn pick(&self, below: usize) -> usize {
        self.lock().dice.usize(..below)
    }

    pub fn now(&self) -> SystemTime {
        self.lock().now()
    }

    /// Room for two or three machines while faults last, so that the budget has work to do.
    pub fn host(&self) -> RigHostSpec {
        RigHostSpec { memory_budget: (!self.lock().calm).then_some(Size::from_mib(200)), ..RigHostSpec::default() }
    }

    /// What a watch cache might hold: the store as it is, or as it was up to eight writes ago.
    pub fn cached_rigs(&self) -> Vec<Rig> {
        let mut state = self.lock();
        let lag = if state.misfortune(3) { state.dice.usize(..=8) } else { 0 };
        state.history[state.history.len().saturating_sub(1 + lag)].values().map(|rig| Rig::clone(rig)).collect()
    }

    /// Between any two things that the daemon does, a user may act or the daemon may be killed.
    pub async fn interleave(&self) {
        if self.lock().misfortune(20) {
            self.user_acts();
        }
        if self.lock().misfortune(25) {
            self.0.1.notify_one();
            std::future::pending::<()>().await;
        }
    }

    pub async fn daemon_killed(&self) {
        self.0.1.notified().await;
    }

    pub fn lose_daemon(&self) {
        super::driver::lose_daemon(&mut self.lock());
    }

    pub fn user_acts(&self) {
        let (name, choice, mut state) = (NAMES[self.pick(NAMES.len())], self.pick(14), self.lock());
        let Some(mut rig) = state.rigs().get(name).map(|rig| Rig::clone(rig)) else {
            let rig = state.new_rig(name);
            state.write(rig);
            return;
        };
        let now = state.instant();
        match choice {
            0 => rig.spec.state = Some(DesiredState::Closed),
            1..=5 if rig.spec.state() == DesiredState::Closed => {}
            1 => rig.spec.state = Some(DesiredState::Parked),
            2 => rig.spec.state = Some(DesiredState::Hibernated),
            3..=5 => rig.spec.state = None,
            6 | 7 => rig.spec.ttl = Some(Span(rig.spec.ttl() + Duration::from_secs(600))),
            8 => rig.spec.services = vec![Service { name: "web".into(), command: state.dice.u8(..3).to_string() }],
            9 if state.misfortune(3) => state.conversation = None,
            9 | 10 => state.machines.get_mut(&id_of(&rig)).into_iter().for_each(|machine| machine.use_briefly(now)),
            _ => {
                rig.metadata.deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
                if state.misfortune(4) {
                    rig.metadata.finalizers = None;
                    state.torn_off.insert(id_of(&rig));
                }
            }
        }
        state.write(rig);
    }

    pub fn accident(&self) {
        let (victim, mut state) = (self.pick(NAMES.len()), self.lock());
        let now = state.instant();
        state.machines.values_mut().nth(victim).into_iter().for_each(|machine| machine.die(now));
    }

    pub fn calm_down(&self) {
        self.lock().calm = true;
    }

    pub fn stop_the_clock(&self) {
        self.lock().stopped_at = Some(Instant::now());
    }

    pub fn keepers_deadline(&self, rig: &Rig) -> Option<SystemTime> {
        self.lock().machines.get(&id_of(rig)).map(|machine| machine.keepers_deadline)
    }

    pub fn violation(&self) -> Option<String> {
        self.lock().violation.clone()
    }
}
