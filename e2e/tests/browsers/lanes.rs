//! What a model sees, what a person sees, and what the audit log keeps.

use std::io::{BufRead, BufReader, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use rigs_e2e::browser::Browser;
use rigs_e2e::mcp::Mcp;
use rigs_e2e::{Run, assert_mentions};
use serde_json::{Value, json};

/// From the header of a PNG or a JPEG.
fn size_of(picture: &[u8]) -> [u16; 2] {
    let number = |at: usize| u16::from_be_bytes([picture[at], picture[at + 1]]);
    if picture.starts_with(b"\x89PNG") {
        return [number(18), number(22)];
    }
    let mut segments = std::iter::successors(Some(2), |at| Some(at + 2 + usize::from(number(at + 2))));
    let frame = segments.find(|at| (0xffc0..=0xffc2).contains(&number(*at))).unwrap();
    [number(frame + 7), number(frame + 5)]
}

fn agent(browser: &Browser) -> Mcp {
    Mcp::start(&mut browser.home.command(&["mcp", "--conversation", "compare"]))
}

pub fn a_model_gets_a_small_picture_and_hits_what_it_sees(browser: &Browser) {
    let (mut mcp, engine) = (agent(browser), &browser.rig);
    browser.act("set_viewport", json!({"width": 1600, "height": 400}));
    let call = json!({"name": "browser_use", "arguments": {"action": "screenshot", "engine": engine}});
    let content = mcp.request("tools/call", call)["result"]["content"].take();
    assert_mentions(content[0]["text"].as_str().unwrap(), &["picture is 1280x320", "viewport 1600x400"]);
    assert_eq!(size_of(&BASE64_STANDARD.decode(content[1]["data"].as_str().unwrap()).unwrap()), [1280, 320]);
    let clicked = mcp.call("browser_use", json!({"action": "click", "coordinate": [640, 160], "engine": engine}));
    assert_mentions(&clicked.unwrap(), &["to 800,200"]);
    assert_mentions(
        &mcp.call("browser_use", json!({"action": "reload", "engine": "edge"})).unwrap_err(),
        &["`engine`"],
    );

    browser.act("set_viewport", json!({"width": 400, "height": 300}));
    let file = format!("{engine}.picture");
    let whole = browser
        .home
        .command(&["act", engine, r#"{"action": "screenshot", "full_page": true}"#, "--out", &file])
        .run()
        .json();
    let [width, height] = size_of(&std::fs::read(browser.home.folder().join(&file)).unwrap());
    assert_eq!([&whole["width"], &whole["height"], &whole["displayWidth"]], [&json!(width), &json!(800), &json!(400)]);
    assert!(height == 800 && width < 400 && whole["image"].is_null(), "{whole}");
    browser.home.rigctl(&format!("screenshot {engine} --out {file}")).ok();
    assert_eq!(size_of(&std::fs::read(browser.home.folder().join(&file)).unwrap()), [400, 300]);
}

pub fn a_viewer_gets_a_frame_when_the_page_changes(browser: &Browser) {
    let stream = browser.api.send("GET", &browser.route("frames?width=200&height=200"), "*/*", &[]).unwrap();
    let mut stream = BufReader::new(stream.into_body().into_reader());
    let mut next = || {
        let length =
            (&mut stream).lines().find_map(|line| line.unwrap().strip_prefix("Content-Length: ")?.parse().ok());
        let mut part = vec![0; 2 + length.unwrap_or(0usize)];
        stream.read_exact(&mut part).unwrap();
        part.split_off(2)
    };
    let first = next();
    assert_eq!(size_of(&first), [200, 150]);
    browser.evaluate("document.body.style.background = 'gold'");
    assert_ne!(next(), first);
    drop(stream);
    browser.act("set_viewport", json!({"width": 1280, "height": 800}));
}

pub fn a_takeover_leaves_observing_and_releases_the_button(browser: &Browser) {
    let mut mcp = agent(browser);
    let mut call = |mut action: Value| {
        action["rig"] = json!(browser.rig);
        mcp.call("browser_use", action)
    };
    call(json!({"action": "left_mouse_down", "coordinate": [630, 390]})).unwrap();
    browser.home.rigctl(&format!("take {}", browser.rig)).ok();
    let answers = [json!({"action": "evaluate", "expression": "1"}), json!({"action": "extract"})].map(call);
    browser.home.rigctl(&format!("release {}", browser.rig)).ok();
    assert_mentions(answers[0].as_ref().unwrap_err(), &["controlHeld"]);
    assert_mentions(answers[1].as_ref().unwrap(), &["Welcome, Ann"]);
    browser.wait_for(json!({"text": "from 630,390 to 630,390"}));
}

pub fn the_audit_log_has_no_typed_text(browser: &Browser) {
    let log = browser.home.rigctl(&format!("audit {} -o json", browser.rig)).ok();
    let rows = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let entered: Vec<_> = rows.filter(|row| !["wait_for", "evaluate"].iter().any(|it| row["action"] == *it)).collect();
    for secret in ["hunter2", "日本語", "pasted", "inline", "\"Bo\""] {
        assert!(entered.iter().all(|row| !row.to_string().contains(secret)), "{secret} is in {log}");
    }
    let password = &entered.iter().filter(|row| row["action"] == "fill").nth(1).unwrap()["detail"]["text"];
    assert_eq!((&password["length"], password["hash"].as_str().map(str::len)), (&json!(7), Some(32)), "{log}");
}
