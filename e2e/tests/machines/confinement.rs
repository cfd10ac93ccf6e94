//! What QEMU itself can do, asked through its own monitor, as a guest that had broken into it would.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use rigs_e2e::{Run, eventually, is_alive};
use serde_json::{Value, json};

use crate::*;

struct Monitor(BufReader<UnixStream>);

impl Monitor {
    fn connect(machine: &Path) -> Self {
        let folder = File::open(machine).unwrap();
        let stream = UnixStream::connect(format!("/proc/self/fd/{}/monitor.sock", folder.as_raw_fd())).unwrap();
        let mut monitor = Self(BufReader::new(stream));
        monitor.0.read_line(&mut String::new()).unwrap();
        assert!(monitor.can("qmp_capabilities", json!({})));
        monitor
    }

    fn can(&mut self, command: &str, arguments: Value) -> bool {
        write!(self.0.get_mut(), "{}", json!({"execute": command, "arguments": arguments})).unwrap();
        let mut messages = (&mut self.0).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages.find(|message| message.get("event").is_none()).unwrap().get("return").is_some()
    }

    fn can_open(&mut self, path: impl AsRef<Path>, for_writing: bool) -> bool {
        let node = format!("test{}", fastrand::u32(..));
        let file = json!({"driver": "file", "node-name": node, "filename": path.as_ref(), "read-only": !for_writing, "locking": "off"});
        self.can("blockdev-add", file)
    }

    fn can_connect(&mut self, address: Value) -> bool {
        self.can(
            "chardev-add",
            json!({"id": "test", "backend": {"type": "socket", "data": {"addr": address, "server": false}}}),
        )
    }
}

/// The daemon runs as an ordinary user, so QEMU has the same uid as every file here and only confinement stops it.
fn assert_confined(confinement: &str) {
    let home = Home::with_guests().with_env("RIG_CONFINEMENT", confinement);
    home.rigctl("image build terminal").ok();
    let _daemon = home.serve_in_namespace("true");
    home.open("dev", "");
    assert_eq!(home.status("dev")["confinement"], format!("{confinement}+seccomp"));
    let (pid, machine) = (home.hypervisor("dev"), home.machine_folder("dev"));
    home.rigctl("stop --keep").ok();
    let mut qemu = Monitor::connect(&machine);

    let secret = home.write("secret", [1; 512]);
    fs::set_permissions(&secret, fs::Permissions::from_mode(0o666)).unwrap();
    let library = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let library = library.split_whitespace().find(|word| word.contains("/libc.so")).unwrap();
    assert!(qemu.can_open(library, false), "the test must be able to succeed");
    assert!(!qemu.can_open(library, true));
    for path in [&secret, &home.data.join("admin.token"), Path::new("/etc/passwd"), &machine.join("rig.json")] {
        assert!(!qemu.can_open(path, false), "{path:?} was read");
        assert!(!qemu.can_open(format!("/proc/{}/root{}", std::process::id(), path.display()), false));
    }

    // Of the files that it holds, only its own top layer may be written, directly or by opening it again.
    let mut shared = Vec::new();
    for descriptor in fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten() {
        let (number, target) = (descriptor.file_name().into_string().unwrap(), descriptor.path().read_link().unwrap());
        if let Some(name) = ["memory", "base.squashfs", "disk.0"].into_iter().find(|name| target.ends_with(name)) {
            let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/{number}")).unwrap();
            let flags = info.lines().find_map(|line| line.strip_prefix("flags:")).unwrap().trim();
            assert_eq!(u32::from_str_radix(flags, 8).unwrap() & 3, 0, "{name} is open for writing");
            assert!(!qemu.can_open(format!("/proc/self/fd/{number}"), true), "{name} was opened again for writing");
            assert!(!qemu.can_open(machine.join(name), true));
            shared.push(name);
        }
    }
    assert!(["memory", "base.squashfs", "disk.0"].iter().all(|name| shared.contains(name)), "{shared:?}");

    let (tcp, unix) = (TcpListener::bind("127.0.0.1:0").unwrap(), home.folder().join("test.sock"));
    let _listener = UnixListener::bind(&unix).unwrap();
    let port = tcp.local_addr().unwrap().port().to_string();
    assert!(!qemu.can_connect(json!({"type": "inet", "data": {"host": "127.0.0.1", "port": port}})));
    assert!(!qemu.can_connect(json!({"type": "unix", "data": {"path": unix}})));
    drop(qemu);
    assert_eq!(home.sh("dev", "echo alive").ok(), "alive\n");
}

#[test]
fn under_landlock_qemu_reads_no_file_of_the_users_writes_no_template_and_opens_no_socket() {
    assert_confined("landlock");
}

#[test]
fn in_namespaces_qemu_reads_no_file_of_the_users_writes_no_template_and_opens_no_socket() {
    assert_confined("namespaces");
}

#[test]
fn qemu_is_never_root_goes_first_when_memory_runs_out_and_dies_with_its_keeper() {
    let home = with_dev();
    let pid = home.hypervisor("dev");
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let field =
        |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().split_whitespace().collect::<Vec<_>>();
    assert!(!field("Uid:").contains(&"0") && !field("Gid:").contains(&"0"));
    assert_eq!((field("NoNewPrivs:"), field("CapEff:")), (vec!["1"], vec!["0000000000000000"]));
    assert_eq!(fs::read_to_string(format!("/proc/{pid}/oom_score_adj")).unwrap(), "800\n");

    rigs_e2e::kill(field("PPid:")[0].parse().unwrap(), rigs_e2e::Signal::KILL);
    eventually("QEMU is gone", || (!is_alive(pid)).then_some(()));
}

#[test]
fn a_guest_that_floods_its_console_fills_no_disk_and_moves_no_cursor() {
    let home = with_dev();
    let flood = r"yes 0123456789abcdef | head -c 3000000; printf '\033[2Jthe end\n'";
    home.command(&["patch", "rig", "dev", "-p"])
        .arg(json!({"spec": {"services": [{"name": "flood", "command": format!("{flood}; sleep 600")}]}}).to_string())
        .run()
        .ok();
    let log =
        eventually("the flood has ended", || Some(home.rigctl("logs dev").ok()).filter(|log| log.contains("the end")));
    assert!(log.len() < 1_100_000 && !log.contains('\x1b'));
}
