//! Measures desktop rigs. Pass `open`, `actions` or `frames` for one part.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use rigs_e2e::bench::{Figure, Report, Samples, timed};
use rigs_e2e::frames::Viewer;
use rigs_e2e::mcp::Mcp;
use rigs_e2e::opening::{await_rest, time_opening};
use rigs_e2e::screen::Screen;
use rigs_e2e::{Home, Run, eventually};
use serde_json::json;

const RUNS: usize = 15;
const WATCHED_FOR: Duration = Duration::from_secs(10);

fn main() {
    let (wanted, mut report) =
        (|part: &str| std::env::args().nth(1).is_none_or(|only| only == part), Report::beside("Cold boot"));
    if wanted("open") {
        let look = |home: &Home, rig: &str| drop(Screen::new(home, rig).act("screenshot", json!({})));
        time_opening("Open and screenshot", "computer", look, &mut report);
    }
    let home = Home::with_guests();
    home.configure_host(json!({"spares": 0}));
    home.rigctl("open computer --name desk --conversation bench").ok();
    let desk = Screen::new(&home, "desk");
    if wanted("actions") {
        actions(&desk, &mut report);
        typing(&desk, &mut report);
    }
    if wanted("frames") {
        frames(&desk, &mut report);
    }
    report.print();
}

fn rate(amount: f64, unit: &str) -> Figure {
    Figure { amount, shown: format!("{amount:.1} {unit}") }
}

fn actions(desk: &Screen, report: &mut Report) {
    desk.act("launch", json!({"argv": ["mousepad", "--disable-server", "typed.txt"]}));
    await_rest(desk.home);
    let mut mcp = Mcp::start(&mut desk.home.command(&["mcp", "--conversation", "bench"]));
    let look = json!({"action": "screenshot"});
    report.note("`screenshot`, over HTTPS", &Samples::of(RUNS, |_| drop(desk.act("screenshot", json!({})))));
    report.note("The same through MCP", &Samples::of(RUNS, |_| drop(mcp.call("computer_use", look.clone()).unwrap())));
    report.note("The same from `rigctl`", &Samples::of(RUNS, |_| drop(desk.home.rigctl("screenshot desk").ok())));
    let press = |key: &str| drop(desk.act("key", json!({"text": key})));
    report.note("A key, to its screenshot", &Samples::of(RUNS, |_| press("a")));
    // It opens and closes the panel's menu in turn.
    let click = |_| drop(desk.act("left_click", json!({"coordinate": [50, 15]})));
    report.note("A click on a menu, to its screenshot", &Samples::of(2 * RUNS, click));
    desk.act("set_display", json!({"width": 2560, "height": 1600}));
    await_rest(desk.home);
    report.note("`screenshot` of 2560×1600", &Samples::of(RUNS, |_| drop(desk.act("screenshot", json!({})))));
    desk.act("set_display", json!({"width": 1280, "height": 800}));
    desk.act("left_click", json!({"coordinate": [300, 300]}));
}

/// Until the editor has saved it.
fn typing(desk: &Screen, report: &mut Report) {
    let prose = "The quick brown fox jumps over the lazy dog, 12 times.\n";
    let distinct: String = ('一'..).take(500).collect();
    for (work, text) in
        [("2,200 ASCII", prose.repeat(40)), ("22,000 ASCII", prose.repeat(400)), ("500 distinct CJK", distinct)]
    {
        desk.act("key", json!({"text": "ctrl+a"}));
        let time = timed(|| {
            desk.act("type", json!({"text": text}));
            desk.act("key", json!({"text": "ctrl+s"}));
            let read = || desk.home.command(&["exec", "desk", "--", "cat", "typed.txt"]).run().stdout;
            eventually("it is saved", || (read() == text).then_some(()));
        });
        report.note(
            &format!("Typing {work} characters"),
            rate(text.chars().count() as f64 / time.as_secs_f64(), "a second"),
        );
    }
}

fn frames(desk: &Screen, report: &mut Report) {
    let mut watch = |work: &str, query: &str| {
        let (mut viewer, (sender, sizes)) = (Viewer::of(desk, query), mpsc::channel());
        viewer.next().unwrap();
        std::thread::spawn(move || viewer.try_for_each(|frame| sender.send(frame.picture.len())));
        let end = Instant::now() + WATCHED_FOR;
        let next = || sizes.recv_timeout(end.checked_duration_since(Instant::now())?).ok();
        let sizes: Vec<_> = std::iter::from_fn(next).collect();
        let [frames, bytes] = [sizes.len(), sizes.iter().sum()].map(|sum| sum as f64 / WATCHED_FOR.as_secs_f64());
        report.note(work, rate(frames, &format!("frames and {:.0} kB a second", bytes / 1e3)));
    };
    await_rest(desk.home);
    watch("Watching a still screen", "");
    let scroll = "import time\nfor n in range(9999): print(n, 'The quick brown fox. ' * (n % 7)); time.sleep(1 / 30)";
    desk.act("launch", json!({"argv": ["xfce4-terminal", "--maximize", "-x", "python3", "-c", scroll]}));
    watch("Watching a full screen that scrolls", "");
    watch("The same at 640×400", "width=640");
}
