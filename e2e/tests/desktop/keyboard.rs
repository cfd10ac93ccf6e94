//! Typing, the selections and windows, in a real editor.

use rigs_e2e::mcp::Mcp;
use rigs_e2e::screen::Screen;
use rigs_e2e::{Home, Run, assert_mentions, eventually};
use serde_json::json;

use crate::with_desk;

/// All of ASCII, and far more other characters than there are spare keys.
fn long_text() -> String {
    let alphabet: Vec<_> = (' '..='~').chain("\n\tÉéßøЖж".chars()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut next = |index: u32| match index % 16 {
        0 => char::from_u32(0x4e00 + index).unwrap(),
        _ => alphabet[random.usize(..alphabet.len())],
    };
    "é ß 日本語 🙂".chars().chain((0..2000).map(&mut next)).collect()
}

#[test]
fn an_agent_types_any_text_into_the_editor_and_the_clipboard_stays() {
    let (home, text) = (Home::with_guests(), long_text());
    home.configure_host(json!({"spares": 0}));
    let mut mcp = Mcp::start(&mut home.command(&["mcp", "--conversation", "talk"]));
    let mut act = |action| mcp.call("computer_use", action).unwrap();
    act(json!({"action": "clipboard_write", "text": "kept ✂"}));
    act(json!({"action": "write_file", "path": "note.txt", "content": "old"}));
    assert_mentions(&act(json!({"action": "launch", "argv": ["mousepad", "note.txt"]})), &["note.txt - Mousepad"]);
    act(json!({"action": "key", "text": "ctrl+a"}));
    act(json!({"action": "key", "text": "Caps_Lock"}));
    act(json!({"action": "type", "text": text}));
    act(json!({"action": "key", "text": "ctrl+s"}));

    let rig = home.get("rigs")["items"][0]["metadata"]["name"].as_str().unwrap().to_owned();
    let saved = eventually("it is saved", || Some(home.sh(&rig, "cat note.txt").ok()).filter(|it| it.len() > 3));
    assert_eq!(saved, text);
    assert_mentions(&act(json!({"action": "clipboard_read"})), &["kept ✂"]);
    let log = home.rigctl(&format!("audit {rig} -o json")).ok();
    assert!(
        log.contains(r#""length":2009"#) && log.contains("ctrl+s") && !log.contains('日') && !log.contains('✂'),
        "{log}"
    );

    mcp.exec("true").unwrap();
    assert_eq!(home.get("rigs")["items"].as_array().unwrap().len(), 2, "the desktop is not the terminal");
}

#[test]
fn the_three_selections_and_the_windows_are_read() {
    let home = with_desk();
    let desk = Screen::new(&home, "desk");
    let read = |selection: &str| desk.act("clipboard_read", json!({"selection": selection}))["content"].take();
    let await_selection =
        |selection, text: &str| eventually("it is selected", || (read(selection) == text).then_some(()));
    assert_eq!(["clipboard", "primary", "xdnd"].map(read), ["", "", ""]);
    assert_mentions(&desk.refusal("launch", json!({"argv": ["nothing"]}), "failed"), &["nothing: No such file"]);
    assert_mentions(&desk.refusal("launch", json!({"argv": ["ls", "/none"]}), "failed"), &["status: 2", "/none"]);
    assert_mentions(&desk.refusal("type", json!({"text": "a\u{7}"}), "invalidAction"), &["no key types"]);

    desk.act("launch", json!({"argv": ["mousepad"]}));
    desk.act("clipboard_write", json!({"text": "pasted_日本語"}));
    desk.act("key", json!({"text": "ctrl+v"}));
    let window = eventually("it has changed", || {
        Some(desk.act("windows", json!({}))["windows"][0].take()).filter(|it| it["title"] == "*Untitled 1 - Mousepad")
    });
    assert_eq!((&window["program"], &window["active"]), (&json!("Mousepad"), &json!(true)));
    desk.act("type", json!({"text": "!"}));
    desk.act("key", json!({"text": "ctrl+a"}));
    await_selection("primary", "pasted_日本語!");
    assert_eq!(read("clipboard"), "pasted_日本語");
    desk.act("key", json!({"text": "ctrl+c"}));
    await_selection("clipboard", "pasted_日本語!");

    let [x, y] = [0, 1].map(|axis| window["region"][axis].as_u64().unwrap());
    desk.act("left_mouse_down", json!({"coordinate": [x + 20, y + 37]}));
    for step in [100, 200] {
        desk.act("mouse_move", json!({"coordinate": [x + step, y + step]}));
    }
    await_selection("xdnd", "pasted_日本語!");
}

#[test]
fn nothing_in_the_guest_is_privileged_or_can_make_input() {
    let home = with_desk();
    let sh = |script| home.sh("desk", script).ok();
    assert_eq!(sh("ps -C Xorg -o user="), "rig\n");
    let of_root = "ps -u root -o ppid=,pid=,comm= | awk '$1 != 2 && $2 != 2 { print $3 }'";
    eventually("root runs only the agent", || (sh(of_root) == "init\n").then_some(()));
    let extensions = "import ctypes as c; x = c.CDLL('libX11.so.6'); x.XOpenDisplay.restype = c.c_void_p
display, out = c.c_void_p(x.XOpenDisplay(None)), c.byref(c.c_int())
print(*(x.XQueryExtension(display, name, out, out, out) for name in (b'XTEST', b'RECORD', b'RANDR')))";
    assert_eq!(home.command(&["exec", "desk", "--", "python3", "-c", extensions]).run().ok(), "0 0 1\n");
    assert_eq!(
        sh("ls /dev/uinput /dev/input/uinput /dev/uhid /lib/modules 2>/dev/null; grep -c uinput /proc/misc || true"),
        "0\n"
    );
    assert_eq!(sh("command -v sudo pkexec doas; id -Gn"), "rig\n");
    for path in ["/dev/input/keyboard", "/dev/input/tablet", "/proc/$(pgrep -x Xorg)/mem"] {
        assert_mentions(&home.sh("desk", &format!("true 3<>{path}")).stderr, &["Permission denied"]);
    }
}
