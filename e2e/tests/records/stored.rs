//! Every data directory in `e2e/stored`, each written by a released version, opens whole.

use std::fs;
use std::path::Path;

use rigs_e2e::machines::names_in;
use rigs_e2e::{Home, Run, assert_mentions, repository};
use serde_json::Value;

/// Where `write.sh` made them.
const PLACE: &str = "/tmp/rigs-stored";

fn check(archive: &Path) {
    let (place, mut home) = (Path::new(PLACE), Home::new());
    let _ = fs::remove_dir_all(place);
    fs::create_dir(place).unwrap();
    // With today's times, since rescued work is kept for a week.
    home.program("tar").args(["-xmz", "--no-same-owner", "-C", PLACE, "-f"]).arg(archive).run().ok();
    home.data = place.join("home");
    let read = |name: &str| fs::read_to_string(place.join(name)).unwrap();

    let lists: Vec<Value> = serde_json::Deserializer::from_str(&read("records.json")).into_iter().flatten().collect();
    let records: Vec<_> = lists.iter().flat_map(|list| list["items"].as_array().unwrap()).collect();
    assert!(records.len() >= 7);
    for then in records {
        let now =
            home.get(&format!("{} {}", then["kind"].as_str().unwrap(), then["metadata"]["name"].as_str().unwrap()));
        for field in
            ["/spec", "/metadata/uid", "/metadata/labels", "/metadata/annotations", "/status/id", "/status/phase"]
        {
            assert_eq!(now.pointer(field), then.pointer(field), "{field} of {then}");
        }
    }
    assert_eq!(home.rigctl("audit dev -o json").ok(), read("audit.jsonl"));
    assert_mentions(&home.rigctl("logs dev").ok(), &["set up"]);
    home.command(&["get", "rigs", "-n", "team"]).env("RIG_TOKEN", read("ann.token").trim()).run().ok();

    let refs = format!("refs/rigs/{}", home.status("dev")["id"].as_str().unwrap());
    home.rigctl("fetch dev").ok();
    let show = ["show".to_owned(), format!("{refs}/main:file"), format!("{refs}/uncommitted:file")];
    assert_eq!(home.program("git").current_dir(place.join("project")).args(show).run().ok(), "two\nthree\n");
    drop(home);
    fs::remove_dir_all(place).unwrap();
}

#[test]
fn records_tokens_logs_and_rescued_work_of_every_release_open() {
    let folder = repository().join("e2e/stored");
    let archives: Vec<_> = names_in(&folder).into_iter().filter(|name| name.ends_with(".tar.gz")).collect();
    assert!(!archives.is_empty());
    archives.iter().for_each(|name| check(&folder.join(name)));
}
