//! A desktop rig's X server and session. The agent starts them and passes the host's questions on; it makes no input.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rigs_protocol::desktop::{Ask, DISPLAY_SCRIPT, RUNTIME_FOLDER, SESSION_SCRIPT, SOCKET};
use rigs_protocol::{frame, mux};
use tokio::net::UnixStream;

use crate::Agent;
use crate::surface::{self, USER};

/// Whoever can open an input device can make input. Only the X server has this group, which also keeps the user's other
/// processes from tracing it.
const INPUT_GROUP: u32 = 61001;
const X_SOCKETS: &str = "/tmp/.X11-unix";

pub fn start_if_installed(agent: &Rc<Agent>) -> Result<()> {
    if !Path::new(SESSION_SCRIPT).exists() {
        return Ok(());
    }
    crate::localhost::divert().context("diverting localhost")?;
    name_input_devices()?;
    let user = agent.processes.accounts.find(Some(USER)).map_err(|cause| anyhow!(cause))?;
    let _ = fs::remove_dir_all(X_SOCKETS);
    for (folder, mode) in [(X_SOCKETS, 0o1777), (RUNTIME_FOLDER, 0o700)] {
        fs::create_dir_all(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(mode))?;
    }
    chown(RUNTIME_FOLDER, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    let server = format!("{USER}:{INPUT_GROUP}");
    surface::run(agent, "display", &server, DISPLAY_SCRIPT, null.as_fd(), std::future::pending())?;
    surface::run(agent, "desktop", USER, SESSION_SCRIPT, null.as_fd(), std::future::pending())
}

/// Their numbers depend on the order of probing.
fn name_input_devices() -> io::Result<()> {
    let devices = fs::read_dir("/sys/class/input")?.flatten();
    for device in devices.filter(|device| device.file_name().as_encoded_bytes().starts_with(b"event")) {
        let name = fs::read_to_string(device.path().join("device/name")).unwrap_or_default().to_lowercase();
        if let Some(kind) = name.trim().strip_prefix("qemu virtio ") {
            let node = Path::new("/dev/input").join(device.file_name());
            chown(&node, None, Some(INPUT_GROUP))?;
            fs::set_permissions(&node, Permissions::from_mode(0o660))?;
            symlink(node, Path::new("/dev/input").join(kind))?;
        }
    }
    Ok(())
}

/// Waits for the desktop to come up.
pub async fn relay(ask: Ask, mut host: mux::Stream) -> io::Result<()> {
    let mut helper = loop {
        match UnixStream::connect(SOCKET).await {
            Ok(helper) => break helper,
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    };
    frame::send(&mut helper, &ask).await?;
    tokio::io::copy_bidirectional_with_sizes(&mut host, &mut helper, 16 << 10, 256 << 10).await.map(drop)
}
