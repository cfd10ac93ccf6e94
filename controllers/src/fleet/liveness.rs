//! Which hosts still renew their Lease, judged by when the leader saw it change.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::Timestamp;
use rigs_crds::RigHost;
use tokio::time::Instant;

/// The reason of `Ready=Unknown`, on a host that is lost and on its rigs.
pub const UNREACHABLE: &str = "HostUnreachable";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pulse {
    Alive,
    /// It has missed a renewal, and gets no new rigs.
    Faint,
    Lost,
}

/// By the host's uid: the renewal that was seen last, and when the Lease lapses.
#[derive(Default)]
pub struct Liveness(HashMap<String, (Option<Timestamp>, Instant)>);

pub fn duration_of(lease: &Lease) -> Duration {
    let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or_default();
    Duration::from_secs(seconds.max(1).unsigned_abs().into())
}

pub fn is_marked_lost(host: &RigHost) -> bool {
    host.status.iter().flat_map(|status| &status.conditions).any(|condition| condition.reason == UNREACHABLE)
}

impl Liveness {
    /// `usual` stands in for the duration of a Lease that is not there.
    pub fn pulse(&mut self, uid: &str, lease: Option<&Lease>, usual: Duration) -> Pulse {
        let renewed = lease.and_then(|lease| Some(lease.spec.as_ref()?.renew_time.as_ref()?.0));
        let (duration, now) = (lease.map_or(usual, duration_of), Instant::now());
        let lapses = match (self.0.get(uid), renewed) {
            (Some((seen, lapses)), _) if *seen == renewed => *lapses,
            (Some(_), Some(_)) => now + duration,
            // Only here does the host's own clock count, and it cannot do more than make the host faint for a moment.
            (None, Some(time)) => {
                now + duration - Timestamp::now().duration_since(time).unsigned_abs().min(duration / 2)
            }
            (_, None) => now + duration / 2,
        };
        self.0.insert(uid.to_owned(), (renewed, lapses));
        match lapses.saturating_duration_since(now) {
            Duration::ZERO => Pulse::Lost,
            left if left <= duration / 2 => Pulse::Faint,
            _ => Pulse::Alive,
        }
    }

    pub fn keep_only(&mut self, is_present: impl Fn(&str) -> bool) {
        self.0.retain(|uid, _| is_present(uid));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_host_whose_clock_is_years_off_lives_for_as_long_as_it_renews() {
        let mut liveness = Liveness::default();
        let mut pulse = |second: u8| {
            let spec = json!({"leaseDurationSeconds": 8, "renewTime": format!("2001-01-01T00:00:0{second}.000000Z")});
            liveness.pulse("uid", Some(&serde_json::from_value(json!({"spec": spec})).unwrap()), Duration::ZERO)
        };
        assert_eq!([pulse(0), pulse(2)], [Pulse::Faint, Pulse::Alive]);
        for expected in [Pulse::Alive, Pulse::Faint, Pulse::Lost] {
            advance(Duration::from_secs(3)).await;
            assert_eq!(pulse(2), expected);
        }
        assert_eq!(pulse(4), Pulse::Alive);
    }
}
