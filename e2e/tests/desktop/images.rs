//! Importing a qcow2 disk.

use std::fs;

use rigs_e2e::registry::Layer;
use rigs_e2e::{Home, Run, assert_mentions};

/// Returns its SHA-256. `root` is a folder.
fn make_disk(home: &Home, root: &str, size: &str) -> String {
    let script = format!(
        "PATH=$PATH:/usr/sbin:/sbin; mke2fs -q -t ext4 -d {root} disk.raw {size} >&2
         qemu-img convert -O qcow2 disk.raw Desk.qcow2; rm disk.raw; sha256sum Desk.qcow2"
    );
    home.program("sh").args(["-ec", &script]).run().ok()[..64].to_owned()
}

#[test]
fn a_qcow2_disk_is_checked_and_one_that_is_too_old_says_so() {
    let home = Home::with_guests();
    home.write("root.tar", Layer::busybox().file("etc/rigs/desktop-format", 0o644, "0\n").0.into_inner().unwrap());
    fs::create_dir(home.folder().join("root")).unwrap();
    home.program("tar").args(["-xf", "root.tar", "-C", "root"]).run().ok();
    let sum = make_disk(&home, "root", "16M");
    let import = |file: &str, sum: &str| home.rigctl(&format!("image import {file} --sha256 {sum}"));

    assert_mentions(&home.rigctl("image import Desk.qcow2").fails_with(1), &["--sha256"]);
    assert_mentions(&import("Desk.qcow2", &"0".repeat(64)).fails_with(1), &[&format!("its SHA-256 is {sum}")]);
    let layered = "qemu-img create -q -f qcow2 -F qcow2 -b Desk.qcow2 top.qcow2; sha256sum top.qcow2";
    let layered = home.program("sh").args(["-ec", layered]).run().ok();
    assert_mentions(&import("top.qcow2", &layered[..64]).fails_with(1), &["needs another file"]);

    assert_eq!(import("Desk.qcow2", &sum).ok(), "rigimage/desk imported\n");
    let refusal = home.rigctl("open computer --image desk").fails_with(1);
    assert!(refusal.trim_end().ends_with("rebuild this image") && !refusal.contains("its log"), "{refusal}");
}
