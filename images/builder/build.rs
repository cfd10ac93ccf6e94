//! Builds the guest agent as a static program, for `initramfs.rs` to embed.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A program to embed as it is, for a build that is only checked or that has its agent from elsewhere.
const PREBUILT: &str = "RIG_EMBED_AGENT";

fn main() {
    println!("cargo::rerun-if-env-changed={PREBUILT}");
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    let agent = match env::var(PREBUILT) {
        Ok(path) => {
            println!("cargo::rerun-if-changed={path}");
            path.into()
        }
        // A folder of its own, since the outer build holds the lock on its own. All outer profiles share it.
        Err(_) => build(&out.ancestors().nth(5).unwrap().join("guest")),
    };
    std::fs::copy(agent, out.join("agent")).unwrap();
}

fn build(folder: &Path) -> PathBuf {
    for input in ["../agent", "../protocol", "../screen", "../worktree", "../../Cargo.toml"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let mut flags = vec!["-Ctarget-feature=+crt-static", "-Crelocation-model=static"];
    let mut target = env::var("TARGET").unwrap();
    if !target.contains("-linux-") {
        // rustup's musl target brings its C library, and rustc its own linker, so a Mac needs no cross compiler.
        target = format!("{}-unknown-linux-musl", env::var("CARGO_CFG_TARGET_ARCH").unwrap());
        flags.push("-Clinker=rust-lld");
    }
    let status = Command::new(env::var_os("CARGO").unwrap())
        .args(["build", "--package=rigs-agent", "--profile=guest", "--target", &target, "--target-dir"])
        .arg(folder)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .status()
        .unwrap();
    assert!(status.success(), "the guest agent did not build; it needs `rustup target add {target}`");
    folder.join(target).join("guest/rigs-agent")
}
