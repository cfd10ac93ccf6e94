//! What Android and iOS each have to do for a rig.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use rigs_images::Report;
use rigs_protocol::picture::Size;
use rigs_verbs::error::{Error, Fault, Result};
use rigs_verbs::phone::Orientation;

use crate::program::Finished;
use crate::tree::Element;

/// In the device's own units: pixels on Android, and points on iOS.
pub type Point = [u32; 2];

pub enum Health {
    Ready,
    /// It may come back, or a person may have to do what this says.
    Waiting(String),
    /// It is the rig's own, and has ended.
    Dead(String),
}

/// What has no result. A device is given only those that its tool has verbs for.
pub enum Input<'a> {
    Tap(Point),
    Stroke([Point; 2], Duration),
    Text(&'a str),
    /// By the platform's own name, with its modifiers' bits.
    Key(&'a str, u8),
    Rotate(Orientation),
    Home,
    Lock(bool),
    Install(&'a Path),
    Start(&'a str),
    Stop(&'a str),
    ClearData(&'a str),
    Uninstall(&'a str),
    Open(&'a str),
    Clipboard(&'a str),
}

#[async_trait]
pub trait Device: Send + Sync {
    /// Starts what is not running. Returns the pid of a process that is the rig's own.
    async fn start(&self, report: &Report) -> anyhow::Result<Option<u32>>;
    /// Also mends what it can.
    async fn check(&self) -> Health;
    /// Leaves nothing of the rig's own behind. It can be repeated.
    async fn release(&self) -> anyhow::Result<()>;

    async fn take(&self, input: Input<'_>) -> Result<()>;
    /// A PNG.
    async fn screenshot(&self) -> Result<Vec<u8>>;
    /// The display's size, where a screenshot has this many pixels.
    async fn size(&self, pixels: Size) -> Result<Size>;
    async fn elements(&self) -> Result<Vec<Element>>;
    async fn run(&self, argv: &[String], limit: Duration) -> Result<Finished>;
    async fn clipboard(&self) -> Result<String>;
}

pub fn no_such_verb() -> Error {
    Fault::Unsupported.because("this kind of device cannot do that")
}
