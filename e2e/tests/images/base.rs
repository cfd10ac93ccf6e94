//! A host without mmdebstrap: the kernel and the default images come by way of a Debian base in a registry.
//!
//! Installing a whole recipe under emulation takes many minutes, so here a script stands in for the base's apt.
//! `make test-arm` installs one for real.

use std::fs;
use std::process::Command;

use rigs_e2e::machines::names_in;
use rigs_e2e::network::{listen, serve_http};
use rigs_e2e::registry::{Image, Layer, Registry};
use rigs_e2e::{Home, Run, assert_mentions};

const KEYRING: &str = "usr/share/keyrings/debian-archive-keyring.gpg";

/// The one that this host's own apt uses.
fn debian_mirror() -> String {
    let list = || Command::new("apt-get").args(["indextargets", "--format", "$(REPO_URI)", "Label: Debian"]).run().ok();
    let named = std::env::var("RIG_DEBIAN_MIRROR").unwrap_or_else(|_| list());
    named.lines().next().expect("RIG_DEBIAN_MIRROR names a mirror").trim_end_matches('/').to_owned()
}

fn base(mirror: &str, keyring: &[u8], version: &str) -> Image {
    let files = Layer::busybox()
        .file(KEYRING, 0o644, keyring)
        .file("etc/apt/sources.list.d/debian.sources", 0o644, format!("Types: deb\nURIs: {mirror}\nSuites: trixie\n"))
        .file("usr/bin/apt-get", 0o755, "#!/bin/sh\necho \"$@\" >>/asked-of-apt\n")
        .file("usr/bin/useradd", 0o755, "#!/bin/sh\necho rig:x:1000:1000::/:/bin/sh >>/etc/passwd\n")
        .folder("etc/sudoers.d")
        .file("version", 0o644, version);
    Image::of([files]).with("--config.env FROM_THE_BASE=1")
}

fn debian_keyring() -> Vec<u8> {
    fs::read(format!("/{KEYRING}")).unwrap()
}

/// With an empty cache.
fn over(registry: &Registry) -> Home {
    let home = Home::with_guests().with_env("RIG_DEBIAN_BASE", registry.name("debian:trixie"));
    let cache = home.folder().join("cache").display().to_string();
    home.with_env("RIG_CACHE", cache)
}

#[test]
fn the_kernel_and_the_default_image_come_from_the_base_as_it_was_first_pulled() {
    let (registry, mirror) = (Registry::start(), debian_mirror());
    let home = over(&registry);
    // Finding out again whether the accelerator works can take ten seconds.
    home.share_cache(&["probe-"]);
    registry.push(&base(&mirror, &debian_keyring(), "first\n"), "debian:trixie");
    let mut without_consent = home.command(&["image", "build", "terminal"]);
    let attempt = without_consent.env_remove("RIG_ALLOW_EMULATION").run();
    if attempt.code != Some(0) {
        assert_mentions(&attempt.stderr, &["--allow-emulation"]);
    }

    registry.push(&base(&mirror, &debian_keyring(), "second\n"), "debian:trixie");
    home.open("dev", "");
    assert_eq!(home.sh("dev", "cat /version; id -un; echo $FROM_THE_BASE").ok(), "first\nrig\n\n");
    assert_mentions(&home.sh("dev", "cat /asked-of-apt").ok(), &[" git git-lfs ", " sudo\n"]);
    assert_mentions(&home.rigctl("image build terminal").ok(), &["terminal sha256:"]);
}

#[test]
fn a_mirror_that_serves_anything_but_what_debian_signed_gives_no_kernel() {
    let (registry, mirror) = (Registry::start(), debian_mirror());
    let release =
        ureq::get(format!("{mirror}/dists/trixie/InRelease")).call().unwrap().body_mut().read_to_string().unwrap();
    let other_keys = fs::read("/usr/share/keyrings/debian-archive-removed-keys.gpg").unwrap();
    for (release, keyring, complaint) in [
        (release.replace("Origin: Debian", "Origin: Forged"), debian_keyring(), "not signed by a key"),
        (release.clone(), other_keys, "not signed by a key"),
        (release, debian_keyring(), "Packages.xz is not the file that Debian signed"),
    ] {
        let port = listen("127.0.0.1:0", move |client| {
            serve_http(client, |head, _| {
                Some(if head.contains("/InRelease") { &release } else { "forged" }.as_bytes().into())
            })
        });
        let address = format!("http://127.0.0.1:{port}");
        registry.push(&base(&mirror, &keyring, ""), "debian:trixie");
        let home = over(&registry).with_env("RIG_DEBIAN_MIRROR", address);
        assert_mentions(&home.rigctl("image build terminal").fails_with(1), &[complaint]);
        assert!(!names_in(&home.folder().join("cache/v1")).iter().any(|name| name.starts_with("kernel-")));
    }
}
