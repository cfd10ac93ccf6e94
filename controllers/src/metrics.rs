//! Prometheus metrics. Gauges are read when they are scraped, so they cost nothing in between.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};
use rigs_crds::{Phase, Rig};
use rigs_driver::{Driver, Id};
use tokio::time::Instant;

use crate::phase_of;

const PHASES: [Phase; 7] =
    [Phase::Provisioning, Phase::Ready, Phase::Parked, Phase::Hibernated, Phase::Closing, Phase::Closed, Phase::Failed];

type Labelled = Family<[(&'static str, String); 1], Gauge>;

pub struct Metrics {
    open: Histogram,
    reconcile: Histogram,
    opening: Mutex<HashMap<Id, Instant>>,
}

impl Metrics {
    pub fn new() -> Self {
        let seconds = || Histogram::new(exponential_buckets(0.001, 2.0, 19));
        Self { open: seconds(), reconcile: seconds(), opening: Mutex::default() }
    }

    pub fn reconciled(&self, took: Duration) {
        self.reconcile.observe(took.as_secs_f64());
    }

    pub fn opening(&self, id: &Id) {
        self.opening.lock().unwrap().entry(id.clone()).or_insert_with(Instant::now);
    }

    pub fn opened(&self, id: &Id, successfully: bool) {
        if let Some(started) = self.opening.lock().unwrap().remove(id).filter(|_| successfully) {
            self.open.observe(started.elapsed().as_secs_f64());
        }
    }

    pub fn render(&self, rigs: &[Arc<Rig>], driver: &dyn Driver) -> String {
        let (phases, resident) = (Labelled::default(), Labelled::default());
        for phase in PHASES {
            let count = rigs.iter().filter(|rig| phase_of(rig) == phase).count();
            phases.get_or_create(&[("phase", phase.to_string())]).set(count as i64);
        }
        let (own, overhead) =
            (driver.machines().iter().map(|machine| machine.resident).sum(), driver.stock().overhead());
        for (holder, bytes) in [("rigs", own), ("templates", overhead.shared), ("spares", overhead.droppable)] {
            resident.get_or_create(&[("holder", holder.to_owned())]).set(bytes as i64);
        }

        let mut registry = Registry::with_prefix("rigs");
        registry.register("rigs", "Rigs in each phase", phases);
        registry.register_with_unit("resident", "Host memory that counts against the budget", Unit::Bytes, resident);
        registry.register_with_unit(
            "open",
            "Time from the decision to start a rig to its being ready",
            Unit::Seconds,
            self.open.clone(),
        );
        registry.register_with_unit("reconcile", "Time to reconcile one rig", Unit::Seconds, self.reconcile.clone());
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("writing to a string cannot fail");
        text
    }
}
