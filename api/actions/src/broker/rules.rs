//! What the broker allows, as pure functions.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rigs_crds::Opener;
use rigs_gate::Route;

const RATE: usize = 30;
const MINUTE: Duration = Duration::from_secs(60);
pub const OVER_THE_RATE: &str = "the broker relays at most 30 operations a minute; wait, and try again";

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Operation {
    Fetch,
    Push,
    Download,
    Upload,
}

impl Operation {
    pub fn of_service(service: &str) -> Option<Self> {
        match service {
            "git-upload-pack" => Some(Self::Fetch),
            "git-receive-pack" => Some(Self::Push),
            _ => None,
        }
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::Push | Self::Upload)
    }

    /// In the audit log.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Fetch => "git_fetch",
            Self::Push => "git_push",
            Self::Download => "lfs_download",
            Self::Upload => "lfs_upload",
        }
    }
}

pub fn check_right(operation: Operation, opener: &Opener) -> Result<(), &'static str> {
    if operation.writes() && !opener.is_person {
        return Err("a rig that an agent opened may only fetch; its commits reach a person through `fetch`");
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Credential {
    App,
    /// The host's own.
    Own,
    None,
}

/// In the order in which they are tried. An app pushes only for a person whose login it can check.
pub fn credentials(operation: Operation, opener: &Opener, has_login: bool) -> Vec<Credential> {
    let reads = !operation.writes();
    let allowed =
        [(Credential::App, reads || has_login), (Credential::Own, opener.is_owner), (Credential::None, reads)];
    allowed.into_iter().filter_map(|(credential, is_allowed)| is_allowed.then_some(credential)).collect()
}

/// The baseline admits the forge wherever it is, and the public hosts that it sends Git LFS to.
pub fn route(by_rule: Option<Route>, has_baseline: bool, is_the_forge: bool) -> Option<Route> {
    match by_rule {
        Some(Route::Pinned(_) | Route::Found { private: true }) => by_rule,
        _ if has_baseline => Some(Route::Found { private: is_the_forge }),
        _ => by_rule,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Excess {
    First,
    Further,
}

#[derive(Default)]
pub struct RateLimit {
    admitted: VecDeque<Instant>,
    is_over: bool,
}

impl RateLimit {
    pub fn take(&mut self, now: Instant) -> Result<(), Excess> {
        self.admitted.retain(|then| now.duration_since(*then) < MINUTE);
        let is_over = self.admitted.len() >= RATE;
        match (is_over, std::mem::replace(&mut self.is_over, is_over)) {
            (true, false) => Err(Excess::First),
            (true, true) => Err(Excess::Further),
            (false, _) => {
                self.admitted.push_back(now);
                Ok(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hosts_own_credentials_are_its_owners_alone_and_nobody_pushes_unnamed() {
        let [owner, member] = [true, false].map(|is_owner| Opener { name: "ann".into(), is_person: true, is_owner });
        assert_eq!(credentials(Operation::Push, &owner, false), [Credential::Own]);
        assert_eq!(credentials(Operation::Upload, &member, false), []);
        assert_eq!(credentials(Operation::Push, &member, true), [Credential::App]);
        assert_eq!(credentials(Operation::Fetch, &member, false), [Credential::App, Credential::None]);
    }

    #[test]
    fn a_forge_cannot_send_the_broker_to_another_private_host() {
        assert_eq!(route(None, true, true), Some(Route::Found { private: true }));
        assert_eq!(route(None, true, false), Some(Route::Found { private: false }));
        assert_eq!(route(None, false, true), None);
    }

    #[test]
    fn no_minute_holds_more_than_thirty() {
        let (mut limit, start) = (RateLimit::default(), Instant::now());
        let outcomes: Vec<_> = (0..=60).map(|second| limit.take(start + Duration::from_secs(second))).collect();
        assert!(outcomes[..30].iter().all(Result::is_ok));
        assert_eq!([outcomes[30], outcomes[59], outcomes[60]], [Err(Excess::First), Err(Excess::Further), Ok(())]);
    }
}
