//! Opening machines from a snapshot.
//!
//! A snapshot is stored as its machine's template and the pages that differ, which is the least for one copy. From the
//! second copy on, the two are merged into a template of its own, so that all further copies share those pages too.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use anyhow::Result;
use tokio::sync::Mutex;

use crate::folder::{self, BUILD, Build, Folder, MEMORY, STATE, Scratch};
use crate::saved::{Saved, Unclaimed};
use crate::vm::stream;
use crate::{Hypervisor, blocking};

/// Inside the snapshot's folder. It can always be made again.
const MERGED: &str = "merged";

#[derive(Default)]
pub struct Snapshots {
    opened: Mutex<HashSet<std::path::PathBuf>>,
}

impl Snapshots {
    /// The flag says that the memory no longer loaded, so the machine has the snapshot's files but not its processes.
    pub async fn open(
        &self,
        saved: Saved<'_>,
        qemu: &Hypervisor,
        machines: &Folder,
        host_name: &str,
    ) -> Result<(Unclaimed, bool)> {
        let restore = async {
            let folder = self.best_source(&saved).await;
            Saved { build: &folder.read(BUILD)?, folder: &folder }.restore(qemu, machines, host_name).await
        };
        match restore.await {
            Ok(clone) => Ok((clone, false)),
            Err(error) => {
                tracing::warn!("a snapshot's memory does not load: {error:#}");
                Ok((saved.boot(qemu, machines, host_name).await?, true))
            }
        }
    }

    async fn best_source(&self, saved: &Saved<'_>) -> Folder {
        let (merged, mut opened) = (Folder::at(saved.folder.file(MERGED)), self.opened.lock().await);
        opened.retain(|path| path.exists());
        if !opened.insert(saved.folder.path().to_owned())
            && !merged.path().exists()
            && let Err(error) = merge(saved, &merged).await
        {
            tracing::warn!("cannot make a template of a snapshot: {error:#}");
        }
        if merged.path().exists() { merged } else { saved.folder.clone() }
    }
}

async fn merge(Saved { folder, build }: &Saved<'_>, target: &Folder) -> Result<()> {
    let scratch = Scratch::new(folder.path().parent().unwrap_or(folder.path()), SystemTime::now())?;
    scratch.pin(folder.path(), &Build { has_memory: false, ..Build::clone(build) }.shared_files()).await?;
    scratch.write(BUILD, &Build { has_memory: true, ..Build::clone(build) })?;

    let (original, size) = (build.has_memory.then(|| folder.file(MEMORY)), build.shape.memory);
    let (memory, changes, state) = (scratch.file(MEMORY), folder.file(STATE), scratch.file(STATE));
    let merge = move || {
        original.map_or_else(|| File::create(&memory)?.set_len(size), |original| folder::copy(&original, &memory))?;
        let memory = File::options().write(true).open(memory)?;
        let (changes, state) = (BufReader::new(File::open(changes)?), BufWriter::new(File::create(state)?));
        stream::filter(changes, state, |offset, page| memory.write_all_at(page, offset).map(|()| false))
    };
    blocking(merge).await?;
    scratch.sync().await?;
    scratch.keep_as(target)
}
