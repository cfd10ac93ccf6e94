//! The list of this data directory's phones, and what is kept of each on the disk.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use rigs_crds::{Backend, Surface};
use rigs_driver::{Blueprint, Id, LeaseError, Observation, Owner, Roster, stored};
use rigs_images::Cache;
use serde::{Deserialize, Serialize};

use crate::device::Device;
use crate::machine::{Lease, Machine};
use crate::{android, ios};

const FOLDER: &str = "devices";
const RECORD: &str = "device.json";
const FORMAT: u32 = 1;

/// It is written before anything is made, so all that a rig has can be found again.
#[derive(Deserialize, Serialize)]
pub struct Record {
    owner: Owner,
    memory: u64,
    pub restarts: u32,
    device: Choice,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
enum Choice {
    Android(android::Choice),
    Ios(ios::Choice),
}

impl Record {
    pub fn read(folder: &Path) -> Result<Self> {
        stored::read(&folder.join(RECORD), FORMAT)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        stored::write(&folder.join(RECORD), FORMAT, self)
    }

    pub fn backend(&self) -> Backend {
        if let Choice::Android(_) = self.device { Backend::AndroidEmulator } else { Backend::IosSimulator }
    }
}

#[derive(Clone)]
pub struct Phones(Arc<Shared>);

struct Shared {
    data: PathBuf,
    cache: Cache,
    roster: Roster<Machine>,
    /// Held from looking for a free device to recording it.
    choosing: tokio::sync::Mutex<()>,
}

/// What this host has for the surface, or what it needs.
pub async fn readiness(surface: Surface) -> Result<String> {
    if surface == Surface::Android { android::Sdk::find().map(|sdk| sdk.to_string()) } else { ios::readiness().await }
}

/// All but a physical phone is.
pub async fn is_open_to_agents(surface: Surface, device: &str) -> bool {
    surface != Surface::Android || android::is_virtual(device).await
}

impl Phones {
    /// Takes over the phones that an earlier daemon left in `data`.
    pub fn open(data: &Path, cache: &Path) -> Self {
        let (roster, choosing) = Default::default();
        let phones = Self(Arc::new(Shared { data: data.to_owned(), cache: Cache::new(cache), roster, choosing }));
        phones.adopt_unknown();
        let sweeper = phones.clone();
        tokio::spawn(async move { ios::sweep(&sweeper.mark(), |id| sweeper.roster().get(id).is_some()).await });
        phones
    }

    /// Waits until the device can take an action.
    pub async fn lease(&self, id: &Id) -> Result<Lease, LeaseError> {
        self.roster().get(id).ok_or(LeaseError::Gone)?.lease().await
    }

    /// What its emulator has printed.
    pub fn log(&self, id: &Id) -> Vec<u8> {
        rigs_keeper::read_log(&self.folder_of(id))
    }

    pub(crate) fn data(&self) -> &Path {
        &self.0.data
    }

    pub(crate) fn folder_of(&self, id: &Id) -> PathBuf {
        self.0.data.join(FOLDER).join(id.as_str())
    }

    /// The start of the names of this data directory's simulators.
    fn mark(&self) -> String {
        let data = self.0.data.canonicalize().unwrap_or(self.0.data.clone());
        format!("rigs-{:.12}-", rigs_images::key(&[data.as_os_str().as_encoded_bytes()]))
    }

    pub(crate) fn roster(&self) -> &Roster<Machine> {
        &self.0.roster
    }

    pub(crate) fn adopt_unknown(&self) {
        let on_disk = || {
            let entries = fs::read_dir(self.0.data.join(FOLDER)).into_iter().flatten().flatten();
            entries.filter_map(|entry| Id::parse(entry.file_name().to_str()?)).collect()
        };
        self.roster().adopt_unknown(on_disk, |id| {
            let record = Record::read(&self.folder_of(id));
            let (owner, memory) = record.as_ref().map(|it| (it.owner.clone(), it.memory)).unwrap_or_default();
            Machine::spawn(self, Observation { memory, ..Observation::new(id.clone(), owner) }, true, async { record })
        });
    }

    pub(crate) fn start(&self, id: &Id, blueprint: Blueprint) {
        let (seen, phones, own) = (Observation::starting(id, &blueprint), self.clone(), id.clone());
        let choose = async move { phones.choose(&own, blueprint).await };
        self.roster().add(id, || Machine::spawn(self, seen, false, choose));
    }

    async fn choose(&self, id: &Id, Blueprint { owner, opener, spec, deadline, .. }: Blueprint) -> Result<Record> {
        if let Some(path) = spec.worktree.as_ref().map(|it| &it.path) {
            ensure!(Path::new(path).is_dir(), "the worktree {path} is not a folder");
        }
        let (_turn, folder) = (self.0.choosing.lock().await, self.folder_of(id));
        let device = if spec.surface == Surface::Android {
            let others = self.roster().all().into_iter().filter_map(|machine| Record::read(&machine.folder).ok());
            let taken =
                others.filter_map(|it| if let Choice::Android(it) = it.device { Some(it.serial) } else { None });
            Choice::Android(android::Choice::make(&spec, opener.is_person, &taken.collect::<Vec<_>>()).await?)
        } else {
            Choice::Ios(ios::Choice::make(&spec, format!("{}{id}", self.mark())).await?)
        };
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let record = Record { owner, memory: spec.memory().bytes(), restarts: 0, device };
        record.write(&folder)?;
        // It may have been extended meanwhile.
        let deadline = self.roster().get(id).and_then(|machine| machine.observe().deadline).unwrap_or(deadline);
        rigs_keeper::set_deadline(&folder, deadline)?;
        Ok(record)
    }

    pub(crate) fn device(&self, record: &Record, folder: &Path) -> Result<Arc<dyn Device>> {
        Ok(match &record.device {
            Choice::Android(choice) => Arc::new(android::Android::new(choice.clone(), folder)?),
            Choice::Ios(choice) => Arc::new(ios::Simulator::new(choice.clone(), folder, self.0.cache.clone())),
        })
    }
}
