//! Commands that outlive their stream and their session, with their output in a file.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;

use anyhow::Context;
use rigs_protocol::exec::{Ending, Exec, OUTPUT_FOLDER, output_path};
use tokio::sync::{Notify, watch};
use tokio::time::{Duration, timeout};

use crate::account::Account;
use crate::process::{Kind, Process, Processes};

/// How often a command that has ended is checked for children that it left.
const LINGER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Background(RefCell<BTreeMap<u32, Handle>>);

#[derive(Clone)]
struct Handle {
    kill: Rc<Notify>,
    /// Closed once the whole tree is gone.
    ending: watch::Receiver<Option<Ending>>,
}

impl Background {
    pub fn start(&self, processes: &Processes, exec: &Exec, account: &Account) -> Result<u32, Ending> {
        // The file is named after the process, which does not exist yet.
        let unnamed = format!("{OUTPUT_FOLDER}/starting.log");
        let failed = |error| Ending::Failed(format!("cannot make a file in {OUTPUT_FOLDER}: {error}"));
        let log = create(&unnamed, account).map_err(failed)?;
        let process = processes.spawn(Kind::Exec, exec, account, [processes.null.as_fd(), log.as_fd(), log.as_fd()])?;
        let (pid, kill, (announce, ending)) =
            (process.pid.as_raw_pid() as u32, Rc::new(Notify::new()), watch::channel(None));
        tokio::task::spawn_local(follow(process, exec.timeout, kill.clone(), announce));
        self.0.borrow_mut().insert(pid, Handle { kill, ending });
        fs::rename(&unnamed, output_path(pid)).map(|()| pid).map_err(failed)
    }

    pub async fn status(&self, pid: u32, kill: bool) -> anyhow::Result<Option<Ending>> {
        let mut handle = self.0.borrow().get(&pid).cloned().context("it is not known")?;
        if kill {
            handle.kill.notify_one();
            while handle.ending.changed().await.is_ok() {}
        }
        Ok(handle.ending.borrow().clone())
    }
}

async fn follow(
    mut process: Process,
    limit: Option<Duration>,
    kill: Rc<Notify>,
    announce: watch::Sender<Option<Ending>>,
) {
    let ended = tokio::select! { ending = process.wait(limit) => Some(ending), () = kill.notified() => None };
    if ended.is_some() {
        announce.send_replace(ended);
        while timeout(LINGER, kill.notified()).await.is_err() {
            if process.has_left_nothing() {
                return;
            }
        }
    }
    process.end_tree().await;
    announce.send_modify(|ending| _ = ending.get_or_insert(Ending::Signalled(libc::SIGTERM as u8)));
}

fn create(path: &str, account: &Account) -> io::Result<File> {
    fs::create_dir_all(OUTPUT_FOLDER)?;
    let file = File::options().append(true).create(true).open(path)?;
    rustix::fs::fchown(&file, Some(account.uid), Some(account.gid))?;
    Ok(file)
}
