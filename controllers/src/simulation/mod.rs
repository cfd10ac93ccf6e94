//! Seeded histories of the real rig, budget and sweep loops, over a fake store and a fake driver, on a paused clock.
//!
//! Users create, change, close and delete rigs while the daemon crashes between any two steps, reads stale records,
//! misses events and sees writes and steps fail. Once the faults stop, there must be exactly one machine for each live
//! record, and none besides. `RIG_SEEDS=10000 cargo test --release -p rigs-controllers simulation` runs more of them.

mod driver;
mod store;
mod world;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kube::ResourceExt;
use rigs_crds::{DesiredState, Phase, Rig};
use rigs_driver::{Depth, Driver, State, Step};
use tokio::time::sleep;

use self::driver::FakeDriver;
use self::store::FakeStore;
use self::world::{NAMES, World};
use crate::control::Seats;
use crate::rig::{self, Move, Situation};
use crate::tether::Tethers;
use crate::{Context, id_of, phase_of, sweep};

type Planner = fn(&Situation) -> Move;

const TURNS: usize = 120;
/// Far more than any history needs to settle.
const CALM_ROUNDS: usize = 30;

struct Simulation {
    world: World,
    daemon: Context<FakeStore>,
    planner: Planner,
}

impl Simulation {
    fn start_daemon(world: &World) -> Context<FakeStore> {
        let driver = Arc::new(FakeDriver(world.clone()));
        let clock = world.clone();
        let context = Context::new(FakeStore(world.clone()), driver, "local", Tethers::new().0, Seats::new().0);
        Context { clock: Box::new(move || clock.now()), ..context }
    }

    /// The daemon may be killed at any await, which is to say between any two steps.
    async fn turn(&mut self, name: &str) {
        let Self { world, daemon, planner } = self;
        let work = async {
            match world.pick(6) {
                0 => _ = sweep::machines(daemon, world.cached_rigs().iter().map(id_of).collect()).await,
                1 => daemon.ledger.relieve(&*daemon.driver, &world.host(), &HashSet::new()),
                _ => {
                    if let Some(rig) = world.cached_rigs().into_iter().find(|rig| rig.name_any() == name) {
                        let _ = rig::reconcile(daemon, rig, *planner).await;
                    }
                }
            }
        };
        let killed = tokio::select! { biased; () = world.daemon_killed() => true, () = work => false };
        if killed {
            world.lose_daemon();
            *daemon = Self::start_daemon(world);
        }
    }

    async fn run(seed: u64, planner: Planner) -> Result<(), String> {
        let world = World::new(seed);
        let mut simulation = Self { daemon: Self::start_daemon(&world), world: world.clone(), planner };
        for _ in 0..TURNS {
            match world.pick(10) {
                0..=2 => world.user_acts(),
                3 => world.accident(),
                4 => sleep(Duration::from_millis([10, 1000, 40_000][world.pick(3)])).await,
                // No event says which rig to look at, so every event is as good as missed.
                _ => simulation.turn(NAMES[world.pick(NAMES.len())]).await,
            }
        }
        world.calm_down();
        for _ in 0..CALM_ROUNDS {
            for name in NAMES {
                simulation.turn(name).await;
            }
            sleep(Duration::from_secs(2)).await;
        }
        // The last word goes to each loop in turn, with no time passing in which another TTL could run out.
        world.stop_the_clock();
        for _ in 0..5 {
            let _ = sweep::machines(&simulation.daemon, HashSet::new()).await;
            for rig in world.cached_rigs() {
                let _ = rig::reconcile(&simulation.daemon, rig, planner).await;
            }
        }
        world.violation().map_or_else(|| check_converged(&world), Err)
    }
}

fn check_converged(world: &World) -> Result<(), String> {
    let mut machines: BTreeMap<_, _> =
        FakeDriver(world.clone()).machines().into_iter().map(|it| (it.id.clone(), it)).collect();
    for rig in world.cached_rigs() {
        let (phase, machine) = (phase_of(&rig), machines.remove(&id_of(&rig)));
        let agrees = match (machine.as_ref().map(|machine| &machine.state), rig.spec.state()) {
            _ if rig.metadata.deletion_timestamp.is_some() => false,
            (None, _) => phase.is_final() && rig.finalizers().is_empty(),
            _ if rig.finalizers().is_empty() => false,
            _ if expiry(&rig) <= world.now() => false,
            (Some(State::Running), DesiredState::Running) => phase == Phase::Ready,
            (Some(State::Asleep(Depth::Parked, _)), DesiredState::Running | DesiredState::Parked) => {
                phase == Phase::Parked
            }
            (Some(State::Asleep(Depth::Hibernated, _)), DesiredState::Running | DesiredState::Hibernated) => {
                phase == Phase::Hibernated
            }
            _ => false,
        };
        if machine.is_some() && world.keepers_deadline(&rig) != Some(expiry(&rig)) {
            return Err(format!("the keeper's deadline is not the end of the TTL of {rig:#?}"));
        }
        if !agrees {
            return Err(format!("no agreement between {rig:#?} and {machine:#?}"));
        }
    }
    machines.into_values().next().map_or(Ok(()), |leaked| Err(format!("a machine has no record: {leaked:#?}")))
}

fn expiry(rig: &Rig) -> SystemTime {
    SystemTime::from(rig.creation_timestamp().unwrap().0) + rig.spec.ttl()
}

/// The first seed that fails, with why.
fn first_failure(planner: Planner) -> Option<(u64, String)> {
    let seeds = std::env::var("RIG_SEEDS").map_or(400, |count| count.parse().expect("RIG_SEEDS is a number"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    (0..seeds).find_map(|seed| Some((seed, runtime.block_on(Simulation::run(seed, planner)).err()?)))
}

#[test]
fn every_history_converges_to_one_machine_for_each_live_record() {
    if let Some((seed, failure)) = first_failure(rig::plan) {
        panic!("seed {seed}: {failure}");
    }
}

#[test]
fn it_catches_a_planner_that_lets_the_record_go_before_the_machine() {
    let hasty: Planner = |situation| match rig::plan(situation) {
        Move::Take(Step::Destroy) if situation.rig.metadata.deletion_timestamp.is_some() => Move::Release,
        sound => sound,
    };
    assert!(first_failure(hasty).unwrap().1.contains("released while its machine exists"));
}

#[test]
fn it_catches_a_planner_that_destroys_before_it_records_why() {
    let hasty: Planner = |situation| match rig::plan(situation) {
        Move::Record(status)
            if status.phase == Phase::Closing && situation.machine.is_some_and(|it| it.state != State::Destroying) =>
        {
            Move::Take(Step::Destroy)
        }
        sound => sound,
    };
    assert!(first_failure(hasty).unwrap().1.contains("destroyed while its record is live"));
}

/// This bug does no harm unless the daemon is killed, so finding it shows that the crashes bite.
#[test]
fn it_catches_a_planner_that_trusts_an_adopted_machines_deadline() {
    let trusting: Planner = |situation| {
        let assume = |machine: &rigs_driver::Observation| rigs_driver::Observation {
            deadline: machine.deadline.or(Some(situation.expires_at())),
            ..machine.clone()
        };
        rig::plan(&Situation { machine: situation.machine.map(assume).as_ref(), ..*situation })
    };
    assert!(first_failure(trusting).unwrap().1.contains("keeper's deadline"));
}
