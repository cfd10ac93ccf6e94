//! SIGKILL to the daemon, again and again, under concurrent writers and watchers.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use rigs_e2e::{
    Home, Signal,
    api::{Api, JSON, MERGE_PATCH, collection, name_of, record, version_of},
    eventually, is_alive, kill,
};
use serde_json::{Value, json};

const KILLS: usize = 100;
const WRITERS: usize = 4;
const WATCHERS: usize = 2;

#[derive(Default)]
struct Acknowledged {
    /// Each record as the daemon answered a create or a patch with it.
    versions: Mutex<Vec<Value>>,
    deleted: Mutex<Vec<String>>,
    count: AtomicUsize,
}

/// Creates and patches records, and deletes most of them again, until the daemon dies.
fn write(api: &Api, prefix: &str, acknowledged: &Acknowledged) -> Result<(), ureq::Error> {
    let forwards = collection("default", "portforwards");
    for index in 0.. {
        let name = format!("{prefix}-{index}");
        let (path, new) =
            (format!("{forwards}/{name}"), record("PortForward", &name, json!({"rig": "dev", "port": 1})));
        let created = api.try_call("POST", &forwards, JSON, new.to_string().as_bytes())?.expect(201);
        acknowledged.versions.lock().unwrap().push(created);
        let patched = api.try_call("PATCH", &path, MERGE_PATCH, br#"{"spec": {"port": 2}}"#)?.expect(200);
        acknowledged.versions.lock().unwrap().push(patched);
        if index % 3 != 0 {
            api.try_call("DELETE", &path, JSON, &[])?.expect(200);
            acknowledged.deleted.lock().unwrap().push(name);
        }
        acknowledged.count.fetch_add(1, SeqCst);
    }
    Ok(())
}

/// Goes on from the last event seen, until the daemon dies or the watch times out.
fn resume(api: &Api, seen: &mut Vec<Value>, timeout_seconds: u32) {
    let after = seen.last().map_or(1, |event| version_of(&event["object"]));
    let query = format!("resourceVersion={after}&timeoutSeconds={timeout_seconds}");
    let events = api.try_watch(&collection("default", "portforwards"), &query).into_iter().flatten();
    seen.extend(events.inspect(|event| assert_ne!(event["type"], "ERROR", "{event}")));
}

#[test]
fn a_hundred_kills_lose_no_acknowledged_write_and_no_event() {
    let (home, acknowledged) = (Home::new(), &Acknowledged::default());
    let mut random = fastrand::Rng::with_seed(1);
    let mut watchers = [const { Vec::new() }; WATCHERS];
    for life in 0..KILLS {
        let (api, pid) = (&home.api(), home.daemon_pid());
        let enough = acknowledged.count.load(SeqCst) + random.usize(1..60);
        thread::scope(|scope| {
            for writer in 0..WRITERS {
                scope.spawn(move || write(api, &format!("life{life}-writer{writer}"), acknowledged));
            }
            // The second watcher sits out most lives, so it resumes from what earlier daemons left on disk.
            for seen in watchers.iter_mut().take(if life % 5 == 0 { WATCHERS } else { 1 }) {
                scope.spawn(|| resume(api, seen, 60));
            }
            eventually("the writers got on", || (acknowledged.count.load(SeqCst) >= enough).then_some(()));
            kill(pid, Signal::KILL);
        });
        eventually("the daemon was dead", || (!is_alive(pid)).then_some(()));
    }
    let api = home.api();
    watchers.iter_mut().for_each(|seen| resume(&api, seen, 1));
    let stored = api.get(&collection("default", "portforwards")).expect(200)["items"].take();
    let stored: BTreeMap<_, _> = stored.as_array().unwrap().iter().map(|record| (name_of(record), record)).collect();

    let [events, other] = &watchers;
    assert!(events == other, "the watchers saw different histories");
    assert!(events.is_sorted_by(|a, b| version_of(&a["object"]) < version_of(&b["object"])), "an event came twice");
    assert!(replay(events) == stored, "the events do not add up to the store");
    let by_version: BTreeMap<_, _> =
        events.iter().map(|event| (version_of(&event["object"]), &event["object"])).collect();
    for written in acknowledged.versions.lock().unwrap().iter() {
        assert_eq!(by_version.get(&version_of(written)), Some(&written), "an acknowledged write was lost");
    }
    for name in acknowledged.deleted.lock().unwrap().iter() {
        assert!(!stored.contains_key(name.as_str()), "{name} came back after its deletion");
    }
    println!("{} events in {KILLS} lives", events.len());
}

/// The records that the events leave. Each must follow from the one before, so none can be missing.
fn replay(events: &[Value]) -> BTreeMap<&str, &Value> {
    let mut records = BTreeMap::new();
    for event in events {
        let (type_, record) = (event["type"].as_str().unwrap(), &event["object"]);
        let before =
            if type_ == "DELETED" { records.remove(name_of(record)) } else { records.insert(name_of(record), record) };
        let port_before = before.and_then(|before| before["spec"]["port"].as_u64());
        assert!(
            matches!((type_, port_before), ("ADDED", None) | ("MODIFIED", Some(1)) | ("DELETED", Some(2))),
            "{event}"
        );
    }
    records
}
