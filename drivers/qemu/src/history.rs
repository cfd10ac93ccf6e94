//! What outlives a machine and its record: its log, kept under its id.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use rigs_driver::{Id, Owner};

use crate::driver::MACHINES;
use crate::folder::Folder;

const OWNER: &str = "owner.json";

#[derive(Clone)]
pub struct History {
    root: Folder,
    machines: Folder,
}

impl History {
    pub fn new(home: &Path) -> Self {
        Self { root: Folder::at(home.join("history")), machines: Folder::at(home.join(MACHINES)) }
    }

    pub(crate) fn archive(&self, id: &Id, owner: &Owner) -> Result<()> {
        let entry = self.root.child(id);
        DirBuilder::new().recursive(true).mode(0o700).create(entry.path())?;
        rigs_keeper::move_log(self.machines.child(id).path(), entry.path());
        entry.write(OWNER, owner)
    }

    /// The log of a machine that is there, or that was.
    pub fn log(&self, id: &Id) -> Vec<u8> {
        [&self.root, &self.machines].iter().flat_map(|parent| rigs_keeper::read_log(parent.child(id).path())).collect()
    }

    pub fn owner(&self, id: &Id) -> Option<Owner> {
        self.root.child(id).read(OWNER).ok()
    }

    /// The machine with this id, or else the last one that had this name, among those that are gone.
    pub fn find(&self, workspace: &str, name_or_id: &str) -> Option<Id> {
        let owner = |id: &Id| self.owner(id).filter(|owner| owner.workspace == workspace);
        Id::parse(name_or_id).filter(|id| owner(id).is_some()).or_else(|| {
            let mut entries = self.entries();
            entries.sort();
            entries.into_iter().rev().map(|(_, id)| id).find(|id| owner(id).is_some_and(|it| it.name == name_or_id))
        })
    }

    pub(crate) fn forget_older_than(&self, age: Duration, is_needed: impl Fn(&Id) -> bool) {
        let is_due = |(ended, id): &&(SystemTime, Id)| ended.elapsed().is_ok_and(|since| since > age) && !is_needed(id);
        for (_, id) in self.entries().iter().filter(is_due) {
            let _ = fs::remove_dir_all(self.root.child(id).path());
        }
    }

    fn entries(&self) -> Vec<(SystemTime, Id)> {
        let describe = |entry: fs::DirEntry| {
            Some((entry.metadata().ok()?.modified().ok()?, Id::parse(entry.file_name().to_str()?)?))
        };
        fs::read_dir(self.root.path()).into_iter().flatten().flatten().filter_map(describe).collect()
    }
}
