//! Builds the guest agent as a static program, for `initramfs.rs` to embed.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    for input in ["../agent", "../protocol", "../screen", "../worktree", "../../Cargo.toml"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let target = format!("{}-unknown-linux-gnu", env::var("CARGO_CFG_TARGET_ARCH").unwrap());
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    // A folder of its own, since the outer build holds the lock on its own. All outer profiles share it.
    let folder = out.ancestors().nth(4).unwrap().join("guest");
    let status = Command::new(env::var_os("CARGO").unwrap())
        .args(["build", "--package=rigs-agent", "--profile=guest", "--target", &target, "--target-dir"])
        .arg(&folder)
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static\x1f-Crelocation-model=static")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .status()
        .unwrap();
    assert!(status.success(), "the guest agent did not build");
    std::fs::copy(folder.join(target).join("guest/rigs-agent"), out.join("agent")).unwrap();
}
