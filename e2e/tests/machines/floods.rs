//! A guest that floods what it shares with others harms only itself.

use rigs_e2e::bench::proportional_memory;
use rigs_e2e::{Run, eventually};

use crate::*;

/// The agent holds its ports, so root borrows its descriptors.
const CHANNEL: &str = r#"
import ctypes, os
for fd in os.listdir("/proc/1/fd"):
    try: is_port = os.readlink(f"/proc/1/fd/{fd}").endswith("p1")
    except FileNotFoundError: continue
    if is_port:
        port = ctypes.CDLL(None).syscall(438, os.pidfd_open(1), int(fd), 0)
noise = os.urandom(32768)
while True:
    try: os.write(port, noise)
    except OSError: pass
"#;

const GATE: &str = r#"
import itertools, socket
udp = socket.socket(type=socket.SOCK_DGRAM)
for number in itertools.count():
    udp.sendto(bytes(60000), ("192.0.2.1", 9))
    try: socket.create_connection((f"name-{number}.invalid", 443), 1).close()
    except OSError: pass
"#;

#[test]
fn floods_of_the_console_the_gate_the_disk_and_the_agents_channel_harm_no_other_rig() {
    let home = with_dev();
    home.open("noisy", "--disk 1Gi");
    let (daemon, hypervisor) = (home.daemon_pid(), home.hypervisor("dev"));
    let before = proportional_memory([daemon]);
    let flood = |argv: &[&str]| home.command(&["exec", "noisy", "-d", "--user", "root", "--"]).args(argv).run().ok();
    let others_work = || {
        for round in 0..10 {
            assert_eq!(home.sh("dev", &format!("echo {round} >file; sync; cat file")).ok(), format!("{round}\n"));
        }
    };
    flood(&["sh", "-c", "yes >/dev/console"]);
    flood(&["python3", "-c", GATE]);
    flood(&["sh", "-c", "while :; do dd if=/dev/zero of=/fill bs=1M count=64 conv=fsync 2>/dev/null; done"]);
    eventually("the gate refuses", || {
        (home.status("noisy")["egress"]["refused"].as_array()?.len() == 32).then_some(())
    });
    others_work();
    flood(&["python3", "-c", CHANNEL]);
    eventually("its own session is broken", || {
        home.program("timeout")
            .arg("3")
            .arg(rigs_e2e::rigctl())
            .args(["exec", "noisy", "--", "true"])
            .run()
            .code
            .filter(|it| *it != 0)
    });
    others_work();
    home.open("later", "");
    assert_eq!((home.daemon_pid(), home.hypervisor("dev")), (daemon, hypervisor));
    assert!(proportional_memory([daemon]) < before + (64 << 20));
    home.rigctl("close noisy").ok();
}
