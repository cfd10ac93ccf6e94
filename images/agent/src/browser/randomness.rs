//! Keeping the clones of one Chromium from making the same keys.
//!
//! BoringSSL mixes the kernel's randomness into each draw only if it cannot detect a fork. It cannot detect a clone
//! either way, so it is told that the kernel has no `MADV_WIPEONFORK`.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter, sock_fprog};

/// Where `seccomp_data` has the call's number, and the low half of its third argument.
const NUMBER: u32 = 0;
const ADVICE: u32 = 32;

/// Becomes this command.
pub fn without_wipe_on_fork(argv: &[&str]) -> Result<()> {
    let step = |code: u32, k: u32, skipped_unless| sock_filter { code: code as u16, jt: 0, jf: skipped_unless, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, NUMBER, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, libc::SYS_madvise as u32, 3),
        step(BPF_LD | BPF_W | BPF_ABS, ADVICE, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, libc::MADV_WIPEONFORK as u32, 1),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | libc::EINVAL as u32, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: the kernel copies the program, which outlives the call.
    let result = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) };
    ensure!(result == 0, io::Error::last_os_error());
    let (name, arguments) = argv.split_first().context("no program is named")?;
    Err(Command::new(name).args(arguments).exec()).context(name.to_string())
}
