//! Starting a program without copying the agent's address space.
//!
//! `std::process::Command` forks as soon as it has to change the user, and under emulation that fork costs more than a
//! short command does. Here the child borrows the agent's memory until it calls `execve`, as with `vfork`.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;

use rustix::io::Errno;
use rustix::process::Pid;
use rustix::thread;

use crate::account::Account;

pub struct Program<'a> {
    /// The paths to try, in order.
    pub candidates: &'a [CString],
    pub argv: &'a [CString],
    pub env: &'a [CString],
    pub cwd: &'a CStr,
    pub account: &'a Account,
    pub stdio: [BorrowedFd<'a>; 3],
    pub controls_terminal: bool,
    pub tree_door: BorrowedFd<'a>,
}

#[derive(Clone, Copy)]
pub enum Failure {
    Prepare(Errno),
    EnterFolder(Errno),
    Execute(Errno),
}

struct Shared<'a> {
    program: &'a Program<'a>,
    /// Starts with a spare slot, for the shell that runs a script with no `#!` line.
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    failure: Option<Failure>,
}

pub fn spawn(program: &Program) -> Result<Pid, Failure> {
    #[repr(align(16))]
    struct Stack(MaybeUninit<[u8; 16 * 1024]>);

    let pointers = |strings: &[CString]| strings.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect();
    let mut shared = Shared { program, argv: pointers(program.argv), env: pointers(program.env), failure: None };
    shared.argv.insert(0, c"/bin/sh".as_ptr());
    let mut stack = Stack(MaybeUninit::uninit());
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: CLONE_VFORK suspends this thread until the child is done with `stack` and `shared`, and the child only
    // makes system calls: it takes no lock and allocates nothing.
    let pid = unsafe { libc::clone(child, stack.0.as_mut_ptr().add(1).cast(), flags, (&raw mut shared).cast()) };
    match shared.failure {
        Some(failure) => Err(failure),
        None => Pid::from_raw(pid.max(0)).ok_or_else(|| Failure::Prepare(last_errno())),
    }
}

extern "C" fn child(shared: *mut c_void) -> c_int {
    // SAFETY: `spawn` passed its `Shared`, and is suspended.
    let shared = unsafe { &mut *shared.cast::<Shared>() };
    shared.failure = Some(if let Err(errno) = prepare(shared.program) {
        Failure::Prepare(errno)
    } else if let Err(errno) = rustix::process::chdir(shared.program.cwd) {
        Failure::EnterFolder(errno)
    } else {
        Failure::Execute(execute(shared))
    });
    127
}

fn prepare(program: &Program) -> rustix::io::Result<()> {
    let Program { account, stdio: [stdin, stdout, stderr], .. } = program;
    rustix::io::write(program.tree_door, b"0")?;
    rustix::process::setsid()?;
    rustix::stdio::dup2_stdin(stdin)?;
    rustix::stdio::dup2_stdout(stdout)?;
    rustix::stdio::dup2_stderr(stderr)?;
    if program.controls_terminal {
        rustix::process::ioctl_tiocsctty(stdin)?;
    }
    // SAFETY: plain system calls, which undo the agent's own ignoring of SIGPIPE and blocking of SIGCHLD.
    unsafe {
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
    }
    thread::set_thread_groups(&account.groups)?;
    thread::set_thread_gid(account.gid)?;
    thread::set_thread_uid(account.uid)
}

/// Searches as `execvp` does, and returns only if nothing could be run.
fn execute(shared: &mut Shared) -> Errno {
    let mut verdict = Errno::NOENT;
    for path in shared.program.candidates {
        // SAFETY: both arrays end with a null pointer, and their strings outlive the call.
        unsafe { libc::execve(path.as_ptr(), shared.argv[1..].as_ptr(), shared.env.as_ptr()) };
        match last_errno() {
            Errno::NOENT | Errno::NOTDIR => {}
            Errno::ACCESS => verdict = Errno::ACCESS,
            Errno::NOEXEC => {
                shared.argv[1] = path.as_ptr();
                // SAFETY: as above.
                unsafe { libc::execve(shared.argv[0], shared.argv.as_ptr(), shared.env.as_ptr()) };
                return Errno::NOEXEC;
            }
            other => return other,
        }
    }
    verdict
}

fn last_errno() -> Errno {
    Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::INVAL)
}
