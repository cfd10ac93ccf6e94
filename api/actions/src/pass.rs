//! Leave to carry out one action on one rig. It holds the rig awake, and is the only way to its guest.

use std::sync::{Arc, Mutex};

use rigs_access::Principal;
use rigs_controllers::{Presence, Seat};
use rigs_crds::Rig;
use rigs_protocol::exec::Exec;
use rigs_qemu::Lease;
use rigs_verbs::Effect;
use tokio::sync::OwnedRwLockReadGuard;

use crate::execution::Execution;
use crate::refusal::{Code, Refusal};

/// Who the control lock takes this principal for. An agent is never the holder, whatever it is called.
pub fn person(who: &Principal) -> Option<&str> {
    (!who.is_agent()).then_some(&who.name)
}

pub enum Hold {
    Vm(Arc<Lease>),
    Phone(rigs_mobile::Lease),
}

pub struct Pass {
    pub who: Principal,
    pub rig: Rig,
    /// Its row in the audit log.
    pub seq: u64,
    pub seat: Arc<Seat>,
    /// What became of the rig that this one was just opened in place of.
    pub succession: Option<String>,
    hold: Hold,
    began: rigs_gate::Mark,
    effect: Effect,
    first_leave: Mutex<Option<OwnedRwLockReadGuard<()>>>,
    _presence: Option<Presence>,
}

impl Pass {
    pub fn new(
        who: &Principal,
        rig: Rig,
        hold: Hold,
        seat: Arc<Seat>,
        effect: Effect,
        leave: Option<OwnedRwLockReadGuard<()>>,
        seq: u64,
    ) -> Self {
        if who.is_agent() {
            seat.driven_by(&who.name);
        }
        let _presence = person(who).and_then(|person| seat.attend(person));
        let began = if let Hold::Vm(lease) = &hold { lease.gate().refusals().mark() } else { Default::default() };
        Self {
            who: who.clone(),
            rig,
            seq,
            seat,
            succession: None,
            began,
            hold,
            effect,
            first_leave: leave.into(),
            _presence,
        }
    }

    fn vm(&self) -> Option<&Arc<Lease>> {
        if let Hold::Vm(lease) = &self.hold { Some(lease) } else { None }
    }

    pub fn phone(&self) -> Option<&rigs_mobile::Lease> {
        if let Hold::Phone(lease) = &self.hold { Some(lease) } else { None }
    }

    /// Sends something to the guest. An action of several steps is checked against the control lock at each.
    pub async fn start<T>(&self, step: impl AsyncFnOnce(&Arc<Lease>) -> Result<T, Refusal>) -> Result<T, Refusal> {
        let lease = self
            .vm()
            .ok_or_else(|| Code::Unsupported.because("a phone has no terminal; use its action shell or spawn"))?;
        if self.effect == Effect::Observes {
            return step(lease).await;
        }
        let (person, first_leave) = (person(&self.who), self.first_leave.lock().unwrap().take());
        let _leave = match first_leave {
            Some(leave) => leave,
            None => self.seat.leave_to_start(person).await.map_err(Refusal::control_held)?,
        };
        // One that has to wait its turn must not keep a takeover waiting.
        let taken = async {
            (self.seat.taken_from(person).await, tokio::time::sleep(std::time::Duration::from_millis(200)).await).0
        };
        tokio::select! { biased; started = step(lease) => started, holder = taken => Err(Refusal::control_held(holder)) }
    }

    /// For a step that takes long. It is checked against the control lock as it starts, and keeps no takeover waiting.
    pub async fn lease(&self) -> Result<Arc<Lease>, Refusal> {
        self.start(async |lease| Ok(lease.clone())).await
    }

    /// For an action of many small steps. It does not keep a takeover waiting: the takeover ends it.
    pub async fn throughout<T>(&self, work: impl AsyncFnOnce(&Lease) -> Result<T, Refusal>) -> Result<T, Refusal> {
        self.unless_taken(work(&*self.lease().await?)).await
    }

    pub async fn unless_taken<T>(&self, work: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
        drop(self.first_leave.lock().unwrap().take());
        tokio::select! {
            biased;
            holder = self.seat.taken_from(person(&self.who)), if self.effect == Effect::Mutates => Err(Refusal::control_held(holder)),
            done = work => done,
        }
    }

    pub async fn exec(&self, mut exec: Exec) -> Result<Execution, Refusal> {
        exec.env = self.rig.spec.env.clone().into_iter().chain(exec.env).collect();
        self.start(async |lease| Execution::start(lease.clone(), exec).await).await
    }

    /// What the gate has refused since the action began, a line for each, with how to allow it. An agent also hears of
    /// what its background commands have met since its last result.
    pub fn refusals(&self) -> Option<String> {
        let (lease, refusals) = self.vm().map(|lease| (lease, lease.gate().refusals()))?;
        let untold =
            self.who.is_agent().then(|| std::mem::replace(&mut *refusals.told.lock().unwrap(), refusals.mark()));
        refusals.notice(untold.filter(|it| *it < self.began).unwrap_or(self.began), || lease.owner().as_arguments())
    }

    /// What has happened to the rig that this principal has not been told yet.
    pub fn notices(&self) -> Vec<String> {
        let control = self.who.is_agent().then(|| self.seat.news_for(&self.who.name)).flatten();
        let of_machine = match &self.hold {
            Hold::Vm(lease) => lease.take_notice(),
            Hold::Phone(lease) => lease.take_notice(),
        };
        self.succession.clone().into_iter().chain(of_machine).chain(control).collect()
    }
}
