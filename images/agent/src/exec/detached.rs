//! A command that outlives its stream and its session, with its output in a file.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;

use rigs_protocol::exec::{Ending, Exec};

use crate::account::Account;
use crate::process::{Kind, Processes};

const FOLDER: &str = "/var/log/rigs";

pub fn start(processes: &Processes, exec: &Exec, account: &Account) -> Ending {
    // The file is named after the process, which does not exist yet.
    let unnamed = format!("{FOLDER}/starting.log");
    let log = match create(&unnamed, account) {
        Ok(log) => log,
        Err(error) => return Ending::Failed(format!("cannot make a file in {FOLDER}: {error}")),
    };
    let mut process =
        match processes.spawn(Kind::Exec, exec, account, [processes.null.as_fd(), log.as_fd(), log.as_fd()]) {
            Ok(process) => process,
            Err(ending) => return ending,
        };
    let pid = process.pid.as_raw_pid() as u32;
    let named = format!("{FOLDER}/{pid}.log");
    let output_path = if fs::rename(&unnamed, &named).is_ok() { named } else { unnamed };
    let limit = exec.timeout;
    tokio::task::spawn_local(async move { process.wait(limit).await });
    Ending::Detached { pid, output_path }
}

fn create(path: &str, account: &Account) -> io::Result<File> {
    fs::create_dir_all(FOLDER)?;
    let file = File::options().append(true).create(true).open(path)?;
    rustix::fs::fchown(&file, Some(account.uid), Some(account.gid))?;
    Ok(file)
}
