//! `rigctl apply --watch`.

use std::{fs, io::Write};

use rigs_e2e::{Home, Run, Running, eventually};

use crate::{document, forward, forwards};

fn follow(home: &Home, source: &str) -> Running {
    let follower = home.command(&["apply", "--watch", "--prune", "-f", source]).start();
    follower.wait_for_output("Watching for changes");
    follower
}

#[test]
fn saves_new_files_and_removals_are_followed() {
    let home = Home::new();
    let first = home.write("app/a.yaml", forward("a", 1));
    let follower = follow(&home, "app");

    home.write("app/a.yaml", forward("a", 2));
    follower.wait_for_output("portforward/a configured");
    home.write("app/.b.yaml.swp", "not a manifest");
    home.write("app/b.yaml", forward("b", 1));
    follower.wait_for_output("portforward/b created");
    fs::remove_file(first).unwrap();
    follower.wait_for_output("portforward/a pruned");

    assert_eq!(forwards(&home), "b");
    assert!(!follower.output().contains("error"));
}

#[test]
fn a_file_that_an_editor_saves_by_rename_is_followed_again_and_again() {
    let home = Home::new();
    let file = home.write("a.yaml", forward("a", 1));
    let _follower = follow(&home, "a.yaml");
    for port in 2..5 {
        fs::rename(home.write("a.yaml.new", forward("a", port)), &file).unwrap();
        eventually("the save was applied", || (home.get("portforward a")["spec"]["port"] == port).then_some(()));
    }
}

#[test]
fn a_broken_empty_or_half_saved_file_reports_its_fault_and_deletes_nothing() {
    let home = Home::new();
    let whole = forward("a", 1) + &forward("b", 1);
    let file = home.write("app/a.yaml", &whole);
    let follower = follow(&home, "app");
    let before = home.get("portforwards");

    home.write("app/a.yaml", &whole[..whole.len() - 8]);
    follower.wait_for_output("app/a.yaml:10: not valid YAML");
    home.write("app/a.yaml", "");
    follower.wait_for_output("app/a.yaml: holds no record");
    // Valid as far as it goes, so only its being open tells that it is not finished.
    let mut writer = fs::File::create(file).unwrap();
    writer.write_all(forward("a", 1).as_bytes()).unwrap();
    follower.wait_for_output("is still being written");
    assert_eq!(home.get("portforwards"), before);

    writer.write_all((forward("b", 1) + &forward("c", 1)).as_bytes()).unwrap();
    drop(writer);
    follower.wait_for_output("portforward/c created");
    assert!(!follower.output().contains("pruned"));
}

#[test]
fn a_closed_rig_is_replaced_only_when_its_document_changes() {
    let home = Home::new();
    home.write("app/rig.yaml", document("Rig", "dev", "surface: ios"));
    let follower = follow(&home, "app");
    home.rigctl(r#"patch rig dev -p {"spec":{"state":"closed"}}"#).ok();

    home.write("app/z.yaml", forward("web", 1));
    follower.wait_for_output("portforward/web created");
    assert!(!follower.output().contains("replaced"));

    home.write("app/rig.yaml", document("Rig", "dev", "surface: ios, ttl: 1h"));
    follower.wait_for_output("rig/dev replaced");
}
