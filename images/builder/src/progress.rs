//! How a long job says where it is.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub step: String,
    pub percent: Option<u8>,
}

impl From<&str> for Progress {
    fn from(step: &str) -> Self {
        Self { step: step.to_owned(), percent: None }
    }
}

pub type Report = Arc<dyn Fn(Progress) + Send + Sync>;

/// Reports each new percent of some bytes.
pub(crate) struct Meter {
    step: String,
    total: u64,
    done: AtomicU64,
    report: Report,
}

impl Meter {
    pub fn new(step: &str, total: u64, report: &Report) -> Arc<Self> {
        report(Progress { step: step.to_owned(), percent: Some(0) });
        Arc::new(Self { step: step.to_owned(), total, done: AtomicU64::new(0), report: report.clone() })
    }

    pub fn advance(&self, bytes: u64) {
        let before = self.done.fetch_add(bytes, Ordering::Relaxed);
        let [before, now] = [before, before + bytes].map(|done| (100 * done / self.total.max(1)).min(100) as u8);
        if now != before {
            (self.report)(Progress { step: self.step.clone(), percent: Some(now) });
        }
    }
}
