//! What is for people only: watching a rig live, driving it by hand, and moving the clipboard and files.

mod clipboard;
mod files;
mod frames;
mod grants;
mod screen;
mod shell;
mod socket;
mod sound;
mod view;

use axum::Router;
use axum::routing::{get, post};

use crate::Chokepoint;

/// `rig` is the pattern of a rig's own path.
pub fn routes(rig: &str) -> Router<Chokepoint> {
    Router::new()
        .route(&format!("{rig}/frames"), get(frames::multipart))
        .route(&format!("{rig}/view"), get(view::serve))
        .route(&format!("{rig}/shell"), get(shell::serve))
        .route(&format!("{rig}/grants"), post(grants::issue))
        .route("/rig/clipboard/{id}", get(clipboard::read).put(clipboard::write))
        .route("/rig/files/{id}", get(files::download).post(files::drop_in))
}

/// A guest's bytes are never shown as a page of this origin, whatever they are and whatever asks.
const AS_DOWNLOAD: [(&str, &str); 4] = [
    ("content-disposition", "attachment"),
    ("content-security-policy", "sandbox; default-src 'none'"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];
