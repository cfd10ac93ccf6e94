//! Desktop rigs, on real guests.

mod images;
mod keyboard;
mod lifecycle;
mod pointer;
mod watching;

use rigs_e2e::screen::Screen;
use rigs_e2e::{Home, Run, eventually};
use serde_json::json;

/// A home with one desktop, named `desk`, in the conversation `talk`.
fn with_desk() -> Home {
    let home = Home::with_guests();
    home.configure_host(json!({"spares": 0, "memoryBudget": "20Gi"}));
    home.rigctl("open computer --name desk --conversation talk").ok();
    home
}

/// A window over the whole screen that writes down each event that X gives it.
struct Recorder<'a> {
    desk: Screen<'a>,
    lines_read: usize,
}

impl<'a> Recorder<'a> {
    fn start(home: &'a Home) -> Self {
        home.command(&["exec", "desk", "-i", "--", "tee", "recorder.py"])
            .run_with_input(include_str!("recorder.py"))
            .ok();
        home.command(&["exec", "desk", "-d", "--", "sh", "-c", "python3 -u recorder.py >events"]).run().ok();
        let mut recorder = Self { desk: Screen::new(home, "desk"), lines_read: 0 };
        recorder.expect(&["ready"]);
        recorder
    }

    /// All that has come since the last time, once it ends with this line.
    #[track_caller]
    fn until(&mut self, last: &str) -> Vec<String> {
        let mut seen = Vec::new();
        let read = std::panic::AssertUnwindSafe(|| {
            eventually(&format!("the recorder has {last}"), || {
                let all = self.desk.home.sh("desk", "cat events").stdout;
                seen = all.lines().skip(self.lines_read).map(String::from).collect();
                seen.last().filter(|line| *line == last).map(drop)
            })
        });
        assert!(std::panic::catch_unwind(read).is_ok(), "it has {seen:?}");
        self.lines_read += seen.len();
        seen
    }

    /// Moves count only where they are expected.
    #[track_caller]
    fn expect(&mut self, expected: &[&str]) {
        let mut seen = self.until(expected.last().unwrap());
        seen.retain(|line| !line.starts_with("move") || expected.contains(&&**line));
        seen.dedup_by(|next, line| next == line && line.starts_with("move"));
        assert_eq!(seen, expected);
    }
}
