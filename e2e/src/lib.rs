//! The harness of the end-to-end tests and benchmarks. It knows Rigs only as a binary, and panics where a test would.

pub mod android;
pub mod api;
pub mod bare;
pub mod bench;
pub mod browser;
pub mod frames;
mod home;
pub mod kubernetes;
pub mod machines;
pub mod mcp;
pub mod network;
pub mod opening;
pub mod phone;
mod process;
pub mod registry;
pub mod screen;

use std::{
    env,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

pub use home::Home;
pub use process::{Outcome, Run, Running, is_alive, kill};
pub use rustix::process::Signal;

/// How long a test waits for something that should come at once, on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The binary under test: `$RIGCTL`, or else the one that is built as this is.
pub fn rigctl() -> PathBuf {
    let path =
        path_from_env("RIGCTL", if cfg!(debug_assertions) { "target/debug/rigctl" } else { "target/release/rigctl" });
    assert!(path.is_file(), "{} is missing; build it, or set RIGCTL", path.display());
    path
}

/// The cache that all tests share: `$RIG_CACHE`, or else one in `target`.
pub fn cache() -> PathBuf {
    path_from_env("RIG_CACHE", "target/test-cache")
}

fn path_from_env(variable: &str, default: &str) -> PathBuf {
    repository().join(env::var_os(variable).unwrap_or(default.into()))
}

/// Polls until `probe` gives something, and returns that.
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    eventually_within(PATIENCE, what, probe)
}

#[track_caller]
pub fn eventually_within<T>(patience: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < patience, "waited {patience:?} in vain until {what}");
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(200)));
    }
}

/// Asserts that some text holds each of the pieces, and shows it if not.
#[track_caller]
pub fn assert_mentions(text: &str, pieces: &[&str]) {
    for piece in pieces {
        assert!(text.contains(piece), "{piece:?} is not in:\n{text}");
    }
}
