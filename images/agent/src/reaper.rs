//! Process 1's duty: collecting every child that ends, and telling whoever waits for it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::rc::Rc;

use rigs_protocol::exec::Ending;
use rustix::process::{Pid, WaitOptions};
use tokio::io::Interest;
use tokio::sync::oneshot;

use crate::descriptor::Descriptor;

#[derive(Clone, Default)]
pub struct Reaper(Rc<RefCell<BTreeMap<i32, oneshot::Sender<Ending>>>>);

fn child_signal() -> libc::sigset_t {
    // SAFETY: the set is initialised by `sigemptyset` before use.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, libc::SIGCHLD);
        set
    }
}

/// Call it before any thread starts, so that the signal only ever arrives through the reaper's descriptor.
pub fn block_child_signal() {
    // SAFETY: both pointers are valid for the call.
    unsafe { libc::sigprocmask(libc::SIG_BLOCK, &child_signal(), std::ptr::null_mut()) };
}

impl Reaper {
    pub fn start() -> io::Result<Self> {
        // SAFETY: the set is valid, and the new descriptor has no other owner.
        let signals = match unsafe { libc::signalfd(-1, &child_signal(), libc::SFD_CLOEXEC) } {
            -1 => return Err(io::Error::last_os_error()),
            // SAFETY: as above.
            fd => Descriptor::new(unsafe { OwnedFd::from_raw_fd(fd) }, Interest::READABLE)?,
        };
        let reaper = Self::default();
        let collector = reaper.clone();
        tokio::task::spawn_local(async move {
            let mut signal = Vec::with_capacity(size_of::<libc::signalfd_siginfo>());
            while signals.read(&mut signal).await {
                collector.collect();
            }
        });
        Ok(reaper)
    }

    /// Call it before the next await after spawning, or the child may already have been collected.
    pub fn watch(&self, pid: Pid) -> oneshot::Receiver<Ending> {
        let (sender, receiver) = oneshot::channel();
        self.0.borrow_mut().insert(pid.as_raw_pid(), sender);
        receiver
    }

    fn collect(&self) {
        while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            if let Some(waiter) = self.0.borrow_mut().remove(&pid.as_raw_pid()) {
                let _ = waiter.send(match status.terminating_signal() {
                    Some(signal) => Ending::Signalled(signal as u8),
                    None => Ending::Exited(status.exit_status().unwrap_or_default() as u8),
                });
            }
        }
    }
}
