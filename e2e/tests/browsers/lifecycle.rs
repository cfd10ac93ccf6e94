//! Forks, pages that hang, and browsers that die.

use std::io::Read;

use rigs_e2e::browser::{Browser, PATIENCE};
use rigs_e2e::network::{Log, listen};
use rigs_e2e::{Run, assert_mentions, eventually_within};
use serde_json::json;

use crate::SHOP;

/// The random bytes with which its next TLS connection starts.
fn tls_random(browser: &Browser) -> String {
    let hellos = Log::default();
    let seen = hellos.clone();
    let port = listen("127.0.0.1:0", move |mut client| {
        let mut hello = [0; 43];
        client.read_exact(&mut hello).map(|()| seen.add(hex::encode(&hello[11..])))
    });
    browser.home.rigctl(&format!("allow {} tls.test:{port} --address 127.0.0.1", browser.rig)).ok();
    browser.evaluate(&format!("fetch('https://tls.test:{port}/').catch(() => 0)"));
    hellos.lines().remove(0)
}

pub fn two_clones_of_the_template_make_different_keys(browser: &Browser) {
    let [one, other] = ["one", "other"].map(|which| {
        let (home, name) = (browser.home, format!("{}-{which}", browser.rig));
        home.rigctl(&format!("open browser --engine {} --name {name}", browser.rig)).ok();
        let clone = Browser::new(home, &name);
        let drawn = (clone.evaluate("crypto.randomUUID()"), tls_random(&clone));
        home.rigctl(&format!("close {name}")).ok();
        drawn
    });
    assert!(one.0 != other.0 && one.1 != other.1, "{one:?} {other:?}");
}

pub fn a_fork_is_logged_in(browser: &Browser) {
    let (home, name) = (browser.home, format!("{}-fork", browser.rig));
    home.rigctl(&format!("fork {} --name {name}", browser.rig)).ok();
    let fork = Browser::new(home, &name);
    assert_eq!(fork.evaluate("(await (await fetch('/')).text()).includes(`data-user='Ann'`)"), true);
    assert_mentions(&fork.extract("a11y"), &["Likes 2", "Paid"]);
    fork.evaluate("document.title = 'Fork'");
    assert_eq!(browser.evaluate("document.title"), "Shop");
    home.rigctl(&format!("close {name}")).ok();
}

pub fn an_endless_load_and_an_endless_loop_time_out(browser: &Browser) {
    browser.go(&format!("{SHOP}terms"));
    browser.evaluate("void setTimeout(() => location.assign('/endless'))");
    browser.wait_for(json!({"text": "So far"}));
    browser.refusal("reload", json!({"timeout": 2}), "timeout");
    browser.act("stop_loading", json!({}));

    let hung = browser.refusal("evaluate", json!({"expression": "for (;;);", "timeout": 1}), "timeout");
    assert_mentions(&hung, &["no longer answered"]);
    browser.go(SHOP);
    browser.wait_for(json!({"text": "Welcome, Ann"}));
}

/// It comes last.
pub fn a_dead_browser_is_restarted(browser: &Browser) {
    let (home, rig) = (browser.home, &*browser.rig);
    // The browser's main process is the child of the guest's process 1 that leads its session.
    let end_it = "kill -KILL $(ps -u rig -o pid=,sid=,ppid= | awk '$1 == $2 && $3 == 1 { print $1; exit }')";
    home.command(&["exec", rig, "--user", "root", "--", "sh", "-c", end_it]).run();
    eventually_within(PATIENCE, "it has restarted", || (home.status(rig)["restarts"] != 0).then_some(()));
    assert_mentions(&browser.text("extract", json!({})), &["processes were lost", "This browser is a rig"]);
    assert_eq!(home.sh(rig, "cat Downloads/receipt.csv").ok(), "total,42\n");
    assert_mentions(&home.rigctl(&format!("logs {rig}")).ok(), &["the browser ended with status 137"]);
}
