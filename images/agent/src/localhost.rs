//! Making `localhost` mean the conversation's terminal: the kernel readdresses each connection to it, to the gate.
//!
//! So every port works from the moment that the terminal listens on it, and no process relays anything.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use rigs_protocol::browser::{AUTOMATION_PORTS, LOCALHOST};

/// An instruction of eBPF: the operation, the source and destination registers, an offset and a constant.
#[repr(C)]
struct Instruction(u8, u8, i16, u32);

const LOAD: u8 = 0x61;
const STORE: u8 = 0x63;
const SET: u8 = 0xb4;
const SKIP_IF_EQUAL: u8 = 0x16;
const SKIP_UNLESS_EQUAL: u8 = 0x56;
const RETURN: u8 = 0x95;
/// Where `bpf_sock_addr` has the address and the port that are asked for.
const ADDRESS: i16 = 4;
const PORT: i16 = 24;

pub fn divert() -> io::Result<()> {
    const PROG_LOAD: u32 = 5;
    const PROG_ATTACH: u32 = 8;
    const TYPE_CGROUP_SOCK_ADDR: u32 = 18;
    const CGROUP_INET4_CONNECT: u32 = 10;

    let [first, second] = AUTOMATION_PORTS.map(|port| port.to_be().into());
    let program = [
        Instruction(LOAD, 0x12, ADDRESS, 0),
        Instruction(SKIP_UNLESS_EQUAL, 0x02, 5, u32::from_ne_bytes([127, 0, 0, 1])),
        Instruction(LOAD, 0x12, PORT, 0),
        Instruction(SKIP_IF_EQUAL, 0x02, 3, first),
        Instruction(SKIP_IF_EQUAL, 0x02, 2, second),
        Instruction(SET, 0x02, 0, u32::from_ne_bytes(LOCALHOST.octets())),
        Instruction(STORE, 0x21, ADDRESS, 0),
        Instruction(SET, 0x00, 0, 1),
        Instruction(RETURN, 0, 0, 0),
    ];
    let halves = |address: usize| [address as u32, (address >> 32) as u32];
    let mut load = [0; 18];
    (load[0], load[1], load[17]) = (TYPE_CGROUP_SOCK_ADDR, program.len() as u32, CGROUP_INET4_CONNECT);
    [load[2], load[3]] = halves(program.as_ptr().expose_provenance());
    [load[4], load[5]] = halves(c"Apache-2.0".as_ptr().expose_provenance());
    // SAFETY: `load` is a `bpf_attr` whose two pointers outlive the call, and the result is a new descriptor.
    let loaded = unsafe { OwnedFd::from_raw_fd(bpf(PROG_LOAD, &load)?) };
    let everything = File::open("/sys/fs/cgroup")?;
    // SAFETY: this `bpf_attr` holds no pointer.
    unsafe { bpf(PROG_ATTACH, &[everything.as_raw_fd() as u32, loaded.as_raw_fd() as u32, CGROUP_INET4_CONNECT]) }
        .map(drop)
}

/// # Safety
/// `attributes` must be the start of the `bpf_attr` that `command` reads.
unsafe fn bpf(command: u32, attributes: &[u32]) -> io::Result<i32> {
    // SAFETY: as the caller promises.
    match unsafe { libc::syscall(libc::SYS_bpf, command, attributes.as_ptr(), size_of_val(attributes)) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result as i32),
    }
}
