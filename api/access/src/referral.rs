//! In a fleet, how the guard says that a write is another host's to judge.

use std::sync::{Arc, OnceLock};

/// Travels with a request. Whoever put it there sends the request again, to the host that it names by then.
#[derive(Clone, Default)]
pub struct Referral(Arc<OnceLock<String>>);

impl Referral {
    pub fn to(&self, host: &str) {
        let _ = self.0.set(host.to_owned());
    }

    pub fn host(&self) -> Option<&str> {
        self.0.get().map(String::as_str)
    }
}
