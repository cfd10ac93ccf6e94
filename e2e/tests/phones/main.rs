//! Android rigs with the real adb and adbd, and iOS rigs. What `e2e/stand-ins` holds takes the place of the rest.

mod android;
mod ios;

use std::os::unix::fs::symlink;

use rigs_e2e::phone::Phone;
use rigs_e2e::{Home, assert_mentions, eventually};
use serde_json::json;

/// `inner` is the file that the package is, or one that it holds.
fn check_that_installs_are_confined(home: &Home, phone: &mut Phone, verb: &str, extension: &str, inner: &str) {
    let outside = home.folder().join(format!("outside.{extension}"));
    home.write(&format!("outside.{extension}{inner}"), "secret");
    home.write(&format!("home/drops/dropped.{extension}{inner}"), "dropped");
    symlink(&outside, home.folder().join(format!("project/link.{extension}"))).unwrap();
    symlink(&outside, home.data.join(format!("drops/link.{extension}"))).unwrap();
    let paths = [outside.display().to_string(), format!("../outside.{extension}"), format!("link.{extension}")];
    let in_drops = |name: &str| format!("{}/drops/{name}.{extension}", home.data.display());
    for path in paths.into_iter().chain([in_drops("link"), format!("/nowhere.{extension}")]) {
        assert_mentions(
            &phone.try_act(verb, json!({"path": path})).unwrap_err(),
            &["denied", "must lead to something in"],
        );
    }
    phone.act(verb, json!({"path": in_drops("dropped")}));
}

#[track_caller]
fn await_message(home: &Home, rig: &str, words: &str) {
    eventually(words, || home.status(rig)["message"].as_str()?.contains(words).then_some(()));
}
