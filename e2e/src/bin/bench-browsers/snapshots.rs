//! The size of page snapshots beside Playwright MCP's, and whether anything of theirs is missing in ours.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use rigs_e2e::bench::{Figure, Report};
use rigs_e2e::browser::Browser;
use rigs_e2e::mcp::Mcp;
use rigs_e2e::{Home, Run, network, repository};
use serde_json::json;

/// Of the documentation that ships with Rust.
const GIVEN: [&str; 4] = ["index.html", "book/ch03-02-data-types.html", "std/index.html", "std/vec/struct.Vec.html"];
/// These were picked before they were first measured, and nothing has been tuned to them.
const OTHERS: [&str; 4] = [
    "cargo/reference/manifest.html",
    "nomicon/subtyping.html",
    "reference/expressions.html",
    "rustc/platform-support.html",
];
const CONTROLS: [&str; 8] = ["link", "button", "textbox", "searchbox", "checkbox", "radio", "combobox", "tab"];

fn serve(root: PathBuf) -> u16 {
    network::listen("127.0.0.1:0", move |mut client| {
        let head = network::read_head(&mut std::io::BufReader::new(&client)).unwrap_or_default();
        let path = head.split([' ', '?']).nth(1).unwrap_or_default().trim_start_matches('/');
        let kind = match Path::new(path).extension().and_then(|it| it.to_str()) {
            Some("css") => "text/css",
            Some("js") => "text/javascript",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        let content = std::fs::read(root.join(path)).ok().filter(|_| !path.contains(".."));
        write!(client, "HTTP/1.0 {} -\r\nContent-Type: {kind}\r\n\r\n", if content.is_some() { 200 } else { 404 })?;
        client.write_all(&content.unwrap_or_default())
    })
}

fn playwright(home: &Home) -> Mcp {
    let chromium = home.program("sh").args(["-c", "command -v chromium"]).run().ok();
    let mut peer = home.program(repository().join("e2e/peers/node_modules/.bin/playwright-mcp"));
    // Playwright turns Chromium's background networking off by itself.
    peer.args(["--headless", "--isolated", "--viewport-size=1280x800", "--executable-path", chromium.trim()]);
    peer.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    Mcp::start(&mut peer)
}

/// The names and texts of Playwright's YAML, without its roles, states and addresses.
fn words_of(theirs: &str) -> BTreeSet<String> {
    let lines =
        theirs.lines().filter_map(|line| line.trim_start().strip_prefix("- ")).filter(|it| !it.starts_with('/'));
    let said = lines.filter_map(|line| line.split_once(' ')).map(|(_, rest)| rest.replace("\\n", " "));
    let without_states = |text: String| {
        let is_state = |word: &&str| word.starts_with('[') && word.trim_end_matches([':', '\'']).ends_with(']');
        text.split(' ').filter(|word| !is_state(word)).collect::<Vec<_>>().join(" ")
    };
    let words = |text: String| text.split(|it: char| !it.is_alphanumeric()).map(String::from).collect::<Vec<_>>();
    said.map(without_states).flat_map(words).collect()
}

fn kilobytes(bytes: usize) -> Figure {
    Figure { amount: bytes as f64, shown: format!("{:.1} kB", bytes as f64 / 1e3) }
}

pub fn run() {
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).run().ok();
    let docs = Path::new(sysroot.trim()).join("share/doc/rust/html");
    assert!(docs.exists(), "the pages are missing; run `rustup component add rust-docs`");
    let (port, home, mut report) = (serve(docs), crate::home_with("chromium"), Report::beside("Playwright MCP"));
    let rule = json!({"rig": "browser", "allow": [{"host": "docs.example", "ports": [port], "address": "127.0.0.1"}]});
    home.apply(&rigs_e2e::api::record("EgressAllowlist", "docs", rule).to_string()).ok();
    home.await_reason("egressallowlist docs", "InForce");
    let (browser, mut peer) = (Browser::new(&home, "browser"), playwright(&home));
    for (name, pages) in [("These four", GIVEN), ("The four others", OTHERS)] {
        let mut sums = [0, 0];
        for page in pages {
            browser.go(&format!("http://docs.example:{port}/{page}"));
            peer.call("browser_navigate", json!({"url": format!("http://127.0.0.1:{port}/{page}")})).unwrap();
            let (ours, theirs) = (browser.extract("a11y"), peer.call("browser_snapshot", json!({})).unwrap());
            let role =
                |line: &str| line.trim_start_matches([' ', '-', '\'']).split([' ', ':']).next().map(String::from);
            let controls = theirs.lines().filter_map(role).filter(|role| CONTROLS.contains(&&**role)).count();
            let words = words_of(theirs.split_once("```yaml").expect("it has a snapshot").1);
            let missing: Vec<_> = words.iter().filter(|word| !ours.contains(*word)).collect();
            let refs = ours.matches("](e").count();
            println!(
                "{page}: {refs} refs for their {controls} controls; of their {} words, ours lacks {missing:?}",
                words.len()
            );
            report.compare(page, kilobytes(ours.len()), kilobytes(theirs.len()), Some(1.0));
            sums = [sums[0] + ours.len(), sums[1] + theirs.len()];
        }
        report.compare(name, kilobytes(sums[0]), kilobytes(sums[1]), Some(2.0));
    }
    report.print();
}
