//! A driver that runs nothing: its machines start and end at once.

use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use rigs_crds::Backend;
use rigs_driver::{
    Capability, Driver, Findings, Hypervisor, Id, ImageOrder, Observation, Overhead, Owner, SavedSnapshot, State, Step,
    Stock,
};
use tokio::sync::{mpsc, watch};

#[derive(Default)]
pub struct Fake(Mutex<BTreeMap<Id, Observation>>);

fn unsupported() -> BoxFuture<'static, Result<(), String>> {
    ready(Err("the fake driver keeps no files".to_owned())).boxed()
}

impl Driver for Fake {
    fn stock(&self) -> &dyn Stock {
        self
    }

    fn observe(&self, machine: &Id) -> Option<Observation> {
        self.0.lock().unwrap().get(machine).cloned()
    }

    fn machines(&self) -> Vec<Observation> {
        self.0.lock().unwrap().values().cloned().collect()
    }

    fn submit(&self, id: &Id, step: Step) {
        let mut machines = self.0.lock().unwrap();
        match step {
            Step::Start(blueprint) => {
                let machine = Observation {
                    state: State::Running,
                    hypervisor: Some(Hypervisor { backend: Backend::QemuKvm, confinement: "fake".to_owned() }),
                    pid: Some(1),
                    deadline: Some(blueprint.deadline),
                    set_up: true,
                    memory: blueprint.spec.memory().bytes(),
                    ..Observation::new(id.clone(), blueprint.owner)
                };
                machines.insert(id.clone(), machine);
            }
            Step::Destroy => drop(machines.remove(id)),
            other => panic!("the benchmark's rigs are only opened and closed, not {other:?}"),
        }
    }

    fn settled(&self, _: &Id) -> BoxFuture<'static, ()> {
        ready(()).boxed()
    }

    fn listen(&self, _: mpsc::UnboundedSender<(Id, Owner)>) {}

    fn survey(&self) -> BoxFuture<'_, ()> {
        ready(()).boxed()
    }

    fn snapshot(&self, _: &Id, _: &Id) -> BoxFuture<'static, Result<(), String>> {
        unsupported()
    }

    fn set_deadline(&self, _: &Id, _: SystemTime) {}
}

impl Stock for Fake {
    fn findings(&self) -> watch::Receiver<Option<Findings>> {
        watch::channel(Some(Findings { capability: Capability::Accelerated(Backend::QemuKvm), confinement: None })).1
    }

    fn overhead(&self) -> Overhead {
        Overhead::default()
    }

    fn keep_spares(&self, _: u32) {}

    fn trim(&self, _: u64, _: Duration) -> BoxFuture<'_, ()> {
        ready(()).boxed()
    }

    fn saved_snapshot(&self, _: &Id) -> Option<SavedSnapshot> {
        None
    }

    fn snapshots(&self) -> Vec<Id> {
        Vec::new()
    }

    fn delete_snapshot(&self, _: &Id) -> BoxFuture<'static, Result<(), String>> {
        unsupported()
    }

    fn build_image(&self, _: ImageOrder, _: rigs_images::Report) -> BoxFuture<'static, Result<(), String>> {
        unsupported()
    }

    fn images(&self) -> BTreeMap<String, u64> {
        BTreeMap::new()
    }

    fn delete_images(&self, _: HashSet<String>) -> BoxFuture<'_, ()> {
        ready(()).boxed()
    }
}
