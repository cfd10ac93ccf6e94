//! Seeded histories of writes, failures, restarts, lists and watches, checked against a model that simply keeps
//! every state that there ever was.

use std::{collections::BTreeMap, path::Path};

use rigs_store::{Error, Key, Prefix, Record, Retention, Revision, Store, Transaction};
use serde_json::{Value, json};

const SEEDS: u64 = 100;
const STEPS: usize = 150;
const OWNERS: [&str; 2] = ["first", "second"];

type State = BTreeMap<Key, Value>;

/// The state at each revision, from 0.
struct Model(Vec<State>);

/// `None` removes.
type Edit = (Key, Option<Value>);

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Commit,
    Fail,
    RollBack,
    Panic,
}

impl Model {
    fn now(&self) -> &State {
        self.0.last().unwrap()
    }

    fn revision(&self) -> Revision {
        self.0.len() as Revision - 1
    }

    fn edit(&mut self, (key, value): Edit) {
        let mut next = self.now().clone();
        match value {
            Some(mut value) => {
                value["metadata"]["resourceVersion"] = self.0.len().to_string().into();
                next.insert(key, value);
            }
            None if next.remove(&key).is_none() => return,
            None => {}
        }
        self.0.push(next);
    }
}

struct History {
    random: fastrand::Rng,
    model: Model,
    retention: Retention,
}

impl History {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// Some names are prefixes of others, to catch a range that reaches too far.
    fn key(&mut self) -> Key {
        Key::new(self.pick(&["rig", "rigs"]), self.pick(&["a", "a-b", "ab"]), self.pick(&["x", "x.y", "z"]))
    }

    fn edit(&mut self) -> Edit {
        let metadata = json!({"labels": {"colour": self.pick(&["red", "blue"])}, "ownerReferences": [{"uid": self.pick(&OWNERS)}]});
        let value = json!({"metadata": metadata, "ballast": "x".repeat(self.random.usize(..300))});
        (self.key(), (self.random.u8(..3) > 0).then_some(value))
    }

    /// Queues several transactions at once, so that they share syncs.
    async fn write(&mut self, store: &Store) {
        let mut writes = Vec::new();
        for _ in 0..self.random.usize(1..4) {
            let edits: Vec<_> = (0..self.random.usize(..4)).map(|_| self.edit()).collect();
            let ending = match self.random.u8(..100) {
                0 => Ending::Panic,
                1..10 => Ending::Fail,
                10..20 => Ending::RollBack,
                _ => Ending::Commit,
            };
            let before = self.model.now().clone();
            edits.iter().filter(|_| ending == Ending::Commit).for_each(|edit| self.model.edit(edit.clone()));
            let written = store.write(move |transaction| transact(transaction, &before, edits, ending));
            writes.push(async move {
                assert_eq!(written.await.is_ok(), matches!(ending, Ending::Commit | Ending::RollBack))
            });
        }
        futures::future::join_all(writes).await;
    }

    fn check_list(&mut self, store: &Store) {
        let (revision, key, limit) = (self.past_revision(), self.key(), self.random.usize(1..4));
        let namespace = self.pick(&[None, Some(key.namespace())]);
        let (prefix, view, mut found) =
            (Prefix::new(key.collection(), namespace), store.read(), Vec::<(Key, Value)>::new());
        loop {
            let is_red = |record: &Record| record.label("colour") == Some("red");
            let Ok(page) = view.list(&prefix, revision, found.last().map(|(key, _)| key), limit, is_red) else {
                return self.assert_may_be_forgotten(revision);
            };
            assert!(page.records.len() == limit || page.records.len() < limit && !page.more);
            found.extend(page.records.iter().map(|record| (record.key.clone(), record.value())));
            if !page.more {
                break;
            }
        }
        let expected = self.model.0[revision as usize].clone().into_iter().filter(|(other, value)| {
            let in_reach =
                other.collection() == key.collection() && namespace.is_none_or(|name| name == other.namespace());
            in_reach && value["metadata"]["labels"]["colour"] == "red"
        });
        assert_eq!(found, expected.collect::<Vec<_>>());
    }

    /// Replaying the changes since any revision passes through every later state.
    fn check_watch(&mut self, store: &Store) {
        let (mut revision, view) = (self.past_revision(), store.read());
        let Ok(changes) = view.changes_after(revision) else { return self.assert_may_be_forgotten(revision) };
        let mut state = self.model.0[revision as usize].clone();
        for change in changes {
            let key = change.record.key.clone();
            let previous = if change.removed { state.remove(&key) } else { state.insert(key, change.record.value()) };
            revision += 1;
            assert_eq!(change.previous.as_ref().map(|record| record.value()), previous);
            assert_eq!((change.record.revision, &state), (revision, &self.model.0[revision as usize]));
        }
        assert_eq!(revision, self.model.revision());
    }

    fn past_revision(&mut self) -> Revision {
        self.model.revision().saturating_sub(self.random.u64(..2 * self.retention.changes as u64))
    }

    fn assert_may_be_forgotten(&self, revision: Revision) {
        // A removal supersedes two versions, of under 500 bytes each.
        let surely_kept = self.retention.changes.min(self.retention.bytes / 1000);
        assert!(self.model.revision() - revision > surely_kept as u64);
    }
}

fn transact(transaction: &mut Transaction, before: &State, edits: Vec<Edit>, ending: Ending) -> Result<(), Error> {
    assert_eq!(transaction.total_count(), before.len());
    assert_eq!(transaction.total_bytes(), before.values().map(|value| value.to_string().len()).sum::<usize>());
    assert_eq!(transaction.count("rig"), before.keys().filter(|key| key.collection() == "rig").count());
    for uid in OWNERS {
        let owned = before.iter().filter(|(_, value)| value["metadata"]["ownerReferences"][0]["uid"] == uid);
        assert!(transaction.dependents(uid).map(|record| &record.key).eq(owned.map(|(key, _)| key)));
    }
    for (key, value) in edits {
        match value {
            Some(value) => drop(transaction.put(&key, value)?),
            None => transaction.remove(&key)?,
        }
    }
    match ending {
        Ending::Commit => {}
        Ending::RollBack => transaction.roll_back(),
        Ending::Fail => return Err(Error::Write("on purpose".into())),
        Ending::Panic => std::panic::resume_unwind(Box::new("on purpose")),
    }
    Ok(())
}

async fn run(seed: u64, path: &Path) {
    let mut random = fastrand::Rng::with_seed(seed);
    let retention = Retention { changes: random.usize(1..30), bytes: random.usize(1000..30_000) };
    let mut history = History { random, model: Model(vec![State::new()]), retention };
    let mut store = Store::open(path, retention).unwrap();
    for _ in 0..STEPS {
        match history.random.u8(..20) {
            0 => {
                drop(store);
                store = Store::open(path, retention).unwrap();
            }
            1..6 => history.check_list(&store),
            6..10 => history.check_watch(&store),
            _ => history.write(&store).await,
        }
        let key = history.key();
        assert_eq!(store.read().revision(), history.model.revision());
        assert_eq!(store.read().get(&key).map(|record| record.value()).as_ref(), history.model.now().get(&key));
    }
}

#[tokio::test]
async fn the_store_agrees_with_the_model() {
    for seed in 0..SEEDS {
        eprintln!("seed {seed}");
        run(seed, &tempfile::tempdir().unwrap().path().join("store.db")).await;
    }
}

#[tokio::test]
async fn the_file_does_not_grow_with_the_number_of_writes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    let store = Store::open(&path, Retention { changes: 16, bytes: usize::MAX / 2 }).unwrap();
    for round in 0..1000 {
        let (key, value) = (Key::new("rigs", "a", &round.to_string()), json!({"ballast": "x".repeat(4000)}));
        store
            .write(move |transaction| transaction.put(&key, value).and_then(|_| transaction.remove(&key)))
            .await
            .unwrap();
    }
    drop(store);
    assert!(path.metadata().unwrap().len() < 300_000);
}
