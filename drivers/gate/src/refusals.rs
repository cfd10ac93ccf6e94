//! What the gate has refused, counted by host and port, and how to say so.

use std::time::SystemTime;

use tokio::sync::watch;

use crate::{Host, Reason};

/// Only this many hosts and ports are remembered: those refused last.
const KEPT: usize = 32;
const NAMED_IN_A_NOTICE: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub host: Host,
    pub port: u16,
    pub reason: Reason,
    pub count: u64,
    pub last: SystemTime,
}

/// A moment in the sequence of refusals.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Mark(u64);

#[derive(Default)]
pub struct Refusals {
    kept: watch::Sender<Vec<(Mark, Refusal)>>,
    /// Up to where the rig's agents have been told.
    pub told: std::sync::Mutex<Mark>,
}

impl Refusals {
    pub(crate) fn record(&self, host: &Host, port: u16, reason: Reason) {
        self.kept.send_modify(|kept| {
            let mark = Mark(latest(kept).0 + 1);
            let same = kept.iter().position(|(_, it)| (&it.host, it.port, it.reason) == (host, port, reason));
            let count = same.map_or(0, |index| kept.remove(index).1.count) + 1;
            kept.push((mark, Refusal { host: host.clone(), port, reason, count, last: SystemTime::now() }));
            kept.drain(..kept.len().saturating_sub(KEPT));
        });
    }

    /// Starts from what an earlier daemon had counted.
    pub fn recall(&self, earlier: impl Iterator<Item = Refusal>) {
        self.kept.send_modify(|kept| drop(kept.splice(..0, earlier.take(KEPT).map(|it| (Mark::default(), it)))));
    }

    pub fn all(&self) -> Vec<Refusal> {
        self.kept.borrow().iter().map(|(_, refusal)| refusal.clone()).collect()
    }

    pub fn mark(&self) -> Mark {
        latest(&self.kept.borrow())
    }

    /// Resolves, with the new mark, once something has been refused after `mark`.
    pub async fn after(&self, mark: Mark) -> Mark {
        let _ = self.kept.subscribe().wait_for(|kept| latest(kept) > mark).await;
        self.mark()
    }

    pub fn since(&self, mark: Mark) -> Vec<Refusal> {
        self.kept.borrow().iter().filter(|(at, _)| *at > mark).map(|(_, refusal)| refusal.clone()).collect()
    }

    /// A line for each refusal since `mark`. `rig` is how a command line names the rig.
    pub fn notice(&self, mark: Mark, rig: impl Fn() -> String) -> Option<String> {
        let recent = self.since(mark);
        let mut lines: Vec<_> = recent.iter().take(NAMED_IN_A_NOTICE).map(|it| it.explain(&rig())).collect();
        if recent.len() > NAMED_IN_A_NOTICE {
            lines.push(format!("the gate refused more; `rigctl describe rig {}` lists them", rig()));
        }
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}

fn latest(kept: &[(Mark, Refusal)]) -> Mark {
    kept.last().map(|(mark, _)| *mark).unwrap_or_default()
}

impl Refusal {
    pub fn explain(&self, rig: &str) -> String {
        let target = if self.port == 0 { self.host.to_string() } else { format!("{}:{}", self.host, self.port) };
        let why = match self.reason {
            Reason::NoRule => format!("to allow it, run `rigctl allow {rig} {target}`"),
            Reason::Private => format!("its address is private; run `rigctl allow {rig} {target} --private`"),
            Reason::Forbidden => "no rule opens link-local or metadata addresses, or the daemon's ports".to_owned(),
            Reason::NotTcp => "only TCP leaves a rig".to_owned(),
            Reason::Unreadable => "the TLS or HTTP sent to it does not say plainly which host it is for".to_owned(),
            Reason::TooMany => format!("the rig has its limit of {} connections open", crate::link::MAX_CONNECTIONS),
            Reason::Proxy => "the host's proxy did not connect to it; daemon.log has the cause".to_owned(),
        };
        format!("the gate refused {target}; {why}")
    }
}

impl Reason {
    const NAMES: [(Self, &str); 7] = [
        (Self::NoRule, "noRule"),
        (Self::Private, "privateAddress"),
        (Self::Forbidden, "forbiddenAddress"),
        (Self::NotTcp, "notTcp"),
        (Self::Unreadable, "unreadable"),
        (Self::TooMany, "tooManyConnections"),
        (Self::Proxy, "proxy"),
    ];

    /// As a rig's status spells it.
    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(reason, _)| *reason == self).map_or("", |(_, name)| name)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(_, known)| *known == name).map(|(reason, _)| *reason)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_refusals_takes_bounded_room_and_makes_a_short_notice() {
        let (refusals, host) = (Refusals::default(), Host::parse("a.example").unwrap());
        (1..=1000).for_each(|port| refusals.record(&host, port, Reason::NoRule));
        assert_eq!(refusals.all().len(), KEPT);
        assert_eq!(refusals.notice(Mark::default(), String::new).unwrap().lines().count(), NAMED_IN_A_NOTICE + 1);
        assert_eq!(refusals.notice(refusals.mark(), String::new), None);
    }
}
