//! `rigctl image ls`, `export`, `import` and `prune`.

use std::fs;

use rigs_e2e::machines::names_in;
use rigs_e2e::{Home, Run, assert_mentions, eventually};
use serde_json::json;

use crate::{custom_images, registry};

#[test]
fn an_exported_image_boots_elsewhere_without_its_registry_and_only_if_it_is_sound() {
    let (source, home, registry) = (Home::with_own_cache(), Home::with_own_cache(), registry());
    source.build_image("app", json!({"from": registry.name("app:1")})).ok();
    let printed = source.rigctl("image export app").ok();
    assert_eq!(printed, source.program("sha256sum").arg("app.tar").run().ok());
    drop(registry);

    let sound = fs::read(source.folder().join("app.tar")).unwrap();
    let with = |old: &str, new: &str| {
        let at = sound.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
        [&sound[..at], new.as_bytes(), &sound[at + old.len()..]].concat()
    };
    for (content, complaint) in [
        (with("BusyBox", "Damaged"), "it is damaged"),
        (with("\"app\"", "\"ape\""), "it is damaged"),
        (sound[..sound.len() / 2].to_vec(), "it is damaged"),
        (with("\"format\": 1", "\"format\": 0"), "rebuild this image"),
        (with("\"format\": 1", "\"format\": 9"), "upgrade this one"),
        (with("amd64", "arm64"), "it is for arm64 guests, and this host's are amd64"),
        (b"something else".to_vec(), "neither from `rigctl image export`"),
    ] {
        home.write("app.tar", content);
        assert_mentions(&home.rigctl("image import app.tar").fails_with(1), &[complaint]);
    }
    home.write("app.tar", &sound);
    let import = |sum: &str| home.rigctl(&format!("image import app.tar --sha256 {sum}"));
    assert_mentions(&import(&"0".repeat(64)).fails_with(1), &["its SHA-256 is", &printed[..64]]);
    assert_eq!(custom_images(&home), [""; 0]);

    assert_eq!(import(&printed[..64]).ok(), "rigimage/app imported\n");
    assert_mentions(&import(&printed[..64]).fails_with(1), &["already", "--name"]);
    home.rigctl("image prune").ok();
    assert_eq!(home.rigctl("run --image app -- cat /version").ok(), "one");
    let digest = source.get("image app")["status"]["digest"].take();
    let listed = home.rigctl("image ls").ok();
    let row = |name| listed.lines().find(|line| line.starts_with(name)).unwrap();
    assert_mentions(row("app "), &["/app:1", &digest.as_str().unwrap()[..19], " MB", "ready"]);
    assert_mentions(row("terminal "), &["built-in", "built on first use"]);
}

#[test]
fn a_default_image_travels_to_another_cache() {
    let (home, source) = (Home::with_own_cache(), Home::with_guests());
    let file = home.folder().join("terminal.tar");
    source.rigctl(&format!("image export terminal -o {}", file.display())).ok();
    assert_eq!(home.rigctl("image import terminal.tar").ok(), "terminal imported\n");
    assert_eq!(home.rigctl("image build terminal").ok(), source.rigctl("image build terminal").ok());
    assert_mentions(&home.rigctl("image prune").ok(), &["removed image-terminal-"]);
}

#[test]
fn neither_pruning_nor_deleting_an_image_takes_anything_from_a_rig() {
    let (home, registry) = (Home::with_own_cache(), registry());
    let cached =
        |kind: &str| names_in(&home.folder().join("cache/v1")).iter().filter(|it| it.starts_with(kind)).count();
    home.build_image("app", json!({"from": registry.name("app:1")})).ok();
    home.open("dev", "--image app");
    home.rigctl("hibernate dev").ok();
    home.rigctl("stop --keep").ok();

    assert_eq!(["layer-", "template-"].map(cached), [2, 1]);
    assert_mentions(&home.rigctl("image prune").ok(), &["removed layer-", "freed "]);
    assert_eq!((["layer-", "template-"].map(cached), custom_images(&home).len()), ([0, 1], 1));

    home.open("other", "--image app");
    home.rigctl("delete image app").ok();
    eventually("its file is gone", || custom_images(&home).is_empty().then_some(()));
    home.rigctl("wake dev").ok();
    assert_eq!(["dev", "other"].map(|rig| home.sh(rig, "cat /version").ok()), ["one"; 2]);
    home.rigctl("close dev other").ok();
    eventually("the template is pruned", || {
        (home.rigctl("image prune").ok(), (cached("template-") == 0).then_some(())).1
    });
}
