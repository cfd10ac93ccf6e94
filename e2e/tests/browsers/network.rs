//! What a browser reaches, and what reaches it.

use std::io::{Read, Write};
use std::net::TcpStream;

use rigs_e2e::api::record;
use rigs_e2e::browser::Browser;
use rigs_e2e::{Home, assert_mentions, eventually};
use serde_json::json;

pub fn declare_domains(home: &Home) {
    home.rigctl("workspace create other").ok();
    let domain = |name: &str, workspace| {
        let mut domain = record("DevDomain", name, json!({"domain": name, "rig": "server", "port": 4000}));
        domain["metadata"]["namespace"] = json!(workspace);
        home.apply(&domain.to_string()).ok();
    };
    domain("theirs.test", "other");
    domain("shop.localhost", "default");
    home.await_reason("devdomain shop.localhost", "Serving");
}

fn fetches(browser: &Browser, url: &str) -> bool {
    browser.evaluate(&format!("fetch('{url}', {{mode: 'no-cors'}}).then(() => true, () => false)")) == true
}

pub fn a_page_reaches_no_other_host_and_not_its_own_automation(browser: &Browser) {
    // Nothing that the browser did by itself has met the gate.
    assert_eq!(
        browser.home.status(&browser.rig)["egress"]["refused"].as_array().map_or(0, Vec::len),
        0,
        "{}",
        browser.home.status(&browser.rig)["egress"]
    );
    let tried =
        browser.act("evaluate", json!({"expression": "fetch('http://elsewhere.example/').catch(() => 'failed')"}));
    assert_mentions(
        tried["text"].as_str().unwrap(),
        &["failed", &format!("rigctl allow {} elsewhere.example:80", browser.rig)],
    );
    assert!(fetches(browser, "http://localhost:3000/") && !fetches(browser, "http://localhost:4001/"));
    assert!(!fetches(browser, "http://127.0.0.1:6665/status") && !fetches(browser, "http://127.0.0.1:6666/"));

    // The start page's port is the one that every engine listens on.
    browser.home.apply(&record("PortForward", &browser.rig, json!({"rig": browser.rig, "port": 80})).to_string()).ok();
    let port = eventually("it has a port", || {
        browser.home.get(&format!("portforward {}", browser.rig))["status"]["hostPort"].as_u64()
    });
    let (mut client, mut answer) = (TcpStream::connect(("127.0.0.1", port as u16)).unwrap(), [0]);
    let _ = client.write_all(b"GET / HTTP/1.0\r\n\r\n");
    assert_eq!(client.read(&mut answer).unwrap_or(0), 0);
}

/// WebKit reads the bundle: the image's, then the host's, then that of the dev domains.
pub fn the_hosts_authorities_are_trusted_once_each(browser: &Browser) {
    let count = |listing: &str| browser.home.sh(&browser.rig, &format!("{listing} | wc -l")).ok();
    let found = match &*browser.rig {
        "chromium" => count("certutil -L -d sql:/home/rig/.pki/nssdb | grep 'rigs-[0-9].*C,,'"),
        "firefox" => count("certutil -L -d sql:/home/rig/profile | grep 'rigs-[0-9].*C,,'"),
        _ => count(
            "tail -n +$(($(wc -l </etc/ssl/image-authorities.crt) + 1)) /run/rigs/authorities.crt | grep BEGIN | sed 1d",
        ),
    };
    assert_eq!(found, count("grep BEGIN /run/rigs/host-authorities.crt"));
}

pub fn a_dev_domain_is_trusted_and_another_workspaces_is_refused(browser: &Browser) {
    assert!(fetches(browser, "https://shop.localhost/terms"));
    assert_mentions(browser.go("https://page.test/")["text"].as_str().unwrap(), &["# Order", "[Send]"]);
    assert_eq!(browser.act("clipboard_read", json!({}))["ok"], true);
    assert_eq!(browser.go("http://page.test/")["title"], "Order");
    assert_mentions(&browser.refusal("clipboard_read", json!({}), "unsupported"), &["secure context", "type"]);
    let refused = browser.refusal("navigate", json!({"url": "http://theirs.test/"}), "failed");
    assert_mentions(&refused, &["did not load", "the gate refused theirs.test:80"]);
}
