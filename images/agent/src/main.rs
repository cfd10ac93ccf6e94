//! The guest agent. As process 1 it boots the machine and serves the host; run by name, it moves files.

mod account;
mod boot;
mod browser;
mod builtin;
mod changes;
mod descriptor;
mod desktop;
mod dropping;
mod exec;
mod identity;
mod image;
mod jobs;
mod keeper;
mod localhost;
mod network;
mod port;
mod ports;
mod process;
mod reaper;
mod session;
mod spawn;
mod stale;
mod storage;
mod surface;
mod tree;
mod worktree;
mod writeback;

use std::io;
use std::process::ExitCode;
use std::rc::Rc;

use rigs_protocol::PROBE;

/// What outlives a session.
struct Agent {
    processes: process::Processes,
    keeper: keeper::Keeper,
    jobs: jobs::Jobs,
    browser: browser::Browser,
}

fn main() -> ExitCode {
    let outcome = if std::process::id() == 1 { init() } else { builtin::run() };
    if let Err(error) = &outcome {
        eprintln!("{error:#}");
    }
    ExitCode::from(u8::from(outcome.is_err()))
}

fn init() -> anyhow::Result<()> {
    if std::env::args().nth(1).as_deref() == Some(PROBE) {
        println!("{PROBE}");
        rustix::termios::tcdrain(io::stdout())?;
        return Ok(rustix::system::reboot(rustix::system::RebootCommand::Restart)?);
    }
    boot::boot()?;
    reaper::block_child_signal();
    // Output passes through large, short-lived buffers. Giving each back to the kernel would cost a fault for every page.
    // SAFETY: no other thread runs yet.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let (processes, keeper) = (process::Processes::start()?, keeper::Keeper::start()?);
        let agent = Rc::new(Agent { processes, keeper, jobs: Default::default(), browser: Default::default() });
        surface::start_if_installed(&agent)?;
        session::serve(agent).await
    })
}
