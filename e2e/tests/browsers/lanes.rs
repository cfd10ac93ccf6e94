//! What a model sees, what a person sees, and what the audit log keeps.

use base64::prelude::{BASE64_STANDARD, Engine};
use rigs_e2e::browser::{Browser, ENGINES};
use rigs_e2e::frames::{Viewer, size_of};
use rigs_e2e::mcp::Mcp;
use rigs_e2e::{Run, assert_mentions, eventually};
use serde_json::{Value, json};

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
    let mut read_as = |it: &str| mcp.call("browser_use", json!({"action": "extract", "rig": engine, "engine": it}));
    read_as(engine).unwrap();
    assert_mentions(&read_as(ENGINES.iter().find(|it| *it != engine).unwrap()).unwrap_err(), &["another engine"]);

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

pub fn a_screenshot_undoes_no_resize(browser: &Browser) {
    let [width, height] = ["innerWidth", "innerHeight"].map(|side| browser.evaluate(side));
    for width in [json!(500), width] {
        std::thread::scope(|scope| {
            let rows = || browser.home.rigctl(&format!("audit {}", browser.rig)).ok().lines().count();
            let before = rows();
            scope.spawn(|| browser.act("screenshot", json!({})));
            eventually("the screenshot has begun", || (rows() > before).then_some(()));
            browser.act("set_viewport", json!({"width": width, "height": height}));
        });
        assert_eq!(browser.evaluate("innerWidth"), width);
    }
}

pub fn a_viewer_gets_a_frame_when_the_page_changes(browser: &Browser) {
    let mut stream = Viewer::of(browser, "width=200&height=200");
    let mut next = || stream.next().unwrap().picture;
    let first = next();
    assert_eq!(size_of(&first), [200, 150]);
    browser.evaluate("document.body.style.background = 'gold'");
    assert_ne!(next(), first);
    drop(stream);
    browser.act("set_viewport", json!({"width": 1280, "height": 800}));
}

pub fn a_persons_drop_fills_a_file_input(browser: &Browser) {
    let input = "<input id=zone type=file style='position: fixed; left: 45%; top: 45%; width: 10%; height: 10%'>";
    browser.evaluate(&format!("document.body.insertAdjacentHTML('beforeend', {input:?})"));
    let (api, grants) = (browser.home.api(), format!("/v1/workspaces/default/rigs/{}/grants?scope=write", browser.rig));
    let url =
        format!("{}&file=3:a.txt&x=0.5&y=0.5", api.post(&grants, &Value::Null).expect(200)["files"].as_str().unwrap());
    let landed = api.try_call("POST", &url, "application/octet-stream", b"abc").unwrap().expect(200);
    assert_eq!(landed["delivery"], if browser.rig == "chromium" { "dropEvent" } else { "fileInput" });
    eventually("it has the file", || (browser.evaluate("zone.files[0]?.text()") == "abc").then_some(()));
    browser.evaluate("zone.remove()");
}

pub fn a_page_is_heard_on_the_speakers(browser: &Browser) {
    let play = "sound = new AudioContext; it = new OscillatorNode(sound); it.connect(sound.destination); it.start()";
    browser.evaluate(&format!("addEventListener('click', () => {{ {play} }}, {{once: true}})"));
    browser.act("click", json!({"selector": "h1"}));
    let listen =
        "XDG_RUNTIME_DIR=/dev/shm/browser timeout 100 parec -d speakers.monitor | tr -d '\\0' | head -c 1000 | wc -c";
    let heard = browser.home.sh(&browser.rig, listen).ok();
    browser.evaluate("sound.close()");
    assert_eq!(heard, "1000\n");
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
    let texts = entered.iter().map(|row| &row["detail"]["text"]);
    assert!(texts.filter(|text| text["length"] == 1).all(|text| text["hash"].is_null()), "{log}");
}
