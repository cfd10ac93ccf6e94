//! Set-up commands and services. They belong to the machine, not to a session, and their output goes to the rig's log.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rigs_protocol::exec::{Ending, Exec};
use rigs_protocol::{Job, Reply, Service};
use tokio::io::Interest;
use tokio::sync::{oneshot, watch};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep, timeout};

use crate::Agent;
use crate::descriptor::Descriptor;
use crate::process::{Kind, Process};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// Also how long a service must run for its backoff to start over.
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A longer line is logged in pieces.
const LONGEST_LINE: usize = 4096;

#[derive(Default)]
pub struct Jobs {
    setups: RefCell<BTreeMap<String, watch::Receiver<Option<Reply<()>>>>>,
    services: RefCell<BTreeMap<String, Supervisor>>,
}

struct Supervisor {
    job: Job,
    /// Dropping it stops the service.
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Jobs {
    pub async fn set_up(&self, agent: &Rc<Agent>, key: String, jobs: Vec<Job>) -> Result<()> {
        let start = || {
            let (finish, outcome) = watch::channel(None);
            let agent = agent.clone();
            spawn_local(async move { finish.send_replace(Some(run_in_order(&agent, &jobs).await)) });
            outcome
        };
        let mut outcome = self.setups.borrow_mut().entry(key).or_insert_with(start).clone();
        let outcome = outcome.wait_for(Option::is_some).await?.clone();
        outcome.transpose().map(drop).map_err(|message| anyhow!(message))
    }

    pub fn keep_running(&self, agent: &Rc<Agent>, wanted: Vec<Service>) {
        let mut running = self.services.take();
        for service in wanted {
            let supervisor = match running.remove(&service.name) {
                Some(unchanged) if unchanged.job == service.job => unchanged,
                changed => {
                    let (stop, stopped) = oneshot::channel();
                    let predecessor = changed.map(|Supervisor { stop, task, .. }| (drop(stop), task).1);
                    let task = spawn_local(supervise(agent.clone(), service.clone(), predecessor, stopped));
                    Supervisor { job: service.job, stop, task }
                }
            };
            self.services.borrow_mut().insert(service.name, supervisor);
        }
    }
}

async fn run_in_order(agent: &Rc<Agent>, jobs: &[Job]) -> Reply<()> {
    for job in jobs {
        agent.keeper.log(format!("setup | $ {}\n", job.command).as_bytes()).await;
        let ending = match start(agent, "setup", job) {
            Ok((mut process, logger)) => {
                let ending = process.wait(None).await;
                // The last lines explain a failure, but a child in the background may hold the pipe open for ever.
                let _ = timeout(Duration::from_millis(200), logger).await;
                ending
            }
            Err(ending) => ending,
        };
        if ending != Ending::Exited(0) {
            return Err(format!("the set-up command `{}` {}", job.command, describe(&ending)));
        }
    }
    Ok(())
}

async fn supervise(
    agent: Rc<Agent>,
    Service { name, job }: Service,
    predecessor: Option<JoinHandle<()>>,
    mut stopped: oneshot::Receiver<()>,
) {
    // The old version may hold a port that the new one needs.
    if let Some(predecessor) = predecessor {
        let _ = predecessor.await;
    }
    let mut backoff = FIRST_BACKOFF;
    loop {
        let started = Instant::now();
        let ending = match start(&agent, &name, &job) {
            Ok((mut process, _)) => {
                let ending = tokio::select! { ending = process.wait(None) => Some(ending), _ = &mut stopped => None };
                process.end_tree().await;
                let Some(ending) = ending else { return };
                ending
            }
            Err(ending) => ending,
        };
        if started.elapsed() > LONGEST_BACKOFF {
            backoff = FIRST_BACKOFF;
        }
        agent
            .keeper
            .log(format!("{name} | {}; starting it again in {backoff:?}\n", describe(&ending)).as_bytes())
            .await;
        tokio::select! { () = sleep(backoff) => {}, _ = &mut stopped => return }
        backoff = LONGEST_BACKOFF.min(2 * backoff);
    }
}

fn start(agent: &Rc<Agent>, label: &str, job: &Job) -> Result<(Process, JoinHandle<()>), Ending> {
    let processes = &agent.processes;
    let account = processes.accounts.find(None).map_err(Ending::Failed)?;
    let failed = |error| Ending::Failed(format!("cannot make a pipe: {error}"));
    let (ours, theirs) = crate::exec::pipe(&account).map_err(failed)?;
    let output = Descriptor::new(ours, Interest::READABLE).map_err(failed)?;
    let exec = Exec { env: job.env.clone(), ..Exec::new(["/bin/sh", "-c", &job.command]) };
    let process =
        processes.spawn(Kind::Job, &exec, &account, [processes.null.as_fd(), theirs.as_fd(), theirs.as_fd()])?;
    Ok((process, spawn_local(log_lines(agent.clone(), format!("{label} | "), output))))
}

/// Whole lines only, so that two services never share one.
pub async fn log_lines(agent: Rc<Agent>, prefix: String, output: Descriptor) {
    let (mut chunk, mut line) = (Vec::with_capacity(LONGEST_LINE), Vec::new());
    let mut open = true;
    while open {
        open = output.read(&mut chunk).await;
        let mut text = Vec::new();
        let mut finish = |line: &mut Vec<u8>| text.extend([prefix.as_bytes(), &std::mem::take(line), b"\n"].concat());
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            line.extend(piece.trim_suffix(b"\n"));
            if piece.ends_with(b"\n") || line.len() >= LONGEST_LINE {
                finish(&mut line);
            }
        }
        if !open && !line.is_empty() {
            finish(&mut line);
        }
        agent.keeper.log(&text).await;
    }
}

pub fn describe(ending: &Ending) -> String {
    match ending.complaint() {
        Some(complaint) => format!("failed: {complaint}"),
        None => format!("ended with status {}", ending.exit_code()),
    }
}
