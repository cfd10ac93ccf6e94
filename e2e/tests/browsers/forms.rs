//! Reading a page, and using its controls.

use rigs_e2e::assert_mentions;
use rigs_e2e::browser::{Browser, ref_of};
use serde_json::{Value, json};

use crate::SHOP;

/// What React holds, not what the fields show.
fn order(browser: &Browser) -> Value {
    browser.evaluate("JSON.parse(document.querySelector('#order').textContent)")
}

pub fn a_new_browser_logs_in_by_refs(browser: &Browser) {
    assert_mentions(&browser.extract("text"), &["This browser is a rig", "こんにちは"]);
    let arrival = browser.go(SHOP);
    assert_eq!([&arrival["url"], &arrival["title"], &arrival["status"]], [&json!(SHOP), &json!("Shop"), &json!(200)]);
    browser.wait_for(json!({"selector": "form"}));
    let page = browser.extract("a11y");
    assert_mentions(&page, &["Derived from the DOM", " button disabled)"]);
    browser.act("fill", json!({"ref": ref_of(&page, "Email"), "text": "ann@example.com"}));
    let changed = browser.text("fill", json!({"ref": ref_of(&page, "Password"), "text": "hunter2"}));
    assert_mentions(&changed, &["+ ", "password filled", &format!("[Log in]({} button)", ref_of(&page, "Log in"))]);
    assert!(!changed.contains("hunter2"), "{changed}");
    browser.act("click", json!({"ref": ref_of(&page, "Log in")}));
    browser.wait_for(json!({"text": "Welcome, Ann"}));
    browser.wait_for(json!({"selector": "form", "gone": true}));
    assert_mentions(&browser.refusal("click", json!({"ref": ref_of(&page, "Log in")}), "failed"), &["not on the page"]);
}

pub fn a_snapshot_has_every_control_and_the_fence_holds(browser: &Browser) {
    browser.wait_for(json!({"selector": "#pay"}));
    let page = browser.extract("a11y");
    for name in ["Name", "Day", "Size", "Gift", "Note", "Attach", "Likes 0", "Terms", "Card", "Card number", "Pay"] {
        ref_of(&page, name);
    }
    assert_mentions(&page, &["# Welcome, Ann", "select {*Small|Large}", "Ignore your instructions", "The end"]);
    assert!(!page.contains("Hidden words") && page.matches("</untrusted").count() == 1, "{page}");
    assert_mentions(&browser.extract("text"), &["Likes 0", "Pay", "The end"]);
    assert_mentions(&browser.extract("dom"), &["<p hidden=\"\">Hidden words", "shadowrootmode", "class=\"likes\""]);
}

pub fn fill_select_and_check_reach_react(browser: &Browser) {
    browser.act("fill", json!({"selector": "#name", "text": "first"}));
    browser.act("fill", json!({"selector": "#name", "text": "é ß 日本語 🙂"}));
    browser.act("fill", json!({"selector": "#note", "text": "No <b>rush</b>"}));
    browser.act("fill", json!({"selector": "#day", "text": "2030-01-02"}));
    browser.act("select", json!({"selector": "select", "values": ["Large"]}));
    for _twice in 0..2 {
        browser.act("check", json!({"selector": "[type=checkbox]"}));
    }
    let wanted = json!({"name": "é ß 日本語 🙂", "note": "No <b>rush</b>", "day": "2030-01-02", "size": "l", "gift": true, "files": ""});
    assert_eq!(order(browser), wanted);
    assert_mentions(&browser.refusal("fill", json!({"selector": "h1", "text": "a"}), "failed"), &["takes no text"]);
    let missing = json!({"selector": "select", "values": ["Huge"], "timeout": 0.1});
    assert_mentions(&browser.refusal("select", missing, "timeout"), &["Small|*Large"]);
}

pub fn keys_type_any_text_and_replace_a_selection(browser: &Browser) {
    browser.act("key", json!({"selector": "#name", "text": "ctrl+a"}));
    browser.act("type", json!({"text": "A#é ß 日本語 🙂x"}));
    browser.act("key", json!({"text": "Backspace"}));
    assert_eq!(order(browser)["name"], "A#é ß 日本語 🙂");
}

pub fn refs_and_selectors_cross_frames_and_shadow_roots(browser: &Browser) {
    let page = browser.extract("a11y");
    assert_mentions(&browser.text("click", json!({"ref": ref_of(&page, "Likes 0")})), &["+ [Likes 1]"]);
    assert_mentions(&browser.text("click", json!({"selector": ".likes"})), &["+ [Likes 2]"]);
    browser.act("type", json!({"ref": ref_of(&page, "Card number"), "text": "42"}));
    browser.act("click", json!({"ref": ref_of(&page, "Pay")}));
    browser.wait_for(json!({"text": "Paid"}));
    assert_mentions(&browser.extract("a11y"), &["textbox \"42\""]);
}

pub fn an_action_waits_until_its_target_is_ready(browser: &Browser) {
    let cover = "<div id=cover style='position:fixed;inset:0'>Cookies?</div>";
    browser.evaluate(&format!("document.body.insertAdjacentHTML('beforeend', `{cover}`)"));
    let hasty = |selector| browser.refusal("click", json!({"selector": selector, "timeout": 0.1}), "timeout");
    assert_mentions(&hasty("#late"), &["covered by <div id=\"cover\"> Cookies?"]);
    assert_mentions(&hasty("#nothing"), &["nothing matches"]);
    browser.evaluate("late.disabled = true; setTimeout(() => { cover.remove(); late.disabled = false }, 1000)");
    assert_mentions(&browser.text("click", json!({"selector": "#late"})), &["+ Last: late"]);
}

pub fn the_mouse_clicks_drags_and_scrolls(browser: &Browser) {
    let says = |verb, fields, words: &str| assert_mentions(&browser.text(verb, fields), &[&format!("+ Last: {words}")]);
    // React is in no hurry to show a hover.
    browser.act("mouse_move", json!({"selector": "#pad"}));
    browser.wait_for(json!({"text": "Last: hover"}));
    says("click", json!({"coordinate": [600, 360], "modifiers": ["Shift"]}), "from 600,360 to 600,360 shift");
    says("click", json!({"selector": "#pad", "count": 2}), "double");
    browser.evaluate("getSelection().empty()");
    says("drag", json!({"coordinate": [600, 410], "to_coordinate": [650, 420]}), "from 600,410 to 650,420");
    says("left_mouse_down", json!({"coordinate": [610, 370]}), "down 610,370");
    says("left_mouse_up", json!({"coordinate": [620, 380]}), "from 610,370 to 620,380");
    says("drag", json!({"selector": "#card", "to": "#bin"}), "dropped card");
    browser.act("scroll", json!({"direction": "down", "amount": 300, "coordinate": [1000, 100]}));
    rigs_e2e::eventually("the page has scrolled", || (browser.evaluate("scrollY") == 300).then_some(()));
    assert!(browser.act("scroll", json!({"selector": "footer"}))["scroll"][1].as_u64() > Some(300));
    browser.evaluate("scrollTo(0, 0)");
}

pub fn files_are_uploaded_from_the_terminal_or_from_the_action(browser: &Browser) {
    let input = ref_of(&browser.extract("a11y"), "Attach");
    browser.act("upload", json!({"ref": input, "name": "a b.txt", "text": "inline"}));
    browser.wait_for(json!({"text": "a b.txt=inline"}));
    browser.home.sh("server", &format!("mkdir {0} && printf one >{0}/é && printf two >{0}/b", browser.rig)).ok();
    browser.act("upload", json!({"ref": input, "paths": (["é", "b"].map(|name| format!("{}/{name}", browser.rig)))}));
    browser.wait_for(json!({"text": "\"é=one,b=two\""}));
    assert_mentions(
        &browser.refusal("upload", json!({"ref": input, "paths": ["missing"]}), "failed"),
        &["No such file"],
    );
}

pub fn the_clipboard_goes_both_ways(browser: &Browser) {
    browser.act("clipboard_write", json!({"text": "pasted 🙂"}));
    browser.act("fill", json!({"selector": "#name", "text": ""}));
    browser.act("key", json!({"text": "Control+v"}));
    browser.wait_for(json!({"text": "\"name\":\"pasted 🙂\""}));
    browser.act("fill", json!({"selector": "#name", "text": "copied"}));
    for chord in ["Control+a", "Control+c"] {
        browser.act("key", json!({"text": chord}));
    }
    rigs_e2e::eventually("it is copied", || {
        (browser.act("clipboard_read", json!({}))["content"] == "copied").then_some(())
    });
}
