//! Taking a snapshot: freezing the disk, and saving the pages that differ from the machine's template.

use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use rigs_driver::State;
use rigs_protocol::Request;

use super::network::NAMES;
use super::task::Task;
use crate::folder::{BUILD, Folder, STATE, Scratch};
use crate::vm;

impl Task {
    pub async fn snapshot(&mut self, target: &Folder) -> Result<()> {
        if target.path().exists() {
            return Ok(());
        }
        let running = match self.state() {
            State::Running => true,
            State::Asleep(..) => false,
            _ => bail!("the rig's machine is not running"),
        };
        self.folder.check_free_space()?;
        let scratch = Scratch::new(self.machine.host.snapshots.path(), SystemTime::now())?;
        scratch.pin(self.folder.path(), &self.build.shared_files()).await?;
        scratch.write(BUILD, &self.build)?;
        // What was delivered is copied before the guest's state is, and the mark after it too.
        let (work, copy) = (self.machine.work(), super::worktree::work_in(&scratch));
        work.copy_to(&copy)?;

        if running {
            self.session().await?;
        }
        let captured = self.capture(&scratch, running).await;
        if running {
            self.session().await?.tell_time(Request::SetClock).await?;
        } else if let Some(vm) = &mut self.vm {
            vm.monitor.repause().await?;
        }
        captured?;
        work.is_marked().then(|| copy.mark()).transpose()?;
        let _ = std::fs::copy(self.folder.file(NAMES), scratch.file(NAMES));
        scratch.sync().await?;
        scratch.keep_as(target)
    }

    async fn capture(&mut self, scratch: &Folder, running: bool) -> Result<()> {
        let before = self.build.clone();
        let layer = vm::add_layer(&self.folder, &mut self.build)?;
        let Some(vm) = &mut self.vm else { return scratch.pin(self.folder.path(), &[STATE]).await };
        let freeze = async {
            if running {
                vm.pause().await?;
            }
            vm.switch_to_layer(layer, before.layers).await
        };
        if let Err(error) = freeze.await {
            self.folder.write(BUILD, &before)?;
            self.build = before;
            return Err(error).context("cannot freeze the disk");
        }
        vm.save_changes(&self.folder, &self.build, &scratch.file(STATE)).await
    }
}
