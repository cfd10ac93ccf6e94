//! Runs `e2e/node/ui/suite.js`.

use rigs_e2e::{Home, repository};
use serde_json::json;

#[test]
fn the_page_passes_every_check() {
    let home = Home::with_phones();
    home.configure_host(json!({"spares": 0, "memoryBudget": "20Gi"}));
    let mut node = home.program("node");
    node.arg("--test-reporter=spec").arg(repository().join("e2e/node/ui/suite.js"));
    let picture = repository().join("target/tmp/ui-failure.png");
    assert!(node.env("FAILURE_PICTURE", &picture).status().unwrap().success(), "see {}", picture.display());
}
