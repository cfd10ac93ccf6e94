//! What a guest sees of an image.

use std::process::Command;

use rigs_e2e::registry::{Image, Layer, Registry};
use rigs_e2e::{Home, Run, assert_mentions};
use serde_json::json;
use tar::EntryType::{Fifo, Link, Symlink};

use crate::versioned;

const LISTING: &str = "cd data; find . | LC_ALL=C sort | while read -r it; do \
                       stat -c '%n %A' \"$it\"; readlink \"$it\"; [ -f \"$it\" ] && stat -c %h \"$it\" && cat \"$it\"; done; true";

fn layers(outside: &str) -> [Layer; 4] {
    let long = format!("data/{}/{}", "é".repeat(100), "n".repeat(255));
    let first = ["data", "data/opaque", "data/opaque/inner", "data/gone", "data/real", &long[..205]]
        .into_iter()
        .fold(Layer::default(), Layer::folder)
        .file("data/opaque/old", 0o644, "old\n")
        .file("data/opaque/inner/old", 0o644, "old\n")
        .file("data/gone/child", 0o644, "old\n")
        .file("data/removed", 0o644, "old\n")
        .file("data/becomes-a-folder", 0o644, "old\n")
        .file("data/original", 0o640, "first\n")
        .link(Link, "data/twin", "data/original")
        .link(Symlink, "data/through", "real")
        .member("data/pipe", &[], |header| header.set_entry_type(Fifo))
        .file(&long, 0o644, "long\n");
    let mut second = Layer::default()
        .folder("data/opaque")
        .file("data/opaque/early", 0o644, "new\n")
        .file("data/opaque/.wh..wh..opq", 0, "")
        .file("data/opaque/late", 0o644, "new\n")
        .file("data/.wh.gone", 0, "")
        .file("data/.wh.removed", 0, "")
        .folder("data/becomes-a-folder")
        .link(Link, "data/triplet", "data/twin")
        .file("data/original", 0o644, "second\n")
        .file("data/through/landed", 0o644, "new\n")
        .link(Link, "data/long-twin", &long)
        .link(Symlink, "data/long-link", &format!("../{long}"))
        .link(Symlink, "data/odd-link", &format!("./{}//x/", "l".repeat(94)))
        .folder("run/server")
        .file("etc/apk/repositories", 0o644, "https://alpine.test/main\n")
        .file("data/setuid", 0o4755, "")
        .file("opt/tools/greet", 0o755, "#!/bin/sh\necho \"$GREETING\"\n")
        .member("home/app/own", b"", |header| (header.set_uid(1234), header.set_gid(3_000_000)).0);
    // Version 2, effective, and CAP_NET_RAW permitted.
    let capability = [0x0200_0001_u32, 1 << 13, 0, 0, 0].map(u32::to_le_bytes).concat();
    second.0.append_pax_extensions([("SCHILY.xattr.security.capability", &*capability)]).unwrap();
    let second = second.file("opt/capable/busybox", 0o755, std::fs::read("/bin/busybox").unwrap());
    let hostile = Layer::default()
        .file(&format!("../../../../../../../..{outside}/by-dots"), 0o644, "inside\n")
        .link(Symlink, "escape", outside)
        .file("escape/by-link", 0o644, "inside\n")
        .file("escape/.wh.victim", 0, "");
    [Layer::busybox(), first, second, hostile]
}

#[test]
fn a_guest_sees_the_tree_and_the_settings_that_a_container_would() {
    let (home, registry) = (Home::with_own_cache(), Registry::start());
    let victim = home.write("outside/victim", "untouched");
    let outside = victim.parent().unwrap().to_str().unwrap();
    let image = Image::of(layers(outside)).with(
        "--config.user app --config.workingdir /srv/new --config.env PATH=/opt/tools:/bin --config.env GREETING=a=b",
    );
    let own = registry.push_as(&image, "app:own", &["tar+gzip", "tar+zstd", "tar"]);
    let foreign = registry.push(&versioned("foreign").with("--architecture arm64"), "app:foreign");
    let index = registry.push_index("app:1", &[("arm64", foreign), ("amd64", own)]);

    let _daemon_without_root = home.serve_in_namespace("true");
    home.open("dev", &format!("--image {}", registry.name("app:1")));
    let name = home.status("dev")["image"].take();
    assert_eq!(home.get(&format!("image {}", name.as_str().unwrap()))["status"]["digest"], index["digest"]);

    let seen = home.command(&["exec", "dev", "--user", "root", "--cwd", "/", "--", "sh", "-c", LISTING]).run().ok();
    assert_eq!(seen, Command::new("/bin/busybox").args(["sh", "-c", LISTING]).current_dir(image.unpack()).run().ok());
    assert_mentions(&seen, &["./setuid -rwsr-xr-x", "./twin -rw-r-----\n2\nfirst", "./real/landed", "./opaque/early"]);
    assert_eq!(home.sh("dev", "stat -c %u:%g ~/own").ok(), "1234:3000000\n");
    assert_mentions(&home.sh("dev", "/opt/capable/busybox cat /proc/self/status").ok(), &["CapPrm:\t0000000000002000"]);

    assert_eq!(home.sh("dev", &format!("cat {outside}/by-dots {outside}/by-link")).ok(), "inside\ninside\n");
    assert_eq!(rigs_e2e::machines::names_in(outside.as_ref()), ["victim"]);

    home.sh("dev", "test -d /run/server").ok();
    assert_mentions(&home.status("dev")["egress"].to_string(), &["alpine.test on 443", "apk in the image"]);
    assert_eq!(home.rigctl("exec dev -- greet").ok(), "a=b\n");
    assert_eq!(home.rigctl("exec dev --env GREETING=mine -- greet").ok(), "mine\n");
    assert_eq!(home.command(&["shell", "dev"]).run_with_input("greet").ok(), "a=b\n");
    assert_eq!(home.sh("dev", "id -un; pwd; echo $HOME").ok(), "app\n/srv/new\n/home/app\n");

    // The second rig is the spare, which was running before anybody asked for it.
    home.await_spare();
    let running = home.machine_processes();
    home.open("second", &format!("--image {}", registry.name("app:1")));
    assert!(running.contains(&home.hypervisor("second")));
    home.rigctl("fork second --name copy").ok();
    assert_eq!(home.rigctl("exec copy -- greet").ok(), "a=b\n");
}

#[test]
fn an_image_that_cannot_be_a_terminal_says_why() {
    let (home, registry) = (Home::with_own_cache(), crate::registry());
    registry.push(&Image::of([Layer::default().link(Symlink, "bin/sh", "missing")]), "app:bare");
    let foreign = registry.push(&versioned("").with("--architecture arm64"), "app:arm");
    registry.push_index("app:index", &[("arm64", foreign)]);
    registry.push(&Image::of([Layer::busybox().link(Link, "stolen", "/etc/shadow")]), "app:thief");
    for (tag, pieces) in [
        ("bare", ["no shell at /bin/sh", "use a variant"]),
        ("arm", ["is for linux/arm64", "not for linux/amd64"]),
        ("index", ["nothing for linux/amd64", "only for linux/arm64"]),
        ("thief", ["layer 1: stolen", "hard link"]),
        ("absent", ["manifest unknown", "check the image's name and tag"]),
    ] {
        let outcome = home.rigctl(&format!("run --image {} -- true", registry.name(&format!("app:{tag}"))));
        assert_mentions(&outcome.fails_with(125), &pieces);
    }
    let without_apt = home.build_image("tools", json!({"from": registry.name("app:1"), "packages": ["jq"]}));
    assert_mentions(&without_apt.fails_with(1), &["`packages` needs apt"]);
    assert_eq!(crate::custom_images(&home), [""; 0]);
}
