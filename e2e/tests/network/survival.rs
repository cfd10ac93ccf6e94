//! The network after a rig or the daemon has slept, died or been copied.

use std::io::Read;

use rigs_e2e::network::{Log, in_own_network, listen};
use rigs_e2e::{Home, Signal, eventually, kill};

use crate::servers::web;
use crate::{await_success, in_background, record, with_dev};

#[test]
fn an_address_once_looked_up_works_after_adoption_wake_restart_and_fork() {
    in_own_network(|| {
        let (home, _server) = (with_dev(), web("127.0.0.1:80"));
        let rules = "rigSelector: {matchLabels: {}}, allow: [{host: '*.api.test', address: 127.0.0.1}]";
        home.apply(&record("EgressAllowlist", "all", rules)).ok();
        let address = home.sh("dev", "getent ahostsv4 a.api.test | head -1 | cut -d' ' -f1").ok();
        let fetch = format!("curl -sS --max-time 20 --resolve a.api.test:80:{} http://a.api.test/", address.trim());

        kill(home.daemon_pid(), Signal::KILL);
        await_success(&home, "dev", "true");
        home.sh("dev", &fetch).ok();
        for sleep in ["park dev", "hibernate dev"] {
            home.rigctl(sleep).ok();
            home.rigctl("wake dev").ok();
            home.sh("dev", &fetch).ok();
        }
        home.rigctl("fork dev --name copy").ok();
        home.sh("copy", &fetch).ok();
        restart(&home);
        home.sh("dev", &fetch).ok();
    });
}

pub fn restart(home: &Home) {
    kill(home.hypervisor("dev"), Signal::KILL);
    eventually("it has restarted", || {
        Some(home.status("dev")).filter(|it| it["restarts"] == 1 && it["phase"] == "ready")
    });
}

#[test]
fn the_network_works_after_the_daemon_dies_in_the_middle_of_uploads() {
    in_own_network(|| {
        let (home, _server, flowing) = (with_dev(), web("127.0.0.1:80"), Log::default());
        let seen = flowing.clone();
        listen("127.0.0.1:9", move |mut stream| {
            stream.read_exact(&mut vec![0; 8 << 20])?;
            seen.add("flowing");
            std::io::copy(&mut stream, &mut std::io::sink()).map(drop)
        });
        home.rigctl("allow dev a.test:80 a.test:9 --address 127.0.0.1").ok();
        for round in 1..=3 {
            (0..4).for_each(|_| in_background(&home, "dev", "socat -b 262144 -u /dev/zero TCP:a.test:9"));
            eventually("the uploads flow", || (flowing.lines().len() == 4 * round).then_some(()));
            // Stopped first, so that QEMU is left with a frame half written.
            let (daemon, hypervisor) = (home.daemon_pid(), home.hypervisor("dev"));
            kill(daemon, Signal::STOP);
            let mut before = None;
            eventually("the guest is held up", || {
                let now = (std::time::Instant::now(), rigs_e2e::machines::cpu_time(hypervisor));
                let (since, used) = *before.get_or_insert(now);
                (since.elapsed().as_millis() > 100 && before.take().is_some() && (now.1 - used).as_millis() < 20)
                    .then_some(())
            });
            kill(daemon, Signal::KILL);
            await_success(&home, "dev", "true");
            home.sh("dev", "curl -sS --max-time 20 a.test").ok();
        }
    });
}

#[test]
fn a_connection_that_only_waits_is_ended_when_the_daemon_is_replaced() {
    in_own_network(|| {
        let home = with_dev();
        crate::servers::echo("127.0.0.1:25");
        home.rigctl("allow dev mail.test:25 --address 127.0.0.1").ok();
        in_background(&home, "dev", "socat -u TCP:mail.test:25 - >heard; touch ended");
        await_success(&home, "dev", "grep ready heard");
        home.rigctl("stop --keep").ok();
        await_success(&home, "dev", "test -e ended");
    });
}
