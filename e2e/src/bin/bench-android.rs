//! Measures what an action adds to the bare adb call, on the stand-in device.

use rigs_e2e::android::{Android, adbd};
use rigs_e2e::bench::{Report, Samples, timed};
use rigs_e2e::network::{again_in_own_network, is_in_own_network};
use rigs_e2e::phone::Phone;
use rigs_e2e::screen::Screen;
use rigs_e2e::{Home, Run};
use serde_json::json;

const RUNS: usize = 60;

fn main() {
    if !is_in_own_network() {
        adbd();
        Home::with_guests().rigctl("run -- true").ok();
        return print!("{}", again_in_own_network(&[]));
    }
    let (_device, home, mut report) = (Android::start(), Home::with_phones(), Report::beside("Bare adb"));
    home.allow_host_access();
    home.rigctl("open android --name phone --conversation talk").ok();
    let worktree = home.write("project/empty", "").parent().unwrap().display().to_string();
    let (screen, mut agent) = (Screen::new(&home, "phone"), Phone::of(&home, "android", None, &worktree));
    let tap = || json!({"coordinate": [9, 9], "space": "display"});
    let mut compare = |work: &str, line: &str, ours: &mut dyn FnMut()| {
        let [mut with, mut without] = <[Samples; 2]>::default();
        for _ in 0..RUNS {
            with.0.push(timed(&mut *ours));
            let mut bare = std::process::Command::new("adb");
            without.0.push(timed(|| {
                assert!(bare.args(["-s", "emulator-5554", "shell", line]).output().unwrap().status.success())
            }));
        }
        report.compare(work, &with, &without, None);
        report.note("  added; the target is at most 10 ms", with.median().saturating_sub(without.median()));
    };
    compare("`tap`, over HTTPS", "input tap 9 9", &mut || drop(screen.act("tap", tap())));
    compare("The same through MCP", "input tap 9 9", &mut || drop(agent.try_act("tap", tap()).unwrap()));
    let act = ["act", "phone", r#"{"action": "tap", "coordinate": [9, 9]}"#];
    compare("The same from a new `rigctl`", "input tap 9 9", &mut || drop(home.command(&act).run().ok()));
    let dump = "f=/data/local/tmp/ui.xml; rm -f $f; uiautomator dump $f; cat $f && rm $f";
    compare("`ui_dump`", dump, &mut || drop(screen.act("ui_dump", json!({}))));
    compare("`screenshot`, made a small JPEG", "screencap -p", &mut || drop(screen.act("screenshot", json!({}))));
    report.print();
}
