//! Android. Each test has a network of its own, and so its own adb server.

use std::io::{Read, Write};

use rigs_e2e::android::{Android, adbd};
use rigs_e2e::api::record;
use rigs_e2e::frames::{Viewer, size_of};
use rigs_e2e::network::{in_own_network, listen};
use rigs_e2e::phone::{HOSTILE, Phone};
use rigs_e2e::screen::Screen;
use rigs_e2e::{Home, Run, Signal, assert_mentions, eventually, is_alive, kill};
use serde_json::json;

use crate::{await_message, check_that_installs_are_confined};

fn with_a_device(test: impl FnOnce(&Home, &Android)) {
    adbd();
    in_own_network(|| {
        let device = Android::start();
        test(&Home::with_phones(), &device);
    });
}

#[test]
fn every_verb_reaches_the_device_with_its_words_as_they_were() {
    with_a_device(|home, device| {
        home.allow_host_access();
        home.write("project/shop.apk", "PK\0\r\n");
        let mut phone = Phone::of(home, "android", None, "project");
        phone.use_every_verb("shop.apk", "com.example.shop");
        let resolve = "cmd|package|resolve-activity|--brief|-a|android.intent.action.MAIN|-c|android.intent.category.LAUNCHER|com.example.shop";
        let expected = [
            "pm|install|-r|-t|-S|5",
            resolve,
            "am|start|-W|-n|com.example.shop/.Main",
            "screencap|-p",
            "input|text|#a ~/b 5%",
            "input|text|s \"q\" $x;",
            "input|keyevent|KEYCODE_DEL",
            "screencap|-p",
            "uiautomator|dump|/data/local/tmp/rigs-ui.xml",
            "input|tap|500|250",
            // The middle of a picture of 450×800.
            "input|tap|540|960",
            "input|swipe|540|960|540|960|800",
            "input|swipe|540|960|540|240|120",
            "am|start|-W|-a|android.intent.action.VIEW|-d|https://127.0.0.1/?a=1&b='2'",
            "settings|put|system|accelerometer_rotation|0",
            "settings|put|system|user_rotation|1",
            "settings|put|system|accelerometer_rotation|0",
            "settings|put|system|user_rotation|0",
            "pm|clear|com.example.shop",
            "am|force-stop|com.example.shop",
            "pm|uninstall|com.example.shop",
            resolve,
        ];
        assert_eq!(device.calls(), expected);

        let argv = [&["input"][..], &HOSTILE, &["é\n🙂"]].concat();
        phone.act("shell", json!({"argv": argv}));
        assert_mentions(&phone.try_act("type", json!({"text": "a é"})).unwrap_err(), &["unsupported", "only ASCII"]);
        assert_eq!(device.calls(), [format!("input|{}|é\n🙂", HOSTILE.join("|"))]);
        assert_mentions(
            &phone.act("shell", json!({"argv": ["sh", "-c", "echo oh >&2; exit 3"]})),
            &["Exit code 3", "oh"],
        );
        assert_mentions(
            &phone.try_act("shell", json!({"argv": ["sleep", "99"], "timeout": 1})).unwrap_err(),
            &["timeout"],
        );
        assert_mentions(&phone.try_act("start_app", json!({"app": "a.b/.C"})).unwrap_err(), &["does not exist"]);

        let dump = "Sign in & pay [Go] (e9 button)\n[](e2 textbox #email \"ann\" focused)\n[Password](e3 textbox password)\n\
                    [Remember me](e4 item)\n[](e5 switch checked disabled)\n</";
        assert_mentions(&phone.act("ui_dump", json!({})), &[dump]);
        phone.act(
            "shell",
            json!({"argv": ["sed", "-i", "s/100,200/100,280/; /Remember/d", "/home/rig/android/ui.xml"]}),
        );
        phone.act("tap", json!({"ref": "e2"}));
        assert_eq!(device.calls().last().unwrap(), "input|tap|500|290");
        assert_mentions(&phone.try_act("tap", json!({"ref": "e4"})).unwrap_err(), &["no longer on the screen"]);
        device.hardware.sh("device", "touch restless").ok();
        assert_mentions(&phone.try_act("ui_dump", json!({})).unwrap_err(), &["could not get idle state"]);

        check_that_installs_are_confined(home, &mut phone, "install_apk", "apk", "");
        assert_eq!(device.hardware.sh("device", "cat installed").ok(), "dropped");
        assert!(
            !home
                .rigctl("audit talk-android -o json")
                .ok()
                .lines()
                .any(|row| row.contains("\"type\"") && row.contains("~/b"))
        );
        let frame = Viewer::of(&Screen::new(home, "talk-android"), "width=100").next().unwrap();
        assert_eq!(size_of(&frame.picture), [1080, 1920]);
    });
}

/// A phone whose owner has not allowed this computer: it answers each of adb's messages with a challenge.
fn distrustful_phone() -> u16 {
    listen("127.0.0.1:0", |mut adb| {
        loop {
            let mut header = [0; 24];
            adb.read_exact(&mut header)?;
            adb.read_exact(&mut vec![0; u32::from_le_bytes(header[12..16].try_into().unwrap()) as usize])?;
            let (auth, is_its_key) = (u32::from_le_bytes(*b"AUTH"), header.starts_with(b"AUTH\x03"));
            if !is_its_key {
                adb.write_all(&[[auth, 1, 0, 20, 0, !auth].map(u32::to_le_bytes).concat(), vec![0; 20]].concat())?;
            }
        }
    })
}

#[test]
fn a_running_device_has_one_rig_says_what_is_wrong_with_it_and_outlives_the_rig() {
    with_a_device(|home, device| {
        let apply = |name, device: &str| {
            home.apply(&record("Rig", name, json!({"surface": "android", "device": device})).to_string()).ok()
        };
        device.hardware.sh("device", "touch booting").ok();
        apply("phone", "emulator-5554");
        await_message(home, "phone", "emulator-5554 is still booting");
        device.hardware.sh("device", "rm booting").ok();
        let status = home.await_phase("phone", "ready");
        assert_eq!((&status["backend"], &status["egress"]["enforced"]), (&json!("android-emulator"), &json!(false)));
        assert_mentions(status["confinement"].as_str().unwrap(), &["not isolated"]);
        let list = record("EgressAllowlist", "list", json!({"rig": "phone", "allow": [{"host": "example.test"}]}));
        let applied = home.command(&["apply", "--wait", "-f", "-"]).run_with_input(list.to_string());
        assert_mentions(&applied.fails_with(1), &["no effect on phone"]);
        assert_mentions(&home.rigctl("open android --device emulator-5554").fails_with(1), &["belongs to another rig"]);
        assert_mentions(
            &home.rigctl("open android --device Pixel_9").fails_with(1),
            &["this host has emulator-5554, Pixel_8"],
        );
        assert_mentions(&home.rigctl("park phone").fails_with(1), &["cannot be parked"]);
        assert_mentions(&home.rigctl("snapshot phone --name copy").fails_with(1), &["cannot be snapshotted"]);
        assert_mentions(&home.rigctl("exec phone -- true").fails_with(125), &["a phone has no terminal"]);

        let screen = Screen::new(home, "phone");
        device.hardware.sh("device", "pkill -KILL -x adbd").ok();
        await_message(home, "phone", "waiting for it to come back");
        assert_mentions(
            &screen.refusal("key", json!({"text": "home"}), "unavailable"),
            &["waiting for it to come back"],
        );
        device.switch_on();
        screen.act("key", json!({"text": "home"}));
        home.rigctl("close phone").ok();
        assert_eq!(home.program("adb").args(["-s", "emulator-5554", "shell", "echo", "alive"]).run().ok(), "alive\n");

        apply("locked", &format!("127.0.0.1:{}", distrustful_phone()));
        await_message(home, "locked", "is unauthorized; allow USB debugging");
        home.allow_host_access();
        home.write("project/empty", "");
        let refusal = Phone::of(home, "android", Some("127.0.0.1:5555"), "project").try_act("screenshot", json!({}));
        assert_mentions(&refusal.unwrap_err(), &["denied", "needs a person"]);
        assert_mentions(&home.rigctl("open android --device 127.0.0.1:5555").stderr, &["is not isolated"]);
    });
}

#[test]
fn an_avd_is_started_read_only_and_is_restarted_adopted_and_ended_with_its_rig() {
    with_a_device(|home, _| {
        home.rigctl("open android --device Pixel_8 --name own").ok();
        assert_mentions(
            &home.rigctl("logs own").ok(),
            &["-avd Pixel_8 -port 5556 -read-only -no-window", "-skin 1080x1920"],
        );
        kill(home.hypervisor("own"), Signal::KILL);
        eventually("it has restarted", || {
            Some(home.status("own")).filter(|it| it["restarts"] == 1 && it["phase"] == "ready")
        });
        assert_mentions(&Screen::new(home, "own").text("key", json!({"text": "back"})), &["the emulator was killed"]);

        let emulator = home.hypervisor("own");
        kill(home.daemon_pid(), Signal::KILL);
        assert_eq!(Screen::new(home, "own").act("screenshot", json!({}))["height"], 800);
        assert_eq!(home.hypervisor("own"), emulator);
        home.rigctl("close own").ok();
        assert!(!is_alive(emulator));

        home.rigctl("open android --device Pixel_8 --name orphan").ok();
        let emulator = home.hypervisor("orphan");
        home.rigctl("stop --keep").ok();
        for file in rigs_e2e::machines::names_in(&home.data).iter().filter(|it| it.starts_with("store.db")) {
            std::fs::remove_file(home.data.join(file)).unwrap();
        }
        assert!(is_alive(emulator));
        home.daemon_pid();
        eventually("it is swept", || (!is_alive(emulator)).then_some(()));
    });
}

#[test]
fn a_host_without_the_tools_says_what_it_needs() {
    let home = Home::with_guests();
    let empty = home.folder().display().to_string();
    let home = ["PATH", "HOME", "ANDROID_HOME", "ANDROID_SDK_ROOT"]
        .into_iter()
        .fold(home, |it, name| it.with_env(name, &empty));
    assert_mentions(&home.rigctl("open android").fails_with(1), &["need adb", "ANDROID_HOME"]);
    assert_mentions(&home.rigctl("doctor").stdout, &["need adb", "need a Mac with Xcode"]);
}
