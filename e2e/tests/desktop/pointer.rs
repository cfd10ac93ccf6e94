//! The pointer, as a program in the guest sees it.

use base64::prelude::{BASE64_STANDARD, Engine};
use rigs_e2e::frames::size_of;
use rigs_e2e::mcp::Mcp;
use rigs_e2e::{Run, Signal, assert_mentions, kill};
use serde_json::json;

use crate::{Recorder, with_desk};

fn check_every_verb(recorder: &mut Recorder, [width, height]: [u32; 2]) {
    let desk = recorder.desk.clone();
    for at in [[width - 1, height - 1], [0, 0], [width / 3, height / 7], [1, height - 2]] {
        desk.act("mouse_move", json!({"coordinate": at}));
        recorder.until(&format!("move {},{}", at[0], at[1]));
        assert_eq!(desk.act("cursor_position", json!({}))["coordinate"], json!(at));
    }
    let mut expect = |lines: Vec<String>| recorder.expect(&lines.iter().map(String::as_str).collect::<Vec<_>>());
    let (at, place) = ([width - 7, height / 2], format!("{},{}", width - 7, height / 2));
    let clicks = |button: u8, count: usize, held: &str| -> Vec<_> {
        ["down", "up"].repeat(count).into_iter().map(|kind| format!("{kind} {button} {place}{held}")).collect()
    };
    for (verb, button, count) in [("left", 1, 1), ("middle", 2, 1), ("right", 3, 1), ("double", 1, 2), ("triple", 1, 3)]
    {
        desk.act(&format!("{verb}_click"), json!({"coordinate": at}));
        expect(clicks(button, count, ""));
    }
    desk.act("left_click", json!({"text": "ctrl+shift"}));
    let keys = |lines: [&str; 2]| lines.map(String::from).to_vec();
    let (pressed, released) =
        (keys(["press Control_L", "press Shift_L"]), keys(["release Shift_L", "release Control_L"]));
    expect([pressed, clicks(1, 1, " shift ctrl"), released].concat());
    for (direction, button) in [("up", 4), ("down", 5), ("left", 6), ("right", 7)] {
        desk.act("scroll", json!({"coordinate": at, "scroll_direction": direction, "scroll_amount": 2}));
        expect(clicks(button, 2, ""));
    }
    desk.act("left_click_drag", json!({"start_coordinate": [11, 22], "coordinate": at}));
    expect(vec!["down 1 11,22".into(), format!("move {place}"), format!("up 1 {place}")]);
    desk.act("left_mouse_down", json!({}));
    desk.act("left_mouse_up", json!({"coordinate": [33, 44]}));
    expect(vec![format!("down 1 {place}"), "up 1 33,44".into()]);
    let outside = desk.refusal("left_click", json!({"coordinate": [width, 0]}), "invalidAction");
    assert_mentions(&outside, &[&format!("outside the {width}x{height} display")]);
}

#[test]
fn every_pointer_verb_is_exact_at_two_display_sizes_and_in_both_spaces() {
    let home = with_desk();
    let mut recorder = Recorder::start(&home);
    check_every_verb(&mut recorder, [1280, 800]);
    recorder.desk.act("set_display", json!({"width": 2560, "height": 1600}));
    check_every_verb(&mut recorder, [2560, 1600]);

    recorder.desk.act("set_display", json!({"width": 1900, "height": 1000}));
    let mut mcp = Mcp::start(&mut home.command(&["mcp", "--conversation", "talk"]));
    let mut look = |arguments| {
        let content =
            mcp.request("tools/call", json!({"name": "computer_use", "arguments": arguments}))["result"]["content"]
                .take();
        let picture =
            BASE64_STANDARD.decode(content[1]["data"].as_str().unwrap_or_else(|| panic!("{content}"))).unwrap();
        (content[0]["text"].as_str().unwrap().to_owned(), size_of(&picture))
    };
    let (text, size) = look(json!({"action": "left_click", "coordinate": [640, 337]}));
    assert_mentions(&text, &["picture is 1280x674", "display 1900x1000"]);
    assert_eq!(size, [1280, 674]);
    recorder.expect(&["down 1 950,500", "up 1 950,500"]);
    assert_eq!(look(json!({"action": "zoom", "region": [0, 0, 640, 337]})).1, [1280, 674]);
    assert_mentions(&mcp.call("computer_use", json!({"action": "cursor_position"})).unwrap(), &["640,337"]);
}

#[test]
fn what_is_held_is_released_when_its_client_vanishes_control_changes_or_the_daemon_dies() {
    let home = with_desk();
    let mut recorder = Recorder::start(&home);
    let hold = json!({"action": "hold_key", "text": "shift", "duration": 60});
    let client = home.command(&["act", "desk", &hold.to_string()]).start();
    recorder.expect(&["press Shift_L"]);
    drop(client);
    recorder.expect(&["release Shift_L"]);

    let mut mcp = Mcp::start(&mut home.command(&["mcp", "--conversation", "talk"]));
    mcp.call("computer_use", json!({"action": "left_mouse_down", "coordinate": [5, 6]})).unwrap();
    mcp.send("tools/call", json!({"name": "computer_use", "arguments": hold}));
    recorder.expect(&["down 1 5,6", "press Shift_L"]);
    home.rigctl("take desk").ok();
    recorder.expect(&["release Shift_L", "up 1 5,6"]);
    assert_mentions(&mcp.next_answer().to_string(), &["controlHeld"]);
    assert_mentions(&mcp.call("computer_use", json!({"action": "left_click"})).unwrap_err(), &["controlHeld"]);
    mcp.call("computer_use", json!({"action": "screenshot"})).unwrap();
    home.rigctl("release desk").ok();
    drop(mcp);

    let _client = home.command(&["act", "desk", &hold.to_string()]).start();
    recorder.expect(&["press Shift_L"]);
    kill(home.daemon_pid(), Signal::KILL);
    recorder.expect(&["release Shift_L"]);
}
