//! Custom images, from a real registry on the loopback to real guests.

mod access;
mod base;
mod building;
mod cold;
mod defaults;
mod files;
mod layers;
mod pulling;

use std::path::PathBuf;

use rigs_e2e::machines::names_in;
use rigs_e2e::registry::{Image, Layer, Registry};
use rigs_e2e::{Home, Run};

/// BusyBox, with `/version` holding this text.
fn versioned(version: &str) -> Image {
    Image::of([Layer::busybox(), Layer::default().file("version", 0o644, version)])
}

/// A registry that has `app:1`.
fn registry() -> Registry {
    let registry = Registry::start();
    registry.push(&versioned("one"), "app:1");
    registry
}

fn custom_images(home: &Home) -> Vec<String> {
    names_in(&home.data.join("images/v1")).into_iter().filter(|name| !name.ends_with(".lock")).collect()
}

fn file_system(home: &Home, image: &str) -> PathBuf {
    let id = home.get(&format!("image {image}"))["status"]["id"].take();
    home.data.join("images/v1").join(id.as_str().unwrap()).join("base.squashfs")
}

/// Reads a built image's file without a guest.
fn read_in(home: &Home, image: &str, path: &str) -> String {
    home.program("sqfscat").arg(file_system(home, image)).arg(path).run().ok()
}
