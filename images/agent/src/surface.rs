//! The programs that make a machine a browser or a desktop. They belong to it, not to a session, and it ends with them.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, anyhow};
use rigs_protocol::exec::Exec;
use rustix::system::RebootCommand;
use tokio::io::Interest;
use tokio::task::spawn_local;

use crate::descriptor::Descriptor;
use crate::process::Kind;
use crate::{Agent, browser, desktop, jobs};

pub const USER: &str = "rig";

pub fn install(agent: &Rc<Agent>, files: &BTreeMap<String, String>) -> Result<()> {
    for (path, content) in files {
        Path::new(path).parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, content)?;
        if content.starts_with("#!") {
            fs::set_permissions(path, Permissions::from_mode(0o755))?;
        }
    }
    start_if_installed(agent)
}

pub fn start_if_installed(agent: &Rc<Agent>) -> Result<()> {
    browser::start_if_installed(agent)?;
    desktop::start_if_installed(agent)
}

/// Runs a shell script with `line` as its input and output, until it ends or is given up on.
pub fn run(
    agent: &Rc<Agent>,
    name: &'static str,
    user: &str,
    script: &str,
    line: BorrowedFd,
    given_up: impl Future<Output = ()> + 'static,
) -> Result<()> {
    let (agent, account) = (agent.clone(), agent.processes.accounts.find(Some(user)).map_err(|cause| anyhow!(cause))?);
    let (log, complaints) = crate::exec::pipe(&account)?;
    let started =
        agent.processes.spawn(Kind::Job, &Exec::new(["/bin/sh", script]), &account, [line, line, complaints.as_fd()]);
    let mut process = started.map_err(|ending| anyhow!("the {name} {}", jobs::describe(&ending)))?;
    spawn_local(jobs::log_lines(agent.clone(), format!("{name} | "), Descriptor::new(log, Interest::READABLE)?));
    spawn_local(async move {
        let cause = tokio::select! {
            ending = process.wait(None) => jobs::describe(&ending),
            () = given_up => "no longer answered".to_owned(),
        };
        process.end_tree().await;
        agent.keeper.log(format!("the {name} {cause}\n").as_bytes()).await;
        rustix::fs::sync();
        // The host takes it for a crash, and applies the rig's restart policy.
        let _ = rustix::system::reboot(RebootCommand::Restart);
    });
    Ok(())
}
