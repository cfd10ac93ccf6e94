//! arm64 rigs under emulation, made as a Mac makes them. `make test-arm` builds what this needs, and runs it.

use std::{env, fs};

use rigs_e2e::network::{listen, serve_http};
use rigs_e2e::registry::{Image, Layer, Registry};
use rigs_e2e::{Home, assert_mentions};

/// The base's reference is in the image's cache key, so with a fixed port a second run builds nothing.
const REGISTRY_PORT: u16 = 15_013;

#[test]
fn a_terminal_opens_from_a_template_passes_the_gate_and_is_hibernated_and_woken() {
    let (registry, debian) = (Registry::on(REGISTRY_PORT), Image::of([]).with("--architecture arm64"));
    debian.add(env::var("DEBIAN_TAR").expect("`make test-arm` runs this test").as_ref());
    let foreign = registry.push(&Image::of([Layer::busybox()]), "debian:amd64");
    registry.push_index("debian:trixie", &[("amd64", foreign), ("arm64", registry.push(&debian, "debian:arm64"))]);
    let home = Home::with_guests().with_env("RIG_DEBIAN_BASE", registry.name("debian:trixie"));

    home.open("dev", "");
    let command_line = fs::read_to_string(format!("/proc/{}/cmdline", home.hypervisor("dev"))).unwrap();
    assert_mentions(&command_line, &["qemu-system-aarch64", "\0virt,", "-incoming"]);
    let outcome = home.sh("dev", "uname -m; nproc; id -un; sudo id -un; pwd");
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("aarch64\n2\nrig\nroot\n/home/rig\n", ""));
    home.sh("dev", "echo 'int main() { return 7; }' | cc -xc - && ./a.out").fails_with(7);

    let port = listen("127.0.0.1:0", |client| serve_http(client, |_, _| Some(b"through".as_slice().into())));
    let fetch = || home.sh("dev", &format!("curl -sS http://files.test:{port}/"));
    assert_mentions(&fetch().fails_with(7), &[&format!("files.test:{port}")]);
    let rule = format!("{{host: files.test, ports: [{port}], address: 127.0.0.1}}");
    let record = "apiVersion: rigs.dev/v1alpha1\nkind: EgressAllowlist\nmetadata: {name: files}";
    home.apply(&format!("{record}\nspec: {{rig: dev, allow: [{rule}]}}")).ok();
    rigs_e2e::eventually("the gate admits it", || (fetch().stdout == "through").then_some(()));

    let sleeper = home.sh("dev", "echo in memory >/dev/shm/note; sleep 1000 >/dev/null 2>&1 & echo $!").ok();
    let pid = home.hypervisor("dev");
    home.rigctl("hibernate dev").ok();
    assert!(!rigs_e2e::is_alive(pid));
    home.rigctl("wake dev").ok();
    assert_eq!(home.sh("dev", &format!("cat /dev/shm/note && kill {sleeper}")).ok(), "in memory\n");
    assert_eq!(fetch().ok(), "through");

    home.rigctl("fork dev --name twin").ok();
    let [own, twins] = ["dev", "twin"].map(|rig| home.sh(rig, "./a.out; head -c 16 /dev/urandom | base64").ok());
    assert_ne!(own, twins);
    assert_eq!(home.sh("twin", "cat /dev/shm/note").ok(), "in memory\n");

    let refusal = home.rigctl(&format!("run --image {} -- true", registry.name("debian:amd64"))).fails_with(125);
    assert_mentions(&refusal, &["is for linux/amd64, not for linux/arm64"]);
}
