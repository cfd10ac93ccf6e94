//! A desktop as any other machine: its spec, its network, sleep, forks and restarts.

use rigs_e2e::api::record;
use rigs_e2e::browser::PATIENCE;
use rigs_e2e::screen::Screen;
use rigs_e2e::{Home, Run, assert_mentions, eventually, eventually_within};
use serde_json::json;

use crate::with_desk;

fn display_of(desk: &Screen) -> [u64; 2] {
    let result = desk.act("screenshot", json!({}));
    ["displayWidth", "displayHeight"].map(|side| result[side].as_u64().unwrap())
}

#[test]
fn a_desktop_keeps_its_display_and_its_windows_through_sleep_and_a_fork_and_restarts_if_x_dies() {
    let home = Home::with_guests();
    home.configure_host(json!({"spares": 0, "memoryBudget": "20Gi"}));
    let manifest =
        |width| record("Rig", "desk", json!({"surface": "computer", "display": {"width": width, "height": 900}}));
    assert_mentions(&home.apply(&manifest(2561).to_string()).fails_with(1), &["spec.display", "2560×1600"]);
    home.apply(&manifest(1440).to_string()).ok();
    let desk = Screen::new(&home, "desk");
    assert_eq!(display_of(&desk), [1440, 900]);
    desk.act("launch", json!({"argv": ["xfce4-terminal"]}));
    desk.act("type", json!({"text": "word=before\n"}));

    for command in ["hibernate desk", "wake desk", "fork desk --name copy"] {
        home.rigctl(command).ok();
    }
    for rig in ["desk", "copy"] {
        Screen::new(&home, rig).act("type", json!({"text": format!("echo $word {rig} >said\n")}));
        eventually("the shell has run it", || {
            (home.sh(rig, "cat said").stdout == format!("before {rig}\n")).then_some(())
        });
    }
    home.rigctl("close copy").ok();

    home.sh("desk", "pkill -KILL Xorg");
    eventually_within(PATIENCE, "it has restarted", || (home.status("desk")["restarts"] != 0).then_some(()));
    assert_mentions(&desk.text("left_click", json!({"coordinate": [700, 700]})), &["processes were lost", "1440x900"]);
    assert_eq!(desk.act("cursor_position", json!({}))["coordinate"], json!([700, 700]));
    home.rigctl("cp desk:said said").ok();
    assert_eq!(std::fs::read_to_string(home.folder().join("said")).unwrap(), "before desk\n");
}

#[test]
fn a_desktop_reaches_its_terminal_and_its_dev_domains_and_nothing_else() {
    let home = with_desk();
    home.open("server", "--conversation talk");
    let serve = "echo '<title>Served</title>' >index.html; exec python3 -m http.server 3000";
    home.command(&["exec", "server", "-d", "--", "sh", "-c", serve]).run().ok();
    home.rigctl("forward server 3000 --domain shop.test").ok();
    for url in ["http://localhost:3000/", "https://shop.test/"] {
        eventually(url, || home.sh("desk", &format!("curl -sS {url}")).stdout.contains("Served").then_some(()));
    }
    assert_eq!(home.status("desk")["egress"]["rules"], json!([]));
    assert_mentions(
        &home.sh("desk", "curl -sS http://elsewhere.example/").stderr,
        &["rigctl allow desk elsewhere.example"],
    );

    let desk = Screen::new(&home, "desk");
    desk.act("launch", json!({"argv": ["chromium", "https://shop.test/"]}));
    eventually_within(PATIENCE, "the page shows", || {
        desk.text("windows", json!({})).contains("Served - Chromium").then_some(())
    });
}
