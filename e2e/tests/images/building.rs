//! `packages`, `run` and the baseline, in a machine behind the gate.

use std::fs;

use rigs_e2e::network::{Log, listen, serve_http};
use rigs_e2e::registry::{Image, Layer, Registry};
use rigs_e2e::{Home, Run, assert_mentions, eventually};
use serde_json::json;

use crate::{custom_images, read_in, registry};

#[test]
fn commands_run_as_root_in_a_guest_that_reaches_only_what_the_record_allows() {
    let (home, registry, requests) = (Home::with_own_cache(), Registry::start(), Log::default());
    let paths = ["old/name/kept", "old/name/dropped", "old/file", "old/emptied/child"];
    let files = paths.into_iter().fold(Layer::busybox(), |layer, path| layer.file(path, 0o644, path));
    registry.push(&Image::of([files]).with("--config.user app --config.workingdir /old --config.env WORD=hi"), "app:1");
    let seen = requests.clone();
    let port = listen("127.0.0.1:0", move |client| {
        serve_http(client, |head, _| (seen.add(head), Some(b"fetched\n".as_slice().into())).1)
    });
    let on_the_host = home.folder().join("written");
    let mut spec = json!({"from": registry.name("app:1"), "run": [
        format!("mkdir -p {} && echo $WORD $(id -u) $PWD >{}", home.folder().display(), on_the_host.display()),
        "mv name renamed && rm -r renamed/dropped file emptied && mkdir emptied && ln -s renamed/kept symlink",
        format!("wget -O tool http://files.test:{port}/ && chown 7:8 tool && chmod 4711 tool && ln tool twin"),
    ]});

    let refused = home.build_image("app", spec.clone()).fails_with(1);
    assert_mentions(
        &refused,
        &["running `wget -O tool", "(status 1)", "wget: ", &format!("refused files.test:{port}")],
    );
    assert_eq!((requests.lines(), custom_images(&home)), (vec![], vec![]));

    spec["allow"] = json!([{"host": "files.test", "ports": [port], "address": "127.0.0.1"}]);
    home.build_image("app", spec).ok();
    home.open("dev", "--image app");
    assert!(!on_the_host.exists());
    home.sh("dev", "touch /tmp/anyones && grep -q localhost /etc/hosts").ok();
    assert_eq!(home.sh("dev", &format!("cat {}", on_the_host.display())).ok(), "hi 0 /old\n");
    let tree = "./emptied ./renamed ./renamed/kept ./symlink ./tool ./twin\n";
    assert_eq!(home.sh("dev", "echo $(find . -mindepth 1 | sort)").ok(), tree);
    assert_eq!(home.sh("dev", "stat -c '%a %u:%g %h %s' twin; cat symlink").ok(), "4711 7:8 2 8\nold/name/kept");
    home.sh("dev", &format!("wget -O - http://files.test:{port}/")).fails_with(1);
    assert_eq!(requests.lines().len(), 1);
}

#[test]
fn deleting_an_image_ends_its_build_and_its_machine() {
    let (home, registry) = (Home::with_own_cache(), registry());
    let spec = json!({"from": registry.name("app:1"), "run": ["echo still at it; sleep 1000"]});
    let record =
        json!({"apiVersion": "rigs.dev/v1alpha1", "kind": "RigImage", "metadata": {"name": "app"}, "spec": spec});
    home.apply(&record.to_string()).ok();
    let is_running = || home.rigctl("image ls").ok().contains("`: still at it").then_some(());
    rigs_e2e::eventually_within(5 * rigs_e2e::PATIENCE, "its output shows", is_running);
    home.rigctl("delete image app").ok();
    let is_clean = || home.machine_processes().is_empty() && home.machine_folders().is_empty();
    eventually("nothing is left", || (is_clean() && custom_images(&home).is_empty()).then_some(()));
}

/// The image claims to have these, since installing them all under emulation takes minutes.
const CLAIMED: &str = "curl git git-lfs ssh rsync socat cc patch python3 pip3 bzip2 xz zip zstd jq ps";

#[test]
fn an_apt_base_gets_its_packages_and_what_it_lacks_of_the_baseline_and_nothing_of_the_hosts() {
    let (home, registry) = (Home::with_own_cache(), Registry::start());
    let company = rcgen::generate_simple_self_signed(["company.test".to_owned()]).unwrap().cert.pem();
    let bundle = fs::read_to_string("/etc/ssl/certs/ca-certificates.crt").unwrap() + &company;
    let bundle = home.write("bundle.pem", bundle).display().to_string();
    let home = home.with_env("SSL_CERT_FILE", bundle).with_env("PIP_INDEX_URL", "https://mirror.test/simple");
    let (debian, image) = (home.folder().join("debian.tar"), Image::of([]));
    let mut bootstrap = home.program("mmdebstrap");
    bootstrap
        .args(["--variant=apt", "--include=ca-certificates", "--dpkgopt=force-unsafe-io", "--format=tar", "trixie"])
        .arg(&debian);
    bootstrap.args(std::env::var_os("RIG_DEBIAN_MIRROR")).run().ok();
    image.add(&debian);
    let claim = |layer: Layer, name| layer.file(&format!("usr/local/bin/{name}"), 0o755, "");
    // Each authority costs `update-ca-certificates` several processes.
    let authorities = Layer::default().file("etc/ca-certificates.conf", 0o644, "mozilla/ISRG_Root_X1.crt\n");
    image.add(&home.write("claims.tar", CLAIMED.split(' ').fold(authorities, claim).0.into_inner().unwrap()));
    registry.push(&image, "debian:1");

    let from = registry.name("debian:1");
    home.build_image("plain", json!({"from": from, "baseline": false})).ok();
    assert!(!read_in(&home, "plain", "var/lib/dpkg/status").contains("Package: make\n"));

    let line = company.lines().nth(2).unwrap();
    let renew = format!("update-ca-certificates && grep -qF -e '{line}' /etc/ssl/certs/ca-certificates.crt");
    let run = ["hello >/greeting", "grep -q mirror.test /etc/pip.conf", &renew];
    home.build_image("full", json!({"from": from, "packages": ["hello"], "run": run})).ok();
    let packages = read_in(&home, "full", "var/lib/dpkg/status");
    assert_mentions(&packages, &["Package: make\n", "Package: unzip\n"]);
    assert!(!packages.contains("Package: python3\n"));
    let authorities = read_in(&home, "full", "etc/ssl/image-authorities.crt");
    assert!(authorities.matches("BEGIN CERTIFICATE").count() == 1 && !authorities.contains(line));
    let listing = home.program("unsquashfs").arg("-l").arg(crate::file_system(&home, "full")).run().ok();
    assert!(listing.contains("/etc/passwd\n") && !listing.contains("/etc/pip.conf"));

    home.open("dev", "--image full");
    assert_mentions(&home.sh("dev", "cat /greeting; make --version").ok(), &["Hello, world!", "GNU Make"]);
    assert_mentions(&home.sh("dev", "cat /etc/ssl/certs/ca-certificates.crt").ok(), &[line]);
}
