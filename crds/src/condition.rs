//! The conditions that every kind reports in its status.

use std::time::SystemTime;

pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The type of the condition that says whether the world matches a record.
pub const READY: &str = "Ready";

/// Whether the record is in force.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReadyStatus {
    /// `Ready` says whether the world matches this record, and if not, why.
    pub conditions: Vec<Condition>,
    /// The `metadata.generation` that this status describes.
    pub observed_generation: Option<i64>,
}

/// Times are stored to the second; a finer one would never equal what is read back.
pub fn whole_seconds(time: SystemTime) -> Option<Time> {
    Timestamp::from_second(Timestamp::try_from(time).ok()?.as_second()).ok().map(Time)
}

/// Adds or updates a condition. `holds` is `true`, `false`, or `None` for unknown.
///
/// The transition time moves only when `holds` does, so repeating a call changes nothing and causes no write.
pub fn set_condition(
    conditions: &mut Vec<Condition>,
    type_: &str,
    holds: impl Into<Option<bool>>,
    reason: &str,
    message: &str,
    generation: Option<i64>,
) {
    let status = match holds.into() {
        Some(true) => "True",
        Some(false) => "False",
        None => "Unknown",
    };
    let mut condition = Condition {
        type_: type_.into(),
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
        observed_generation: generation,
        last_transition_time: whole_seconds(SystemTime::now()).unwrap_or(Time(Timestamp::UNIX_EPOCH)),
    };
    match conditions.iter_mut().find(|old| old.type_ == type_) {
        Some(old) => {
            if old.status == status {
                condition.last_transition_time = old.last_transition_time.clone();
            }
            *old = condition;
        }
        None => conditions.push(condition),
    }
}

pub fn is_ready(conditions: &[Condition]) -> bool {
    conditions.iter().any(|condition| condition.type_ == READY && condition.status == "True")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let long_ago = Time(Timestamp::UNIX_EPOCH);
        let mut conditions = Vec::new();
        set_condition(&mut conditions, READY, false, "Booting", "", Some(1));
        conditions[0].last_transition_time = long_ago.clone();

        set_condition(&mut conditions, READY, false, "SettingUp", "npm ci", Some(1));
        assert_eq!((&conditions[0].last_transition_time, &*conditions[0].reason), (&long_ago, "SettingUp"));

        set_condition(&mut conditions, READY, true, "Ready", "", Some(1));
        assert_ne!(conditions[0].last_transition_time, long_ago);
        assert!(conditions.len() == 1 && is_ready(&conditions));
    }
}
