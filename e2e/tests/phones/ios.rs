//! iOS. WebDriverAgent's package is the real one, and nothing else here is.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use rigs_e2e::machines::names_in;
use rigs_e2e::phone::Phone;
use rigs_e2e::screen::Screen;
use rigs_e2e::{Home, Run, Signal, assert_mentions, eventually, is_alive, kill};
use serde_json::json;

use crate::check_that_installs_are_confined;

fn with_xcode() -> Home {
    let home = Home::with_phones();
    let cache = home.folder().join("cache").display().to_string();
    home.with_env("RIG_CACHE", cache)
}

/// To simctl and to the agent, since the last time.
fn calls(home: &Home) -> String {
    let (file, calls) = (home.folder().join("calls"), fs::read_to_string(home.folder().join("calls")).unwrap());
    fs::remove_file(file).map(|()| calls).unwrap()
}

fn simulators(home: &Home) -> Vec<String> {
    names_in(&home.folder().join("devices"))
}

#[test]
fn an_agent_asks_once_and_then_every_verb_works_in_points() {
    let home = with_xcode();
    home.write("project/com.example.shop.app/Info.plist", "");
    let mut phone = Phone::of(&home, "ios", None, "project");
    phone.mcp.send("tools/call", json!({"name": "ios_use", "arguments": {"action": "screenshot"}}));
    let approval = eventually("a person is asked", || home.get("rigapprovals")["items"].get(0).cloned());
    assert_mentions(approval["spec"]["request"].as_str().unwrap(), &["not isolated"]);
    assert!(simulators(&home).is_empty());
    home.rigctl(&format!("approve {}", approval["metadata"]["name"].as_str().unwrap())).ok();
    assert_mentions(&phone.mcp.next_answer().to_string(), &["picture is 369x800", "display 393x852"]);
    assert_mentions(&calls(&home), &["SimDeviceType.iPhone-16|com.apple.CoreSimulator.SimRuntime.iOS-18-2\n"]);

    phone.use_every_verb("com.example.shop.app", "com.example.shop");
    assert_mentions(&phone.try_act("key", json!({"text": "command+shift+a"})).unwrap_err(), &["an iPad takes all"]);
    phone.act("type", json!({"text": "é ß 日本語 🙂"}));
    let sent = calls(&home);
    let expected = [
        r##"wda/keys {"value":["#a ~/b 5%s \"q\" $x;"]}"##,
        r#"wda/keys {"value":["é ß 日本語 🙂"]}"#,
        r#"wda/keys {"value":["\b"#,
        "openurl|https://127.0.0.1/?a=1&b='2'\n",
        "wda/homescreen {}\nwda/lock {}\nwda/unlock {}\nterminate|com.example.shop\nuninstall|com.example.shop\n",
    ];
    assert_mentions(&sent, &expected);
    let path = |line: &str| {
        let steps =
            serde_json::from_str::<serde_json::Value>(line.strip_prefix("actions ")?).ok()?["actions"][0]["actions"]
                .take();
        Some(json!([steps[0]["x"], steps[0]["y"], steps[2]["y"], steps[2]["duration"]]))
    };
    let touches = json!([[70, 122, null, 50], [196, 426, null, 50], [196, 426, null, 800], [196, 426, 107, 120]]);
    assert_eq!(json!(sent.lines().filter_map(path).collect::<Vec<_>>()), touches);
    assert_mentions(
        &phone.act("ui_dump", json!({})),
        &["Shop\n[Pay](e2 button disabled)\n[](e3 textfield #email \"ann\")\n</"],
    );

    check_that_installs_are_confined(&home, &mut phone, "install_app", "app", "/Info.plist");
    symlink("/etc/passwd", home.folder().join("project/com.example.shop.app/inner")).unwrap();
    let refusal = phone.try_act("install_app", json!({"path": "com.example.shop.app"})).unwrap_err();
    assert_mentions(&refusal, &["a link leads out of the app"]);

    // The yes was for that conversation, and not for the next of its name.
    home.rigctl("delete conversation talk").ok();
    assert!(simulators(&home).is_empty());
    phone.mcp.send("tools/call", json!({"name": "ios_use", "arguments": {"action": "home"}}));
    let again = eventually("a person is asked", || home.get("rigapprovals")["items"].get(0).cloned());
    home.rigctl(&format!("deny {}", again["metadata"]["name"].as_str().unwrap())).ok();
    assert_mentions(&phone.mcp.next_answer().to_string(), &["said no"]);
}

#[test]
fn the_session_the_agent_and_the_simulator_come_back_and_only_our_own_are_ever_removed() {
    let home = with_xcode();
    assert_mentions(&home.rigctl("open ios --device Pixel").fails_with(1), &["no device type Pixel", "iPhone 16 Pro"]);
    home.command(&["open", "ios", "--name", "sim", "--device", "iPad Air"]).run().ok();
    Screen::new(&home, "sim").act("key", json!({"text": "command+shift+a"}));
    assert_mentions(&fs::read_to_string(home.folder().join("calls")).unwrap(), &[r#"{"key":"a","modifierFlags":18}"#]);
    let (screen, name) = (Screen::new(&home, "sim"), simulators(&home).remove(0));
    let (device, tap) = (home.folder().join("devices").join(&name), json!({"coordinate": [1, 2]}));
    let agent = || fs::read_to_string(device.join("pid")).ok()?.parse::<u32>().ok();
    screen.act("tap", tap.clone());
    fs::remove_file(device.join("session")).unwrap();
    screen.act("tap", tap.clone());

    let first = agent().unwrap();
    kill(first, Signal::KILL);
    eventually("there is a new agent", || agent().filter(|it| *it != first));
    eventually("it takes a tap", || (screen.try_act("tap", tap.clone())["ok"] == true).then_some(()));
    fs::remove_file(device.join("booted")).unwrap();
    eventually("it has restarted", || {
        Some(home.status("sim")).filter(|it| it["restarts"] == 1 && it["phase"] == "ready")
    });
    assert_mentions(&screen.text("tap", tap), &["the simulator was shut down"]);

    // The deadline holds while no daemon runs.
    let (folder, last) = (home.data.join("devices").join(home.status("sim")["id"].as_str().unwrap()), agent().unwrap());
    home.rigctl("stop --keep").ok();
    fs::File::options()
        .write(true)
        .open(folder.join("deadline"))
        .unwrap()
        .set_modified(std::time::SystemTime::now())
        .unwrap();
    eventually("it is shut down", || (!device.join("booted").exists() && !is_alive(last)).then_some(()));

    let others = ["iPhone 16".to_owned(), format!("rigs-000000000000-{}", &name[name.len() - 12..])];
    for stray in others.iter().chain([&format!("{}0123456789ab", &name[..name.len() - 12])]) {
        fs::create_dir(device.with_file_name(stray)).unwrap();
    }
    home.rigctl("close sim").ok();
    eventually("only the others are left", || (simulators(&home) == others).then_some(()));
}

#[test]
fn a_webdriveragent_that_is_not_the_pinned_one_is_never_built() {
    let home = with_xcode();
    let npm = home.write("bin/npm", "#!/bin/sh\necho other >\"$(echo \"$4\" | tr @ -).tgz\"\n");
    fs::set_permissions(&npm, PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", npm.parent().unwrap().display(), home.env.iter().find(|it| it.0 == "PATH").unwrap().1);
    let home = home.with_env("PATH", path);
    assert_mentions(&home.rigctl("open ios").fails_with(1), &["cannot get WebDriverAgent", "has the SHA-256"]);
    assert!(simulators(&home).is_empty());
}
