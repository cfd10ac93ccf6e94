//! The system calls that neither Landlock nor QEMU's own sandbox takes away.

use std::collections::BTreeMap;

use anyhow::Result;
use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// Newer than the `libc` crate, and the same on every architecture: fchmodat2, setxattrat, removexattrat, file_setattr.
const RECENT_METADATA: &[c_long] = &[452, 463, 466, 469];
const SOCKETS: &[c_long] = &[SYS_socket, SYS_connect, SYS_bind, SYS_io_uring_setup];
const OTHER_PROCESSES: &[c_long] = &[
    SYS_ptrace,
    SYS_process_vm_readv,
    SYS_process_vm_writev,
    SYS_kill,
    SYS_tkill,
    SYS_rt_sigqueueinfo,
    SYS_rt_tgsigqueueinfo,
    SYS_pidfd_open,
    SYS_pidfd_getfd,
    SYS_pidfd_send_signal,
    SYS_keyctl,
    SYS_add_key,
    SYS_request_key,
    SYS_shmat,
    SYS_shmctl,
    SYS_msgrcv,
    SYS_msgsnd,
    SYS_msgctl,
    SYS_semctl,
    SYS_inotify_add_watch,
];
const METADATA: &[c_long] = &[
    SYS_truncate,
    SYS_fchmod,
    SYS_fchmodat,
    SYS_fchown,
    SYS_fchownat,
    SYS_utimensat,
    SYS_setxattr,
    SYS_lsetxattr,
    SYS_fsetxattr,
    SYS_removexattr,
    SYS_lremovexattr,
    SYS_fremovexattr,
];
const PRIVILEGE: &[c_long] = &[SYS_unshare, SYS_setns, SYS_mount, SYS_bpf, SYS_perf_event_open];

type Rules = BTreeMap<c_long, Vec<SeccompRule>>;

pub fn restrict() -> Result<()> {
    let first_argument = |comparison, value: u64| {
        SeccompRule::new(vec![SeccompCondition::new(0, SeccompCmpArgLen::Dword, comparison, value)?])
    };
    let refused = [SOCKETS, OTHER_PROCESSES, METADATA, RECENT_METADATA, PRIVILEGE].concat();
    let mut rules: Rules = refused.into_iter().map(|call| (call, Vec::new())).collect();
    // QEMU signals its own threads, and must not undo its death with the keeper.
    rules.insert(SYS_tgkill, vec![first_argument(SeccompCmpOp::Ne, std::process::id().into())?]);
    rules.insert(SYS_prctl, vec![first_argument(SeccompCmpOp::Eq, PR_SET_PDEATHSIG as u64)?]);
    #[cfg(target_arch = "x86_64")]
    refuse_older_spellings(&mut rules);
    apply(rules, EPERM)
}

#[cfg(target_arch = "x86_64")]
fn refuse_older_spellings(rules: &mut Rules) {
    /// The x32 interface has the same calls under other numbers.
    const X32: c_long = 0x4000_0000;
    /// And these under numbers of its own.
    const X32_ONLY: std::ops::RangeInclusive<c_long> = 512..=547;
    rules.extend(
        [SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat].map(|call| (call, Vec::new())),
    );
    let x32: Vec<_> = rules.keys().copied().chain(X32_ONLY).map(|call| (call | X32, Vec::new())).collect();
    rules.extend(x32);
}

fn apply(rules: Rules, errno: c_int) -> Result<()> {
    let arch = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(errno as u32), arch)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

/// Makes `open(_, O_RDWR)`, with no other flag, return descriptor 0 and open nothing.
///
/// QEMU opens its RAM file in just that way, and nothing else. Before 8.2 it insists on write access even for a private
/// mapping, which needs none. So it gets its RAM as standard input, and a template is only ever open for reading.
pub fn answer_plain_open_with_stdin() -> Result<()> {
    let flags = SeccompCondition::new(2, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, O_RDWR as u64)?;
    apply([(SYS_openat, vec![SeccompRule::new(vec![flags])?])].into(), 0)
}
