//! One suite for all three engines, on real guests. A terminal rig serves the React app of `e2e/node/app`.
//!
//! An emulated browser takes long to start, so each engine's checks share one rig, and run in order. A check starts on
//! the shop, logged in, and leaves it so. `RIG_ENGINES=firefox` runs one engine.

mod forms;
mod lanes;
mod lifecycle;
mod network;
mod pages;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use rigs_e2e::browser::{Browser, ENGINES, engines};
use rigs_e2e::{Home, Run, eventually, repository};
use serde_json::json;

const SHOP: &str = "http://localhost:4000/";

macro_rules! checks {
    ($($check:path,)*) => { &[$((stringify!($check), $check)),*] };
}

type Check = fn(&Browser);

const CHECKS: &[(&str, Check)] = checks![
    forms::a_new_browser_logs_in_by_refs,
    forms::a_snapshot_has_every_control_and_the_fence_holds,
    forms::fill_select_and_check_reach_react,
    forms::keys_type_any_text_and_replace_a_selection,
    forms::refs_and_selectors_cross_frames_and_shadow_roots,
    forms::an_action_waits_until_its_target_is_ready,
    forms::the_mouse_clicks_drags_and_scrolls,
    forms::files_are_uploaded_from_the_terminal_or_from_the_action,
    forms::the_clipboard_goes_both_ways,
    pages::a_dialog_is_reported_at_once_and_answered,
    pages::a_tab_and_a_download_are_in_the_clicks_result,
    pages::evaluate_gives_values_and_errors_and_the_logs_have_both,
    pages::a_large_page_comes_in_parts,
    lanes::a_screenshot_undoes_no_resize,
    lanes::a_model_gets_a_small_picture_and_hits_what_it_sees,
    lanes::a_viewer_gets_a_frame_when_the_page_changes,
    lanes::a_persons_drop_fills_a_file_input,
    lanes::a_page_is_heard_on_the_speakers,
    lanes::a_takeover_leaves_observing_and_releases_the_button,
    lanes::the_audit_log_has_no_typed_text,
    network::a_page_reaches_no_other_host_and_not_its_own_automation,
    lifecycle::a_fork_is_logged_in,
    lifecycle::two_clones_of_the_template_make_different_keys,
    pages::history_and_reloads,
    network::the_hosts_authorities_are_trusted_once_each,
    network::a_dev_domain_is_trusted_and_another_workspaces_is_refused,
    lifecycle::an_endless_load_and_an_endless_loop_time_out,
    lifecycle::a_dead_browser_is_restarted,
];

fn serve_the_shop(home: &Home) {
    let (node, bundle) = (repository().join("e2e/node"), home.folder().join("app/main.js"));
    let mut esbuild = home.program(node.join("node_modules/.bin/esbuild"));
    esbuild.arg(node.join("app/main.jsx")).args(["--bundle", "--minify", "--jsx=automatic", "--log-level=warning"]);
    esbuild.arg(format!("--outfile={}", bundle.display())).run().ok();
    std::fs::copy(node.join("app/server.py"), bundle.with_file_name("server.py")).unwrap();
    home.rigctl("cp app server:app").ok();
    home.rigctl("exec server -d -- python3 app/server.py").ok();
    eventually("the shop listens", || home.sh("server", "curl -sf localhost:4000").code.filter(|code| *code == 0));
}

/// The names of those that fail.
fn run_checks(browser: &Browser) -> Vec<String> {
    let mut failed = Vec::new();
    for (name, check) in CHECKS {
        let (began, passed) = (Instant::now(), catch_unwind(AssertUnwindSafe(|| check(browser))).is_ok());
        println!("{} {name}: {} in {:.1?}", browser.rig, if passed { "ok" } else { "FAILED" }, began.elapsed());
        if !passed {
            failed.push(format!("{} {name}", browser.rig));
            browser.try_act("dialog", json!({"accept": false}));
            browser.try_act("navigate", json!({"url": SHOP}));
        }
    }
    failed
}

#[test]
fn every_engine_passes_every_check() {
    let (home, engines) = (Home::with_guests(), engines());
    home.configure_host(json!({"spares": 0, "memoryBudget": "20Gi"}));
    let manifest = std::fs::read_to_string(repository().join("manifests/three-browsers.yaml")).unwrap();
    let is_wanted = |document: &&str| ENGINES.iter().all(|it| engines.contains(it) || !document.contains(it));
    home.apply(&manifest.split("---\n").filter(is_wanted).collect::<Vec<_>>().join("---\n")).ok();
    home.rigctl("wait server --for ready --timeout 15m").ok();
    serve_the_shop(&home);
    network::declare_domains(&home);

    let failed: Vec<_> = std::thread::scope(|scope| {
        let suites = engines.iter().map(|engine| scope.spawn(|| run_checks(&Browser::new(&home, engine))));
        suites.collect::<Vec<_>>().into_iter().flat_map(|suite| suite.join().unwrap()).collect()
    });
    assert!(failed.is_empty() && !engines.is_empty(), "{failed:#?}");
}
