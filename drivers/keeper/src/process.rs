//! The keeper's own process.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::log::Log;
use crate::{AGENT_LINE_FD, DEADLINE, ENDING, Launch, Stop, UNRECORDED};

/// The wall clock can jump and the deadline can move, so neither is trusted for longer than this.
const RECHECK: Duration = Duration::from_secs(1);
const TIME_TO_SYNC: Duration = Duration::from_secs(2);
/// A guest that floods its log is slowed to this many bytes a second.
const LOG_RATE: f64 = 4e6;

/// Standard input is a socket from the daemon, and the working directory is the machine's folder.
pub fn run() -> ! {
    // SAFETY: `rigctl` calls this before it opens anything.
    let _ = unsafe { rigs_platform::host::close_inherited_descriptors() };
    // Written now and overwritten in place, so that the ending is recorded on a full disk too.
    let file = File::create(ENDING).and_then(|mut file| file.write_all(UNRECORDED.as_bytes()).map(|()| file));
    let ending = keep().unwrap_or_else(|error| format!("the hypervisor could not be started: {error:#}"));
    let _ = file.and_then(|file| file.write_all_at(ending.as_bytes(), 0).and(file.set_len(ending.len() as u64)));
    // Not a return: the sockets must close only after the ending is written, and by the process's end.
    std::process::exit(0)
}

fn keep() -> Result<String> {
    rustix::process::setsid()?;
    let daemon = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut descriptors = rigs_platform::socket::receive_descriptors(&daemon)?.into_iter();
    let listener = UnixListener::from(descriptors.next().context("no socket was sent")?);
    let stdin = descriptors.next().context("no standard input was sent")?;
    let mut launch = String::new();
    BufReader::new(&daemon).read_line(&mut launch)?;

    let log = Log::open(Path::new("."))?;
    let (console, console_end) = UnixStream::pair()?;
    let (agent, agent_end) = UnixStream::pair()?;
    let passed: Vec<OwnedFd> = descriptors.collect();
    let mut launch: Launch = serde_json::from_str(&launch)?;
    let (afterwards, is_group) = (std::mem::take(&mut launch.at_the_deadline), launch.confinement.is_none());
    let child = start(launch, stdin, console_end.into(), agent_end.into(), &passed)?;
    // The last one is the folder's lock, which is held until this process ends.
    std::mem::forget(passed.into_iter().last());

    let mut watch =
        Watch { child, is_group, log, console, agent: Some(agent), listener, clients: Vec::new(), stop: None };
    watch.welcome(daemon);
    let ending = watch.until_the_end();
    if let Some((program, arguments)) = afterwards.split_first().filter(|_| time_left().is_none()) {
        let _ = Command::new(program).args(arguments).stdin(Stdio::null()).status();
    }
    std::mem::forget(watch);
    ending
}

fn start(launch: Launch, stdin: OwnedFd, console: OwnedFd, agent_line: OwnedFd, passed: &[OwnedFd]) -> Result<Child> {
    let mut command = match launch.confinement {
        Some(confinement) => confinement.command(&launch.program, &launch.readable),
        None => Command::new(&launch.program),
    };
    command.args(&launch.arguments).current_dir("/").stdin(stdin).stdout(console.try_clone()?).stderr(console);
    // What it starts may outlive it, and must not keep the folder's lock.
    let Some(confinement) = launch.confinement else { return Ok(command.process_group(0).spawn()?) };

    // Copies above the target range, so that placing one never overwrites another.
    let above = AGENT_LINE_FD + 1 + passed.len() as i32;
    let copies = [&agent_line].into_iter().chain(passed).map(|fd| fcntl_dupfd_cloexec(fd, above));
    let copies = copies.collect::<Result<Vec<_>, _>>()?;
    // Nor may the channel on which `spawn` hears of a failure land in that range.
    drop(agent_line);
    let mut fillers = Vec::new();
    while fillers.last().is_none_or(|filler: &File| filler.as_raw_fd() < above) {
        fillers.push(File::open("/dev/null")?);
    }

    let keeper = rustix::process::getpid();
    let prepare = move || {
        for (number, copy) in (AGENT_LINE_FD..).zip(&copies) {
            // SAFETY: the number is open, thanks to the fillers, and this forked child does not use it again.
            let mut target = std::mem::ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(number) });
            rustix::io::dup2(copy, &mut target)?;
        }
        if let Err(error) = confinement.enter(&launch.program, launch.accelerated, keeper) {
            eprintln!("cannot confine the hypervisor: {error:#}");
            std::process::exit(1);
        }
        Ok(())
    };
    // SAFETY: the keeper has one thread, so its forked child may do anything.
    Ok(unsafe { command.pre_exec(prepare) }.spawn()?)
}

/// A deadline that cannot be read has passed.
fn time_left() -> Option<Duration> {
    fs::metadata(DEADLINE).and_then(|file| file.modified()).ok()?.duration_since(SystemTime::now()).ok()
}

struct Watch {
    child: Child,
    is_group: bool,
    log: Log<'static>,
    console: UnixStream,
    agent: Option<UnixStream>,
    listener: UnixListener,
    clients: Vec<UnixStream>,
    /// When to kill, and why.
    stop: Option<(Instant, &'static str)>,
}

impl Watch {
    fn until_the_end(&mut self) -> Result<String> {
        loop {
            let patience = self.check_deadline();
            if patience.is_zero() || self.is_group && self.has_exited() {
                break;
            }
            let fixed = [self.console.as_fd(), self.listener.as_fd()];
            let all = fixed.into_iter().chain(self.clients.iter().chain(&self.agent).map(AsFd::as_fd));
            let mut polled: Vec<_> = all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            let _ = poll(&mut polled, Some(&Timespec::try_from(patience)?));
            let ready: Vec<bool> = polled.iter().map(|fd| !fd.revents().is_empty()).collect();
            let (clients, agent) = ready[2..].split_at(self.clients.len());

            if agent == [true] && self.agent.as_ref().is_some_and(|agent| !copy_to_log(agent, &mut self.log)) {
                self.agent = None;
            }
            if ready[0] && !copy_to_log(&self.console, &mut self.log) {
                // It is exiting. If it only closed its output, it is not to be trusted.
                break;
            }
            for index in (0..clients.len()).rev().filter(|index| clients[*index]) {
                self.obey(index);
            }
            if ready[1] {
                self.listener.accept().into_iter().for_each(|(client, _)| self.welcome(client));
            }
        }
        if self.is_group {
            // Its leader has not been waited for, so the number is still this group's.
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        }
        self.child.kill()?;
        let (status, what) = (self.child.wait()?, if self.is_group { "the emulator" } else { "the hypervisor" });
        Ok(match (self.stop, status.signal(), status.code()) {
            (Some((_, reason)), ..) => reason.to_owned(),
            (_, Some(signal), _) => format!("{what} was killed by signal {signal}"),
            (_, _, Some(0)) => "the guest panicked or shut down".to_owned(),
            _ => format!("{what} failed ({status})"),
        })
    }

    /// Its children may keep its output open.
    fn has_exited(&self) -> bool {
        let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(waitid(WaitId::Pid(Pid::from_child(&self.child)), without_reaping), Ok(None))
    }

    /// Returns how long it is safe to wait.
    fn check_deadline(&mut self) -> Duration {
        let left = time_left();
        if left.is_none() {
            self.sync_and_stop("it was stopped at its deadline");
        }
        match self.stop {
            Some((kill_at, _)) => kill_at.saturating_duration_since(Instant::now()),
            None => left.unwrap_or_default().clamp(Duration::from_millis(1), RECHECK),
        }
    }

    fn sync_and_stop(&mut self, reason: &'static str) {
        if self.stop.is_none() {
            self.agent.iter().for_each(|mut agent| drop(agent.write(b"!")));
            self.stop = Some((Instant::now() + TIME_TO_SYNC, reason));
        }
    }

    fn welcome(&mut self, mut client: UnixStream) {
        if client.write_all(&self.child.id().to_be_bytes()).is_ok() {
            self.clients.push(client);
        }
    }

    fn obey(&mut self, client: usize) {
        const REASON: &str = "it was stopped by the daemon";
        let mut order = [0];
        match self.clients[client].read(&mut order) {
            Ok(1) if order[0] == Stop::AfterSync as u8 => self.sync_and_stop(REASON),
            Ok(1) => self.stop = Some((Instant::now(), REASON)),
            _ => drop(self.clients.swap_remove(client)),
        }
    }
}

/// False at the end of the source. A log that cannot be written is dropped, or a full disk would stop the guest.
fn copy_to_log(mut source: impl Read, log: &mut Log) -> bool {
    let mut buffer = [0; 16 * 1024];
    let length = source.read(&mut buffer).unwrap_or(0);
    let _ = log.append(&buffer[..length]);
    if length > 1024 {
        std::thread::sleep(Duration::from_secs_f64(length as f64 / LOG_RATE));
    }
    length > 0
}
