//! What a desktop rig adds to a machine: a desktop that runs in its template, and the way to its input devices.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use rigs_desktop::{Desktop, FORMAT, FORMAT_FILE, Helper};
use rigs_ports::Line;
use rigs_protocol::Request;
use rigs_protocol::desktop::Ask;
use rigs_protocol::exec::Exec;
use rigs_verbs::error::{Error, Fault};
use serde_json::{Value, json};

use crate::folder::Folder;
use crate::guest::Guest;
use crate::vm::{INPUT_SOCKET, Monitor};

struct Wires {
    guest: Guest,
    folder: Folder,
}

pub fn helper(guest: &Guest, folder: &Folder) -> Helper {
    Helper(Arc::new(Wires { guest: guest.clone(), folder: folder.clone() }))
}

/// An image that is too old is no broken machine, so this comes before anything of it runs.
pub async fn check_image(guest: &Guest) -> Result<()> {
    let read = Exec { user: Some("0".into()), ..Exec::new([rigs_protocol::AGENT_PATH, "read", FORMAT_FILE, "0"]) };
    let format: u32 = String::from_utf8_lossy(&guest.output(read).await?.1).trim().parse().unwrap_or(0);
    ensure!(format >= FORMAT, "the image is too old for this version's desktops, or is not one; rebuild this image");
    ensure!(format == FORMAT, "the image is for a newer rigctl; upgrade this one");
    Ok(())
}

pub async fn install(guest: &Guest, folder: &Folder) -> Result<()> {
    guest.ask::<()>(Request::Install(rigs_desktop::files())).await?;
    Desktop::default().await_start(&helper(guest, folder)).await.context("the desktop does not work")
}

#[async_trait]
impl rigs_desktop::Machine for Wires {
    async fn ask(&self, ask: Ask) -> Option<Box<dyn Line>> {
        Some(Box::new(self.guest.stream(&Request::Desktop(ask)).await?))
    }

    async fn input(&self, events: Vec<Value>) -> Result<(), Error> {
        let (mut input, arguments) = (self.guest.input.lock().await, json!({"events": events}));
        let send = async {
            let monitor = match &mut *input {
                Some(monitor) => monitor,
                none => none.insert(Monitor::connect(&self.folder.file(INPUT_SOCKET)).await?),
            };
            loop {
                match monitor.execute("input-send-event", arguments.clone(), None).await {
                    // It is paused for a snapshot.
                    Err(error) if error.root_cause().to_string() == "VM not running" => {
                        tokio::time::sleep(Duration::from_millis(20)).await;
                    }
                    sent => return sent.map(drop),
                }
            }
        };
        let sent = tokio::select! { sent = send => sent, () = self.guest.ended() => return Err(Error::lost()) };
        sent.map_err(|error| Fault::Lost.because(format!("the input did not arrive: {error:#}")))
    }
}
