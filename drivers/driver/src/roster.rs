//! The machines that a driver knows, and who hears when one changes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::mpsc;

use crate::{Id, Owner};

pub struct Roster<M> {
    known: Mutex<HashMap<Id, Arc<M>>>,
    listeners: Mutex<Vec<mpsc::UnboundedSender<(Id, Owner)>>>,
}

impl<M> Default for Roster<M> {
    fn default() -> Self {
        Self { known: Mutex::default(), listeners: Mutex::default() }
    }
}

impl<M> Roster<M> {
    pub fn get(&self, id: &Id) -> Option<Arc<M>> {
        self.known.lock().unwrap().get(id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<M>> {
        self.known.lock().unwrap().values().cloned().collect()
    }

    /// Does nothing if the machine is known.
    pub fn add(&self, id: &Id, start: impl FnOnce() -> Arc<M>) {
        self.known.lock().unwrap().entry(id.clone()).or_insert_with(start);
    }

    /// The disk is read under the lock, or a machine that is destroyed meanwhile would come back.
    pub fn adopt_unknown(&self, on_disk: impl FnOnce() -> Vec<Id>, adopt: impl Fn(&Id) -> Arc<M>) {
        let mut known = self.known.lock().unwrap();
        for id in on_disk() {
            known.entry(id).or_insert_with_key(&adopt);
        }
    }

    pub fn forget(&self, id: &Id) {
        self.known.lock().unwrap().remove(id);
    }

    pub fn listen(&self, listener: mpsc::UnboundedSender<(Id, Owner)>) {
        self.listeners.lock().unwrap().push(listener);
    }

    pub fn announce(&self, id: &Id, owner: &Owner) {
        self.listeners.lock().unwrap().retain(|listener| listener.send((id.clone(), owner.clone())).is_ok());
    }
}
