//! A template or a snapshot: saved memory with its disk, from which any number of clones start.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use rigs_platform::crypto::random;
use rigs_protocol::{Identity, Request};
use tokio::time::timeout;

use crate::Hypervisor;
use crate::folder::{Build, Folder, STATE, Scratch};
use crate::guest::Guest;
use crate::vm::{self, Start, Vm};

/// How long a clone lives if nobody claims it.
pub const UNCLAIMED_LIFE: Duration = Duration::from_secs(30 * 60);
/// On rare occasions an emulated clone stays mute. Nobody has anything in it yet, so it is not waited for.
const FIRST_PATIENCE: Duration = Duration::from_secs(15);

/// A running machine that belongs to nobody yet.
pub struct Unclaimed {
    pub scratch: Scratch,
    pub build: Build,
    pub vm: Vm,
    pub guest: Guest,
    pub identity: Identity,
}

pub struct Saved<'a> {
    pub folder: &'a Folder,
    pub build: &'a Build,
}

impl Saved<'_> {
    pub async fn restore(&self, qemu: &Hypervisor, machines: &Folder, host_name: &str) -> Result<Unclaimed> {
        let load = async || {
            let (scratch, build) = self.lay_out(machines, self.build.clone()).await?;
            let vm = Vm::load(qemu, &scratch, &build, &self.folder.file(STATE)).await?;
            anyhow::Ok(Unclaimed::identify(scratch, build, vm, host_name))
        };
        match timeout(FIRST_PATIENCE, load().await?).await {
            Ok(clone) => clone,
            Err(_) => {
                tracing::warn!("a clone does not answer, so another takes its place");
                load().await?.await
            }
        }
    }

    /// For when the memory no longer loads: the files are all there, and the processes are not.
    pub async fn boot(&self, qemu: &Hypervisor, machines: &Folder, host_name: &str) -> Result<Unclaimed> {
        let (scratch, build) = self.lay_out(machines, self.build.for_cold_boot()).await?;
        let vm = Vm::boot(qemu, &scratch, &build, Start::Boot).await?;
        Unclaimed::identify(scratch, build, vm, host_name).await
    }

    pub async fn lay_out(&self, machines: &Folder, mut build: Build) -> Result<(Scratch, Build)> {
        let scratch = Scratch::new(machines.path(), SystemTime::now() + UNCLAIMED_LIFE)?;
        scratch.pin(self.folder.path(), &build.shared_files()).await?;
        vm::add_layer(&scratch, &mut build)?;
        Ok((scratch, build))
    }
}

impl Unclaimed {
    async fn identify(scratch: Scratch, build: Build, mut vm: Vm, host_name: &str) -> Result<Self> {
        let identity = new_identity(host_name);
        let guest = vm.resume(&scratch).await?;
        tokio::join!(identify(&guest, identity.clone()), furnish(&guest, &build)).0?;
        Ok(Self { scratch, build, vm, guest, identity })
    }
}

pub fn new_identity(host_name: &str) -> Identity {
    Identity {
        host_name: host_name.to_owned(),
        machine_id: hex::encode(random::<16>()),
        secret: hex::encode(random::<32>()),
    }
}

pub async fn identify(guest: &Guest, identity: Identity) -> Result<()> {
    guest.tell_time(|now| Request::Identify { identity, entropy: random(), now }).await
}

/// Hands a guest the host's certificate authorities and mirrors. A template is shared, so it never gets the mirrors.
pub async fn furnish(guest: &Guest, build: &Build) {
    let files = rigs_packages::host_setup().await.guest_files.clone();
    let request = Request::Furnish { authorities: rigs_packages::missing_authorities(&build.survey), files };
    // A guest whose disk is full must start all the same.
    if let Err(error) = guest.ask::<()>(request).await {
        tracing::warn!("a guest did not take the host's authorities and mirrors: {error:#}");
    }
}
