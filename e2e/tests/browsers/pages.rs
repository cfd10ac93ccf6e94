//! Dialogs, tabs, downloads, history and logs.

use rigs_e2e::browser::{Browser, ref_of};
use rigs_e2e::{assert_mentions, eventually};
use serde_json::json;

use crate::SHOP;

pub fn a_dialog_is_reported_at_once_and_answered(browser: &Browser) {
    let page = browser.extract("a11y");
    let clicked = browser.act("click", json!({"ref": ref_of(&page, "Empty")}));
    assert_eq!(clicked["dialog"], json!({"type": "confirm", "message": "Empty the basket?"}));
    assert_mentions(&browser.refusal("extract", json!({}), "failed"), &["confirm dialog", "Empty the basket?"]);
    assert_mentions(&browser.text("dialog", json!({"accept": false})), &["+ Last: confirmed false"]);
    assert_eq!(browser.act("click", json!({"ref": ref_of(&page, "Rename")}))["dialog"]["type"], "prompt");
    assert_mentions(&browser.text("dialog", json!({"accept": true, "text": "Bo"})), &["+ Last: named Bo"]);
    assert_mentions(&browser.refusal("dialog", json!({"accept": true}), "failed"), &["no dialog is open"]);
}

pub fn a_tab_and_a_download_are_in_the_clicks_result(browser: &Browser) {
    let page = browser.extract("a11y");
    let opened = browser.act("click", json!({"ref": ref_of(&page, "Terms")}));
    assert_eq!([&opened["openedTabs"], &opened["url"]], [&json!([2]), &json!(SHOP)], "{opened}");
    browser.act("tabs", json!({"tab": 2}));
    browser.wait_for(json!({"text": "Our terms"}));
    let listed = browser.act("tabs", json!({}));
    assert_eq!(
        [&listed["tab"], &listed["tabs"][0]["title"], &listed["tabs"][1]["title"]],
        [&json!(2), &json!("Shop"), &json!("Terms")]
    );
    assert_eq!(browser.act("tabs", json!({"close": true}))["tabs"], json!([{"tab": 1, "url": SHOP, "title": "Shop"}]));

    let clicked = browser.act("click", json!({"ref": ref_of(&page, "Receipt")}));
    assert_eq!(clicked["downloads"][0]["name"], "receipt.csv", "{clicked}");
    let complete = json!([{"name": "receipt.csv", "state": "complete"}]);
    eventually("it is complete", || (browser.act("downloads", json!({}))["downloads"] == complete).then_some(()));
    assert_eq!(browser.act("downloads", json!({"name": "receipt.csv"}))["content"], "total,42\n");
    let copy = format!("{}.csv", browser.rig);
    browser.act("copy_to_rig", json!({"path": "Downloads/receipt.csv", "to": "server", "destination": copy}));
    assert_eq!(browser.home.sh("server", &format!("cat {copy}")).ok(), "total,42\n");
}

pub fn evaluate_gives_values_and_errors_and_the_logs_have_both(browser: &Browser) {
    assert_eq!(
        browser.evaluate("({status: (await fetch('/nothing')).status, list: [1, undefined]})"),
        json!({"status": 404, "list": [1, null]})
    );
    assert_eq!(browser.evaluate("console.warn('careful'); () => document.title"), "Shop");
    assert_mentions(&browser.refusal("evaluate", json!({"expression": "nothing.here"}), "failed"), &["ReferenceError"]);
    browser.evaluate(
        "document.body.append(Object.assign(document.createElement('script'), {text: 'throw Error(`boom`)'}))",
    );
    let logged =
        |format, words: &str| eventually(words, || Some(browser.extract(format)).filter(|log| log.contains(words)));
    // The first of these was logged while the page loaded.
    assert_mentions(&logged("console", "boom"), &["log: starting {", "version", "warn: careful", "error: "]);
    assert_mentions(&logged("network", &format!("GET {SHOP}nothing → 404")), &[&format!("POST {SHOP}login → 200")]);
}

pub fn a_large_page_comes_in_parts(browser: &Browser) {
    let lines = "Array.from({length: 40}, (_, n) => `line ${n} `.padEnd(1000, 'x')).join('\\n')";
    browser.evaluate(&format!(
        "document.body.append(Object.assign(document.createElement('pre'), {{textContent: {lines}}}))"
    ));
    assert_mentions(&browser.text("extract", json!({})), &["Part 1 of 2"]);
    let whole = browser.extract("a11y");
    assert!((0..40).all(|number| whole.matches(&format!("\nline {number} x")).count() == 1), "{whole}");
    assert_mentions(&browser.refusal("extract", json!({"part": 3}), "invalidAction"), &["from 1 to 2"]);
    browser.evaluate("document.querySelector('pre').remove()");
}

/// In a tab of its own.
pub fn history_and_reloads(browser: &Browser) {
    let tab = browser.try_act("tabs", json!({"url": format!("{SHOP}cached")}));
    assert!(tab["ok"] == true || tab["error"]["code"] == "timeout", "{tab}");
    let fetched =
        || eventually("its script has run", || Some(browser.evaluate("document.title")).filter(|it| it != ""));
    let first = fetched();
    browser.act("reload", json!({"hard": true}));
    assert_ne!(fetched(), first, "the script came from the cache");
    assert_eq!(browser.go(&format!("{SHOP}cached#below"))["url"], format!("{SHOP}cached#below"));
    assert_eq!(browser.act("history", json!({"direction": "back"}))["url"], format!("{SHOP}cached"));
    browser.act("history", json!({"direction": "forward"}));
    browser.wait_for(json!({"url": "#below"}));
    assert_mentions(
        &browser.refusal("history", json!({"direction": "forward"}), "failed"),
        &["no page in that direction"],
    );
    browser.act("tabs", json!({"close": true}));

    let left = browser.act("click", json!({"ref": ref_of(&browser.extract("a11y"), "Leave")}));
    assert!(left["title"] == "Terms" || left["text"].as_str().unwrap().contains("still loading"), "{left}");
    browser.wait_for(json!({"text": "Our terms"}));
    assert_eq!(browser.act("history", json!({"direction": "back"}))["title"], "Shop");
}
