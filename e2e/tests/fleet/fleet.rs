//! The cluster and its hosts, each behind a line that can be cut, and a watch over every host's machines.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::ops::Deref;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use rigs_e2e::api::{collection, record};
use rigs_e2e::kubernetes::Cluster;
use rigs_e2e::machines::names_in;
use rigs_e2e::network::listen;
use rigs_e2e::{Home, Run, eventually, repository};
use serde_json::{Value, json};

pub const HOSTS: &str = "/apis/rigs.dev/v1alpha1/righosts";

/// While it is cut, bytes wait and nothing says so, as when a network drops every packet.
#[derive(Clone, Default)]
pub struct Line(Arc<(Mutex<bool>, Condvar)>);

impl Line {
    pub fn set_cut(&self, is_cut: bool) {
        *self.0.0.lock().unwrap() = is_cut;
        self.0.1.notify_all();
    }

    fn carry(&self, mut from: &TcpStream, mut to: &TcpStream) {
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |is_cut| *is_cut));
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    }

    /// Returns the URL that leads to the server through this line.
    fn lay(&self, server: &str) -> String {
        let (line, server) = (self.clone(), server.trim_start_matches("https://").to_owned());
        let port = listen("127.0.0.1:0", move |near| {
            let far = TcpStream::connect(&server)?;
            [&near, &far].iter().try_for_each(|stream| stream.set_nodelay(true))?;
            std::thread::scope(|scope| (scope.spawn(|| line.carry(&near, &far)), line.carry(&far, &near)).1);
            io::Result::Ok(())
        });
        format!("https://127.0.0.1:{port}")
    }
}

pub struct Host {
    pub name: &'static str,
    pub line: Line,
    home: Home,
}

impl Deref for Host {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.line.set_cut(false);
        // A daemon that a scenario has killed must come back to close its rigs.
        self.rigctl("status");
    }
}

/// By each machine's id, the hosts on which it was ever seen.
type Sightings = Mutex<BTreeMap<String, BTreeSet<&'static str>>>;

pub struct Fleet {
    pub hosts: [Host; 3],
    pub cluster: Cluster,
    sightings: Arc<Sightings>,
}

impl Fleet {
    pub fn start() -> Self {
        let cluster = Cluster::start_with(&["--authorization-mode=RBAC", "--allow-privileged"]);
        cluster.kubectl("apply -k").arg(repository().join("manifests/cluster")).run().ok();
        let token = cluster.kubectl("create token rigs-host -n rigs-system").run().ok();
        let hosts = ["a", "b", "c"].map(|name| {
            let host = Host { name, line: Line::default(), home: Home::with_guests() };
            cluster.api.post(HOSTS, &record("RigHost", name, json!({"spares": 0}))).expect(201);
            let kubeconfig = cluster.write_kubeconfig(name, &host.line.lay(&cluster.api.url), token.trim());
            // It goes on in the background, as one that a command starts does.
            let serve = r#""$RIGCTL" serve --detached --kubeconfig "$0" --host-name $1 --lease-duration 5s 2>>"$2" &"#;
            std::fs::create_dir(&host.data).unwrap();
            let (mut shell, log) = (host.program("sh"), host.data.join("daemon.log"));
            assert_eq!(shell.args(["-c", serve]).arg(kubeconfig).arg(name).arg(log).run().ok(), "ready\n");
            host
        });
        let fleet = Self { hosts, cluster, sightings: Arc::default() };
        fleet.watch_machines();
        fleet.await_all_ready();
        fleet
    }

    fn watch_machines(&self) {
        let folders = self.hosts.each_ref().map(|host| (host.name, host.data.join("machines")));
        let sightings = Arc::downgrade(&self.sightings);
        std::thread::spawn(move || {
            while let Some(sightings) = sightings.upgrade() {
                for (host, folder) in &folders {
                    for id in names_in(folder).into_iter().filter(|name| !name.starts_with("scratch-")) {
                        sightings.lock().unwrap().entry(id).or_default().insert(host);
                    }
                }
                std::thread::park_timeout(Duration::from_millis(20));
            }
        });
    }

    pub fn assert_no_rig_ran_twice(&self) {
        let sightings = self.sightings.lock().unwrap().clone();
        assert!(!sightings.is_empty() && sightings.values().all(|hosts| hosts.len() == 1), "{sightings:?}");
    }

    pub fn await_all_ready(&self) {
        let is_up = |host: &Host| {
            let status = self.cluster.api.get(&format!("{HOSTS}/{}", host.name)).body["status"].take();
            status["capacityBytes"].is_u64() && status["conditions"][0]["reason"] != "HostUnreachable"
        };
        eventually("every host is up", || self.hosts.iter().all(is_up).then_some(()));
    }

    pub fn host(&self, name: &Value) -> &Host {
        self.hosts.iter().find(|host| name == host.name).unwrap_or_else(|| panic!("there is no host {name}"))
    }

    pub fn other_than(&self, host: &Host) -> &Host {
        self.hosts.iter().find(|other| other.name != host.name).unwrap()
    }

    /// Straight from the cluster. Null if there is no such rig.
    pub fn rig(&self, name: &str) -> Value {
        let answer = self.cluster.api.get(&format!("{}/{name}", collection("default", "rigs")));
        if answer.code == 404 { Value::Null } else { answer.expect(200) }
    }

    /// Polls, and returns the status.
    #[track_caller]
    pub fn await_rig(&self, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{name} {what}"), || Some(self.rig(name)["status"].take()).filter(&holds))
    }

    #[track_caller]
    pub fn await_ready(&self, name: &str, ready: &str) -> Value {
        self.await_rig(name, &format!("has Ready={ready}"), |status| status["conditions"][0]["status"] == ready)
    }
}

/// A terminal that can run only on this host.
pub fn rig_on(host: &str, name: &str) -> Value {
    record("Rig", name, json!({"surface": "terminal", "hostSelector": {"rigs.dev/host": host}}))
}

#[track_caller]
pub fn apply_and_wait(through: &Home, records: &[Value]) {
    through.command(&["apply", "--wait", "-f", "-"]).run_with_input(json!(records).to_string()).ok();
}
