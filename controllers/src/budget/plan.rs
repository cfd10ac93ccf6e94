//! The memory budget, as pure functions of what is resident.

use std::fmt;
use std::time::Duration;

use rigs_driver::{Depth, Id, Observation, Overhead, SleepCause, State};

/// What a machine is charged at least, so that it has room to grow.
pub fn reserve(memory: u64) -> u64 {
    memory / 8
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tenant {
    pub id: Id,
    pub charge: u64,
    pub idle_for: Duration,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Evictable,
    Protected,
    /// Its memory is about to be free.
    Leaving,
}

impl Tenant {
    /// `controlled` says that a person holds control. Viewers, terminals and actions are among the machine's users.
    pub fn of(machine: &Observation, controlled: bool) -> Self {
        let busy = machine.step.is_some();
        let standing = match machine.state {
            State::Destroying | State::Evicted | State::Failed(_) => Standing::Leaving,
            State::Asleep(Depth::Parked, SleepCause::Memory) if busy => Standing::Leaving,
            _ if controlled || busy || machine.users > 0 || !machine.set_up => Standing::Protected,
            State::Running | State::Asleep(_, SleepCause::Idle | SleepCause::Memory) => Standing::Evictable,
            _ => Standing::Protected,
        };
        let charge = if machine.pid.is_some() || busy { machine.resident.max(reserve(machine.memory)) } else { 0 };
        Self { id: machine.id.clone(), charge, idle_for: machine.idle_for, standing }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortage {
    needed: u64,
    budget: u64,
}

impl fmt::Display for Shortage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // What the others hold is left out: it changes all the time, and every change would be a write.
        let (needed, budget) = (self.needed >> 20, self.budget >> 20);
        write!(
            formatter,
            "waiting for memory: it needs {needed}Mi, and the host's budget of {budget}Mi has no room; close a rig, or \
             raise the RigHost's spec.memoryBudget"
        )
    }
}

/// Spares do not count against a rig: they are dropped for it.
pub fn admit(budget: u64, overhead: Overhead, tenants: &[Tenant], needed: u64) -> Result<(), Shortage> {
    let used = overhead.shared + tenants.iter().map(|tenant| tenant.charge).sum::<u64>();
    if used + needed <= budget { Ok(()) } else { Err(Shortage { needed, budget }) }
}

#[derive(Debug, Default, PartialEq)]
pub struct Relief {
    pub drop_spares: bool,
    pub hibernate: Vec<Id>,
}

/// `waiting` is what each rig that was refused needs.
pub fn relieve(budget: u64, overhead: Overhead, tenants: &[Tenant], waiting: &[u64]) -> Relief {
    let total = |standing| tenants.iter().filter(|it| it.standing == standing).map(|it| it.charge).sum::<u64>();
    // Nobody is put to sleep for a rig that would not fit even then.
    let mut staying = total(Standing::Protected);
    for needed in waiting {
        let shared = if staying == 0 { 0 } else { overhead.shared };
        staying += Some(*needed).filter(|needed| staying + shared + needed <= budget).unwrap_or(0);
    }
    let mut used = overhead.shared + staying + total(Standing::Evictable);
    // Spares that are gone come back only with plenty of room, or they would be started and dropped in turn.
    let for_spares = if overhead.droppable > 0 { overhead.droppable } else { budget / 4 };
    let mut relief = Relief { drop_spares: used + for_spares > budget, hibernate: Vec::new() };

    let mut candidates: Vec<_> =
        tenants.iter().filter(|it| it.standing == Standing::Evictable && it.charge > 0).collect();
    candidates.sort_by_key(|tenant| tenant.idle_for);
    while used > budget
        && let Some(least_recent) = candidates.pop()
    {
        used -= least_recent.charge;
        relief.hibernate.push(least_recent.id.clone());
    }
    relief
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPARES: Overhead = Overhead { droppable: 30, shared: 10 };

    fn machine(name: &str, idle_seconds: u64) -> Observation {
        let new = Observation::new(Id::from_uid(name), Default::default());
        let idle_for = Duration::from_secs(idle_seconds);
        Observation { state: State::Running, pid: Some(1), set_up: true, resident: 40, idle_for, ..new }
    }

    fn tenants(machines: &[Observation]) -> Vec<Tenant> {
        machines.iter().map(|machine| Tenant::of(machine, false)).collect()
    }

    #[test]
    fn spares_go_before_any_rig() {
        let tenants = tenants(&[machine("a", 1), machine("b", 2)]);
        assert_eq!(relieve(120, SPARES, &tenants, &[]), Relief::default());
        assert_eq!(relieve(119, SPARES, &tenants, &[]), Relief { drop_spares: true, hibernate: vec![] });
    }

    #[test]
    fn the_least_recently_used_rig_makes_room_and_no_other() {
        let tenants = tenants(&[machine("a", 1), machine("b", 9), machine("c", 5)]);
        assert!(admit(130, SPARES, &tenants, 40).is_err());
        assert_eq!(relieve(130, SPARES, &tenants, &[40]).hibernate, [Id::from_uid("b")]);
    }

    #[test]
    fn a_rig_in_somebodys_hands_is_never_taken() {
        let watched = Observation { users: 1, ..machine("watched", 0) };
        let held = Observation { state: State::Asleep(Depth::Parked, SleepCause::Spec), ..machine("held", 99) };
        let mut tenants = tenants(&[watched, held]);
        tenants.push(Tenant::of(&machine("controlled", 99), true));
        assert_eq!(relieve(1, SPARES, &tenants, &[1]).hibernate, []);
    }

    #[test]
    fn nobody_sleeps_for_a_rig_that_can_never_fit() {
        assert_eq!(relieve(100, SPARES, &tenants(&[machine("a", 1)]), &[101]).hibernate, []);
    }

    #[test]
    fn memory_that_is_on_its_way_back_is_not_asked_for_twice() {
        let state = State::Asleep(Depth::Parked, SleepCause::Memory);
        let leaving = Observation { state, step: Some("hibernating".into()), ..machine("leaving", 9) };
        let tenants = tenants(&[leaving, machine("a", 1)]);
        assert!(admit(90, SPARES, &tenants, 40).is_err());
        assert_eq!(relieve(90, SPARES, &tenants, &[40]).hibernate, []);
    }
}
