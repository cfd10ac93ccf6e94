//! The planner's rules, one claim each, and then all of them over seeded fleets.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use kube::ResourceExt;
use rigs_crds::{CloseReason, Phase, Rig, RigHost, RigSpec};
use serde_json::{Value, json};

use super::choice::{Demand, choose, suggest};
use super::plan::{Deed, Named, Survey, Write, offers, plan};
use super::{Hosts, Pulse};
use crate::host_of;

/// What a default terminal is charged.
const SLOT: u64 = 64 << 20;

fn host(name: &str, slots: u64, change: impl FnOnce(&mut Value)) -> (Arc<RigHost>, Pulse) {
    let status = json!({"surfaces": ["terminal"], "capacityBytes": slots * SLOT, "freeBytes": slots * SLOT});
    let mut record = json!({"metadata": {"name": name, "uid": name}, "spec": {}, "status": status});
    change(&mut record);
    (Arc::new(serde_json::from_value(record).unwrap()), Pulse::Alive)
}

fn rig(name: &str, mut spec: Value, change: impl FnOnce(&mut Value)) -> Arc<Rig> {
    spec["surface"] = json!("terminal");
    let metadata = json!({"name": name, "namespace": "default", "uid": name});
    let mut record = json!({"metadata": metadata, "spec": spec});
    change(&mut record);
    Arc::new(serde_json::from_value(record).unwrap())
}

fn on(host: &str) -> impl FnOnce(&mut Value) {
    move |rig| rig["status"] = json!({"phase": "ready", "host": host, "hostUid": host})
}

fn round(rigs: &[Arc<Rig>], hosts: &Hosts) -> Vec<Write> {
    plan(&Survey { rigs, hosts, named_by: &|_| Named::default(), marked: &HashSet::new(), now: SystemTime::now() }, 7)
}

fn said(rigs: &[Arc<Rig>], hosts: &Hosts) -> String {
    round(rigs, hosts).pop().unwrap().status.message
}

#[test]
fn an_accelerator_comes_before_room_and_a_built_image_counts_as_twice_the_room() {
    let hosts = vec![
        host("cached", 6, |it| it["status"]["images"] = json!(["node"])),
        host("emulated", 99, |it| it["status"]["emulated"] = json!(true)),
        host("roomy", 10, |_| {}),
    ];
    let chosen = |image: &str| {
        let demand = Demand { spec: &RigSpec::default(), ties: Vec::new(), preferred: None, image: Some(image.into()) };
        choose(&offers(&hosts), &demand)
    };
    assert_eq!([chosen("node"), chosen("python")], [Ok(0), Ok(2)]);
}

#[test]
fn a_rig_that_fits_nowhere_says_why_for_each_host() {
    let mut hosts = vec![
        host("a", 9, |it| it["spec"]["unschedulable"] = json!(true)),
        host("b", 0, |_| {}),
        host("c", 9, |it| it["status"]["surfaces"] = json!([])),
        host("d", 9, |_| {}),
    ];
    hosts[3].1 = Pulse::Faint;
    let why =
        "c: cannot open the surface terminal; b: less than 64Mi of memory free; d: not heard from; a: unschedulable";
    assert_eq!(said(&[rig("new", json!({}), |_| {})], &hosts), format!("no host can take it; {why}"));
}

#[test]
fn a_worktree_ties_a_rig_to_the_host_that_it_was_opened_on_however_full() {
    let hosts = vec![host("a", 0, |_| {}), host("b", 9, |_| {})];
    let spec = json!({"worktree": {"path": "/src"}, "conversation": "talk"});
    let opened = rig("new", spec.clone(), |it| it["metadata"]["annotations"] = json!({"rigs.dev/host": "a"}));
    assert_eq!(said(std::slice::from_ref(&opened), &hosts), "placed on a");
    let sibling = rig("old", json!({"conversation": "talk"}), on("b"));
    assert!(said(&[sibling, opened], &hosts).starts_with("its worktree is on the host a, and its conversation on b"));
    assert!(said(&[rig("new", spec, |_| {})], &hosts).starts_with("nothing says which host"));
}

#[test]
fn a_rig_without_a_host_can_still_be_closed() {
    let status = round(&[rig("new", json!({"state": "closed"}), |_| {})], &Vec::new()).remove(0).status;
    assert_eq!((status.phase, status.close_reason, status.host), (Phase::Closed, Some(CloseReason::Requested), None));
}

#[test]
fn silence_never_ends_a_rig_and_a_new_host_of_the_same_name_is_not_its_host() {
    let rigs = [rig("dev", json!({}), on("a"))];
    let lost = round(&rigs, &vec![(host("a", 9, |_| {}).0, Pulse::Lost)]).remove(0).status;
    assert_eq!((lost.phase, &*lost.conditions[0].status), (Phase::Ready, "Unknown"));
    let replaced = round(&rigs, &vec![host("a", 9, |it| it["metadata"]["uid"] = json!("another"))]).remove(0);
    assert_eq!((replaced.deed, replaced.status.phase), (Deed::Abandon, Phase::Failed));
}

#[test]
fn suggestions_follow_free_memory() {
    let hosts = [host("a", 10, |_| {}).0, host("b", 30, |_| {}).0, host("full", 0, |_| {}).0];
    let all: Vec<_> = (0..1000).filter_map(|seed| suggest(&hosts, &RigSpec::default(), &seed.to_string())).collect();
    let [a, b] = ["a", "b"].map(|name| all.iter().filter(|it| *it == name).count());
    assert!((200..300).contains(&a) && a + b == 1000, "{a} and {b}");
}

#[test]
fn whatever_writes_fail_no_rig_moves_no_conversation_splits_and_no_rig_waits_beside_room() {
    for seed in 0..200 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut hosts: Hosts = (0..dice.u8(1..5)).map(|it| host(&format!("h{it}"), dice.u64(..12), |_| {})).collect();
        let mut new = |number: u8| {
            let conversation = dice.bool().then(|| dice.u8(..4).to_string());
            rig(&format!("r{number}"), json!({"conversation": conversation}), |_| {})
        };
        let mut rigs: Vec<_> = (0..25).map(&mut new).collect();
        for turn in 0..20 {
            let is_calm = turn >= 10;
            for (_, pulse) in &mut hosts {
                *pulse = if is_calm || dice.u8(..4) > 0 { Pulse::Alive } else { Pulse::Lost };
            }
            for Write { deed, rig, status } in round(&rigs, &hosts).into_iter().filter(|_| is_calm || dice.bool()) {
                assert!(host_of(&rig).is_none_or(|host| Some(host) == status.host.as_deref()), "seed {seed}");
                let is_alive =
                    |(host, pulse): &(Arc<RigHost>, Pulse)| host.uid() == status.host_uid && *pulse == Pulse::Alive;
                assert!(deed != Deed::Place || hosts.iter().any(is_alive), "seed {seed}");
                Arc::make_mut(rigs.iter_mut().find(|it| it.uid() == rig.uid()).unwrap()).status = Some(status);
            }
        }
        let mut conversations = HashMap::new();
        for (name, host) in rigs.iter().filter_map(|rig| rig.spec.conversation.as_ref().zip(host_of(rig))) {
            assert_eq!(*conversations.entry(name).or_insert(host), host, "seed {seed}");
        }
        let has_room = offers(&hosts).iter().any(|offer| {
            rigs.iter().filter(|rig| host_of(rig) == Some(offer.name())).count() as u64 * SLOT < offer.free
        });
        assert!(!has_room || rigs.iter().all(|rig| host_of(rig).is_some()), "seed {seed}");
    }
}
