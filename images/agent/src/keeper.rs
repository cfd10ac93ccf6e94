//! The line to the VM's keeper on the host: the rig's log goes out, and the order to stop comes in.

use std::io;

use rustix::system::RebootCommand;
use tokio::io::{AsyncReadExt, AsyncWriteExt, WriteHalf};
use tokio::sync::Mutex;

use crate::port::Port;

pub struct Keeper(Mutex<WriteHalf<Port>>);

impl Keeper {
    pub fn start() -> io::Result<Self> {
        let (mut orders, log) = tokio::io::split(Port::open(rigs_protocol::Port::Keeper)?);
        tokio::task::spawn_local(async move {
            if orders.read_u8().await.is_ok() {
                rustix::fs::sync();
                // QEMU runs with -no-reboot, and a restart needs no power management.
                let _ = rustix::system::reboot(RebootCommand::Restart);
            }
        });
        Ok(Self(Mutex::new(log)))
    }

    pub async fn log(&self, bytes: &[u8]) {
        let _ = self.0.lock().await.write_all(bytes).await;
    }
}
