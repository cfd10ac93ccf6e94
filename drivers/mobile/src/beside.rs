//! One [`Driver`] for the controllers: phones, and another driver for everything else.

use std::time::SystemTime;

use futures::FutureExt;
use futures::future::BoxFuture;
use rigs_driver::{Driver, Id, Network, Observation, Owner, Step, Stock};
use tokio::sync::mpsc;

use crate::Phones;

pub struct WithPhones<D> {
    pub vms: D,
    pub phones: Phones,
}

impl<D: Driver> Driver for WithPhones<D> {
    fn observe(&self, id: &Id) -> Option<Observation> {
        self.vms.observe(id).or_else(|| Some(self.phones.roster().get(id)?.observe()))
    }

    fn machines(&self) -> Vec<Observation> {
        self.vms.machines().into_iter().chain(self.phones.roster().all().iter().map(|phone| phone.observe())).collect()
    }

    fn submit(&self, id: &Id, step: Step) {
        match (step, self.phones.roster().get(id)) {
            (Step::Start(blueprint), _) if !blueprint.spec.surface.is_vm() => self.phones.start(id, *blueprint),
            (step, Some(phone)) => phone.submit(&step),
            (step, None) => self.vms.submit(id, step),
        }
    }

    fn settled(&self, id: &Id) -> BoxFuture<'static, ()> {
        match self.phones.roster().get(id) {
            Some(phone) => async move { phone.settled().await }.boxed(),
            None => self.vms.settled(id),
        }
    }

    fn set_deadline(&self, id: &Id, deadline: SystemTime) {
        match self.phones.roster().get(id) {
            Some(phone) => phone.set_deadline(deadline),
            None => self.vms.set_deadline(id, deadline),
        }
    }

    fn listen(&self, listener: mpsc::UnboundedSender<(Id, Owner)>) {
        self.phones.roster().listen(listener.clone());
        self.vms.listen(listener);
    }

    fn survey(&self) -> BoxFuture<'_, ()> {
        self.phones.adopt_unknown();
        self.vms.survey()
    }

    fn snapshot(&self, id: &Id, snapshot: &Id) -> BoxFuture<'static, Result<(), String>> {
        match self.phones.roster().get(id) {
            Some(_) => async { Err("an Android or iOS rig cannot be snapshotted or forked".to_owned()) }.boxed(),
            None => self.vms.snapshot(id, snapshot),
        }
    }

    fn network(&self, id: &Id) -> Option<Network> {
        self.vms.network(id)
    }

    fn failed_rescue(&self, id: &Id) -> Option<String> {
        self.vms.failed_rescue(id)
    }

    fn stock(&self) -> &dyn Stock {
        self.vms.stock()
    }
}
