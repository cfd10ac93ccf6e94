//! The planner's rules, one claim each. Their interplay, with faults, is in the simulation.

use std::time::{Duration, SystemTime};

use rigs_crds::{CloseReason, Phase, Rig, RigStatus};
use rigs_driver::{Depth, Observation, SleepCause, State, Step};
use serde_json::{Value, json};

use super::{Move, Situation, Surroundings, events, plan};
use crate::id_of;

const MINUTE: Duration = Duration::from_secs(60);

/// A ready terminal with a running machine, an hour into its eight.
struct Case {
    rig: Rig,
    machine: Option<Observation>,
    surroundings: Surroundings,
    now: SystemTime,
}

impl Case {
    fn new(mut spec: Value) -> Self {
        spec["surface"] = json!("terminal");
        let metadata =
            json!({"name": "dev", "namespace": "default", "uid": "1", "creationTimestamp": "1970-01-01T00:00:00Z"});
        let rig: Rig =
            serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": {"phase": "ready"}})).unwrap();
        let deadline = Some(SystemTime::UNIX_EPOCH + rig.spec.ttl());
        let new = Observation::new(id_of(&rig), Default::default());
        let machine = Some(Observation { state: State::Running, set_up: true, pid: Some(7), deadline, ..new });
        Self { rig, machine, surroundings: Surroundings::default(), now: SystemTime::UNIX_EPOCH + 60 * MINUTE }
    }

    fn with(mut self, change: impl FnOnce(&mut Observation)) -> Self {
        change(self.machine.as_mut().unwrap());
        self
    }

    fn next(&self) -> Move {
        plan(&Situation {
            rig: &self.rig,
            machine: self.machine.as_ref(),
            surroundings: &self.surroundings,
            now: self.now,
        })
    }

    fn status(&self) -> RigStatus {
        match self.next() {
            Move::Record(status) => *status,
            other => panic!("{other:?} is not a write"),
        }
    }

    /// The reasons and messages of the events up to the end.
    fn events_of_closing(mut self) -> Vec<String> {
        self.rig.status = Some(self.status());
        assert_eq!(self.next(), Move::Take(Step::Destroy));
        self.machine = None;
        let events = events::between(&self.rig, &self.status(), Some("claude"));
        events.into_iter().map(|event| format!("{}: {}", event.reason, event.message)).collect()
    }
}

fn exited(streak: u32, ago: Duration) -> impl FnOnce(&mut Observation) {
    move |machine| (machine.state, machine.pid) = (State::Exited { cause: "panic".into(), ago, streak }, None)
}

#[test]
fn an_idle_rig_is_parked_and_then_closed() {
    let idle = |minutes| Case::new(json!({})).with(|machine| machine.idle_for = minutes * MINUTE);
    assert_eq!(idle(44).status().phase, Phase::Ready);
    assert_eq!(idle(45).next(), Move::Take(Step::Sleep(Depth::Parked, SleepCause::Idle)));
    let events = idle(90).events_of_closing();
    assert_eq!(
        events,
        [
            "RigReaped: idle: it was idle for 1h30m, while claude was driving",
            "RigClosed: idleTimeout: it was idle for 1h30m"
        ]
    );
}

#[test]
fn idle_time_does_not_count_while_the_spec_says_parked_or_never() {
    let parked =
        Case::new(json!({"state": "parked"})).with(|it| it.state = State::Asleep(Depth::Parked, SleepCause::Spec));
    assert_eq!(parked.with(|machine| machine.idle_for = 999 * MINUTE).status().phase, Phase::Parked);
    let never = Case::new(json!({"idleTimeout": "never"}));
    assert_eq!(never.with(|machine| machine.idle_for = 999 * MINUTE).status().phase, Phase::Ready);
}

#[test]
fn use_wakes_a_rig_unless_its_own_spec_put_it_to_sleep() {
    let wanted =
        |spec, cause| Case::new(spec).with(|it| (it.state, it.users) = (State::Asleep(Depth::Hibernated, cause), 1));
    assert_eq!(wanted(json!({}), SleepCause::Memory).next(), Move::Take(Step::Wake));
    assert_eq!(wanted(json!({"state": "hibernated"}), SleepCause::Spec).status().phase, Phase::Hibernated);
}

#[test]
fn the_ttl_wins_over_a_restart_and_over_use() {
    let case = Case::new(json!({"ttl": "1h"})).with(exited(1, MINUTE)).with(|machine| machine.users = 1);
    assert_eq!(case.events_of_closing()[0], "RigReaped: ttl: its TTL of 1h ran out, while claude was driving");
}

#[test]
fn a_rig_that_cannot_be_hibernated_is_reaped_for_its_memory() {
    let case = Case::new(json!({})).with(|machine| machine.state = State::Evicted);
    assert_eq!(case.status().close_reason, Some(CloseReason::IdleTimeout));
    assert!(case.events_of_closing()[0].starts_with("RigReaped: memory"));
}

#[test]
fn restarts_back_off_and_a_crash_loop_fails() {
    let died = |streak, millis| Case::new(json!({})).with(exited(streak, Duration::from_millis(millis)));
    assert_eq!(died(1, 0).next(), Move::Take(Step::Restart));
    assert_eq!(died(4, 1999).status().message, "waiting 2s to restart: panic");
    assert_eq!(died(4, 2000).next(), Move::Take(Step::Restart));
    assert_eq!(died(5, 0).events_of_closing(), ["RigClosed: backendFailure: it died 5 times in a row: panic"]);
}

#[test]
fn a_machine_that_has_vanished_is_not_quietly_replaced() {
    let case = Case { machine: None, ..Case::new(json!({})) };
    assert_eq!(case.status().close_reason, Some(CloseReason::BackendFailure));
}

#[test]
fn a_new_conversation_of_the_same_name_does_not_keep_the_old_ones_rig() {
    let mut case = Case::new(json!({"conversation": "pr"}));
    case.surroundings.conversation = Some("first".into());
    case.rig.status = Some(case.status());
    case.surroundings.conversation = Some("second".into());
    assert_eq!(case.status().close_reason, Some(CloseReason::ConversationEnded));
}

#[test]
fn taking_and_releasing_control_are_events() {
    let mut case = Case::new(json!({}));
    for (controller, message) in [(Some("ann".to_owned()), "taken by ann"), (None, "released")] {
        case.surroundings.controller = controller;
        let [event] = &events::between(&case.rig, &case.status(), None)[..] else { panic!("one event") };
        assert_eq!((event.reason, &*event.message), ("RigControlChanged", message));
        case.rig.status = Some(case.status());
    }
}

#[test]
fn small_changes_of_memory_cause_no_write() {
    let mut case = Case::new(json!({})).with(|machine| machine.resident = 40 << 20);
    case.rig.status = Some(case.status());
    let case = case.with(|machine| machine.resident = 43 << 20);
    std::assert_matches!(case.next(), Move::Rest(_));
    assert_eq!(case.with(|machine| machine.resident = 80 << 20).status().resident_bytes, Some(80 << 20));
}
