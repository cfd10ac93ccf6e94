//! The control lock: who, if anyone, has taken over each rig. The Rig loop copies it into `status.controlledBy`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::runtime::reflector::ObjectRef;
use rigs_crds::Rig;
use rigs_driver::Id;
use tokio::sync::{OwnedRwLockReadGuard, RwLock, mpsc, watch};
use tokio::time::Instant;

use crate::{id_of, phase_of};

/// With neither input nor an open view from its holder.
const LAPSE: Duration = Duration::from_secs(10 * 60);

pub struct Seats {
    seats: Mutex<HashMap<Id, Arc<Seat>>>,
    changed: mpsc::UnboundedSender<ObjectRef<Rig>>,
}

pub struct Seat {
    state: watch::Sender<State>,
    /// Read-locked from a mutation's check until it has started, so that a takeover can wait those out.
    starting: Arc<RwLock<()>>,
    rig: ObjectRef<Rig>,
    changed: mpsc::UnboundedSender<ObjectRef<Rig>>,
}

struct State {
    holder: Option<String>,
    /// Each of the holder's actions and views holds a clone.
    presence: Arc<()>,
    last_seen: Instant,
    handovers: u64,
    /// How many handovers each agent has heard of.
    told: HashMap<String, u64>,
    last_agent: Option<String>,
}

/// The holder is there for as long as this lives.
pub struct Presence(Arc<Seat>, #[expect(dead_code, reason = "it is only counted")] Arc<()>);

impl Seats {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<ObjectRef<Rig>>) {
        let (changed, changes) = mpsc::unbounded_channel();
        (Self { seats: Mutex::default(), changed }, changes)
    }

    /// A lock that an earlier daemon recorded still holds.
    pub fn of(&self, rig: &Rig) -> Arc<Seat> {
        let (mut seats, new) = (self.seats.lock().unwrap(), || self.as_recorded(rig));
        match phase_of(rig).is_final() {
            true => seats.remove(&id_of(rig)).unwrap_or_else(new),
            false => seats.entry(id_of(rig)).or_insert_with(new).clone(),
        }
    }

    pub fn as_recorded(&self, rig: &Rig) -> Arc<Seat> {
        let holder = rig.status.as_ref().and_then(|status| status.controlled_by.clone());
        let (handovers, last_seen) = (holder.is_some().into(), Instant::now());
        let state =
            State { holder, presence: Arc::default(), last_seen, handovers, told: HashMap::new(), last_agent: None };
        Arc::new(Seat {
            state: watch::Sender::new(state),
            starting: Arc::default(),
            rig: ObjectRef::from_obj(rig),
            changed: self.changed.clone(),
        })
    }

    pub fn forget(&self, rig: &Rig) {
        self.seats.lock().unwrap().remove(&id_of(rig));
    }
}

impl Seat {
    pub fn holder(&self) -> Option<String> {
        self.hand_over(|state| {
            (Arc::strong_count(&state.presence) == 1 && state.last_seen.elapsed() >= LAPSE).then_some(None)
        });
        self.state.borrow().holder.clone()
    }

    /// `decide` gives the new holder, or `None` to leave things as they are.
    fn hand_over(&self, decide: impl FnOnce(&State) -> Option<Option<String>>) {
        let changed = self.state.send_if_modified(|state| {
            let Some(holder) = decide(state).filter(|holder| *holder != state.holder) else { return false };
            (state.holder, state.presence, state.last_seen) = (holder, Arc::default(), Instant::now());
            state.handovers += 1;
            true
        });
        if changed {
            let _ = self.changed.send(self.rig.clone());
        }
    }

    /// The holder, if that is not this person. An agent passes `None`.
    pub fn held_against(&self, person: Option<&str>) -> Option<String> {
        self.holder().filter(|holder| Some(&**holder) != person)
    }

    /// Returns once no mutation of anybody else's can start. The error is the holder.
    pub async fn take(&self, person: &str) -> Result<(), String> {
        if self.holder().is_none() {
            self.hand_over(|state| state.holder.is_none().then(|| Some(person.to_owned())));
        }
        drop(self.starting.write().await);
        self.held_against(Some(person)).map_or(Ok(()), Err)
    }

    pub fn release(&self, person: &str, by_force: bool) -> Result<(), String> {
        self.hand_over(|state| (by_force || state.holder.as_deref() == Some(person)).then_some(None));
        self.held_against(Some(person)).map_or(Ok(()), Err)
    }

    /// To be held until the mutation has started. The error is the holder.
    pub async fn leave_to_start(&self, person: Option<&str>) -> Result<OwnedRwLockReadGuard<()>, String> {
        let leave = self.starting.clone().read_owned().await;
        self.held_against(person).map_or(Ok(leave), Err)
    }

    /// Resolves, with the holder, when somebody else has control.
    pub async fn taken_from(&self, person: Option<&str>) -> String {
        let mut states = self.state.subscribe();
        let taken = states.wait_for(|state| state.holder.as_deref().is_some_and(|holder| Some(holder) != person)).await;
        taken.ok().and_then(|state| state.holder.clone()).unwrap_or_default()
    }

    /// Resolves when nobody else has control.
    pub async fn open_to(&self, person: Option<&str>) {
        let _ = self
            .state
            .subscribe()
            .wait_for(|state| state.holder.as_deref().is_none_or(|holder| Some(holder) == person))
            .await;
    }

    /// `None` unless this person holds control.
    pub fn attend(self: &Arc<Self>, person: &str) -> Option<Presence> {
        let state = self.state.borrow();
        (state.holder.as_deref() == Some(person)).then(|| Presence(self.clone(), state.presence.clone()))
    }

    pub fn driven_by(&self, agent: &str) {
        self.state.send_if_modified(|state| (state.last_agent = Some(agent.to_owned()), false).1);
    }

    pub fn last_agent(&self) -> Option<String> {
        self.state.borrow().last_agent.clone()
    }

    /// What this agent has not yet heard about who has control.
    pub fn news_for(&self, agent: &str) -> Option<String> {
        let (holder, mut is_news) = (self.holder(), false);
        self.state.send_if_modified(|state| {
            is_news = state.told.insert(agent.to_owned(), state.handovers).unwrap_or(0) != state.handovers;
            false
        });
        is_news.then(|| control_notice(&self.rig.name, holder.as_deref()))
    }
}

pub fn control_notice(rig: &str, holder: Option<&str>) -> String {
    match holder {
        Some(holder) => {
            format!("{holder} has taken control of {rig}. Until it is released, only actions that observe work")
        }
        None => {
            format!("a person had control of {rig} and has released it. Look before you act: things may have changed")
        }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.0.state.send_if_modified(|state| (state.last_seen = Instant::now(), false).1);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::time::advance;

    use super::*;

    fn seat() -> Arc<Seat> {
        Seats::new().0.of(&Rig::new("dev", Default::default()))
    }

    #[tokio::test(start_paused = true)]
    async fn a_lock_lapses_only_after_ten_minutes_with_neither_input_nor_a_view() {
        let seat = seat();
        seat.take("ann").await.unwrap();
        let view = seat.attend("ann");
        advance(3 * LAPSE).await;
        assert_eq!(seat.take("bob").await, Err("ann".to_owned()));
        drop(view);
        advance(LAPSE - Duration::from_secs(1)).await;
        assert_eq!(seat.holder().as_deref(), Some("ann"));
        advance(Duration::from_secs(1)).await;
        assert_eq!(seat.holder(), None);
    }

    #[tokio::test]
    async fn a_takeover_waits_for_the_mutation_that_is_starting_and_admits_no_other() {
        let seat = seat();
        let starting = seat.leave_to_start(None).await.unwrap();
        let mut taking = Box::pin(seat.take("ann"));
        assert!((&mut taking).now_or_never().is_none());
        drop(starting);
        taking.await.unwrap();
        assert_eq!(seat.leave_to_start(None).await.err().as_deref(), Some("ann"));
        assert!(seat.leave_to_start(Some("ann")).await.is_ok());
    }

    #[tokio::test]
    async fn each_agent_hears_once_even_of_a_takeover_that_is_already_over() {
        let seat = seat();
        assert_eq!(seat.news_for("bot"), None);
        seat.take("ann").await.unwrap();
        assert_eq!(seat.release("bob", false), Err("ann".to_owned()));
        seat.release("ann", false).unwrap();
        assert!(seat.news_for("bot").unwrap().contains("released"));
        assert_eq!(seat.news_for("bot"), None);
    }
}
