//! `soak [MINUTES]`: mixed work on every VM surface, while daemons and hypervisors are killed at random.
//!
//! The last third has no kills of the daemon, so that one daemon's memory and descriptors can be followed.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rigs_e2e::bench::proportional_memory;
use rigs_e2e::browser::ENGINES;
use rigs_e2e::machines::names_in;
use rigs_e2e::{Home, Run, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

const MINUTES: u64 = 30;
/// In seconds. Closer together, they would be crash loops.
const BETWEEN_KILLS: std::ops::Range<u64> = 10..40;
/// The terminal, the desktop and each engine.
const TEMPLATES: usize = 2 + ENGINES.len();
const MOST_GROWTH: u64 = 16 << 20;
const MOST_NEW_DESCRIPTORS: usize = 8;

struct Soak {
    home: Home,
    end: Instant,
    /// By the rig's name: the rows that actions were answered with.
    rows: Mutex<BTreeMap<String, Vec<u64>>>,
    successes: AtomicUsize,
}

impl Soak {
    /// Any command may be cut short by a kill.
    fn attempt(&self, arguments: &[&str]) -> String {
        self.home.program("timeout").arg("400").arg(rigs_e2e::rigctl()).args(arguments).run().stdout
    }

    fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.attempt(arguments)).unwrap_or_default()
    }

    /// One rig after another, each for a few rounds of actions and a sleep.
    fn work(&self, surface: &str, actions: &[Value], rounds: usize) {
        for number in (0..).take_while(|_| Instant::now() < self.end) {
            let name = format!("{surface}-{number}");
            let engine = ["--engine", ENGINES[number % ENGINES.len()]];
            self.attempt(
                &[&["open", surface, "--name", &name][..], if surface == "browser" { &engine } else { &[] }].concat(),
            );
            for round in (0..rounds).take_while(|_| Instant::now() < self.end) {
                for answer in actions.iter().map(|action| self.json(&["act", &name, &action.to_string()])) {
                    self.successes.fetch_add(usize::from(answer["ok"] == true), Relaxed);
                    self.rows.lock().unwrap().entry(name.clone()).or_default().extend(answer["seq"].as_u64());
                }
                if round == rounds / 2 {
                    self.attempt(&[["park", "hibernate"][number % 2], &name]);
                    self.attempt(&["wake", &name]);
                }
            }
            eventually("it is closed", || {
                self.home
                    .rigctl(&format!("close {name}"))
                    .code
                    .filter(|code| *code == 0)
                    .map(drop)
                    .or_else(|| self.home.rigctl(&format!("get rig {name}")).stderr.contains("not found").then_some(()))
            });
        }
    }

    fn live_pids(&self) -> Vec<u64> {
        self.json(&["get", "rigs", "-o", "json"])["items"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|rig| rig["status"]["pid"].as_u64())
            .collect()
    }

    /// Returns how many daemons and hypervisors it killed.
    fn kill_until(&self, end: Instant, daemons_too: bool) -> [u32; 2] {
        let (mut dice, mut kills) = (fastrand::Rng::with_seed(daemons_too.into()), [0, 0]);
        while Instant::now() < end {
            std::thread::sleep(Duration::from_secs(dice.u64(BETWEEN_KILLS)).min(end - Instant::now()));
            let is_daemon = daemons_too && dice.bool();
            // A status can be out of date, and then its pid may be anybody's.
            let hypervisor = dice
                .choice(self.live_pids())
                .map(|pid| pid as u32)
                .filter(|pid| self.home.machine_processes().contains(pid));
            if let Some(pid) = if is_daemon { Some(self.home.daemon_pid()) } else { hypervisor } {
                kills[usize::from(!is_daemon)] +=
                    u32::from(kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).is_ok());
            }
        }
        kills
    }

    fn phase(&mut self, length: Duration, daemons_too: bool) -> (u64, usize) {
        self.end = Instant::now() + length;
        let terminal = [
            json!({"action": "exec", "command": "head -c 3000000 /dev/urandom | tee file | wc -c; curl -s refused.invalid"}),
            json!({"action": "exec", "command": "timeout 2 python3 -m http.server 4000", "background": true}),
            json!({"action": "write_file", "path": "note", "content": "text"}),
        ];
        let browser = [
            json!({"action": "navigate", "url": "http://127.0.0.2/"}),
            json!({"action": "extract"}),
            json!({"action": "screenshot"}),
        ];
        let computer =
            [json!({"action": "right_click", "coordinate": [600, 400]}), json!({"action": "key", "text": "Escape"})];
        let soak = &*self;
        let [daemons, hypervisors] = std::thread::scope(|scope| {
            scope.spawn(|| soak.work("terminal", &terminal, 10));
            scope.spawn(|| soak.work("browser", &browser, 6));
            scope.spawn(|| soak.work("computer", &computer, 10));
            soak.kill_until(soak.end, daemons_too)
        });
        let (rigs, actions) = self.check_audit_logs();
        self.home.rigctl("delete rigs --all").ok();
        eventually("no machine is left", || self.holds_only_templates().then_some(()));
        let daemon = self.home.daemon_pid();
        let (memory, descriptors) =
            (proportional_memory([daemon]), names_in(format!("/proc/{daemon}/fd").as_ref()).len());
        let successes = self.successes.swap(0, Relaxed);
        println!("{length:?}: {rigs} rigs; {successes} of {actions} actions worked");
        println!("  {daemons} daemons and {hypervisors} hypervisors were killed");
        println!(
            "  then no process or folder of a machine; the daemon has {} MB and {descriptors} descriptors",
            memory / 1_000_000
        );
        assert!(successes > actions / 2, "most actions failed");
        (memory, descriptors)
    }

    /// The daemon keeps a folder for each template that it has used. Nothing has run in such a one, so it has no log.
    fn holds_only_templates(&self) -> bool {
        let folders = self.home.machine_folders();
        let is_template = |name: &String| {
            name.starts_with("scratch-") && !self.home.data.join("machines").join(name).join("console.log").exists()
        };
        self.home.machine_processes().is_empty() && folders.len() <= TEMPLATES && folders.iter().all(is_template)
    }

    /// Returns how many rigs and actions there were.
    fn check_audit_logs(&self) -> (usize, usize) {
        let rows = std::mem::take(&mut *self.rows.lock().unwrap());
        for (rig, answered) in rows.iter().filter(|(_, answered)| !answered.is_empty()) {
            let log = self.home.rigctl(&format!("audit {rig} -o json")).ok();
            let logged: Vec<_> =
                log.lines().map(|row| serde_json::from_str::<Value>(row).unwrap()["seq"].as_u64().unwrap()).collect();
            assert!(logged.iter().copied().eq(1..=logged.len() as u64), "a gap in {rig}: {logged:?}");
            assert!(
                answered.is_sorted_by(|one, next| one < next) && answered.last() <= logged.last(),
                "{rig} lost rows"
            );
        }
        (rows.len(), rows.values().map(Vec::len).sum())
    }
}

fn main() {
    let whole = Duration::from_mins(std::env::args().nth(1).map_or(MINUTES, |it| it.parse().expect("minutes")));
    let mut soak = Soak { home: Home::with_guests(), end: Instant::now(), rows: Mutex::default(), successes: 0.into() };
    soak.home.configure_host(json!({"spares": 0}));
    soak.phase(whole * 2 / 3, true);
    let (warm, later) = (soak.phase(whole / 9, false), soak.phase(whole * 2 / 9, false));
    assert!(later.0 < warm.0 + MOST_GROWTH && later.1 <= warm.1 + MOST_NEW_DESCRIPTORS, "the daemon grew");
    println!("ok");
}
