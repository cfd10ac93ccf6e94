//! QMP, QEMU's control protocol: one command at a time, and the few events that matter.

use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};

pub const SOCKET: &str = "monitor.sock";

const LONGEST_LINE: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Monitor {
    lines: FramedRead<UnixStream, LinesCodec>,
    last_id: u64,
    migration: Option<String>,
    disk_full: bool,
}

impl Monitor {
    pub async fn connect(socket: &Path) -> Result<Self> {
        let lines = FramedRead::new(crate::guest::connect(socket)?, LinesCodec::new_with_max_length(LONGEST_LINE));
        // A random start, so that an answer meant for the last daemon is not taken for ours.
        let last_id = u32::from_ne_bytes(rigs_platform::crypto::random()).into();
        let mut monitor = Self { lines, last_id, migration: None, disk_full: false };
        // Commands that come before the greeting can be lost.
        timeout(PATIENCE, monitor.next()).await.context("QEMU does not answer")??;
        monitor.run("qmp_capabilities").await?;
        Ok(monitor)
    }

    pub async fn run(&mut self, command: &str) -> Result<Value> {
        self.execute(command, json!({}), None).await
    }

    pub async fn execute(
        &mut self,
        command: &str,
        arguments: Value,
        descriptor: Option<BorrowedFd<'_>>,
    ) -> Result<Value> {
        self.last_id += 1;
        let request = json!({"execute": command, "arguments": arguments, "id": self.last_id}).to_string();
        let exchange = async {
            let (socket, mut sent) = (self.lines.get_mut(), 0);
            if let Some(descriptor) = descriptor {
                let send = || rigs_platform::socket::send_with(&*socket, request.as_bytes(), &[descriptor]);
                sent = socket.async_io(Interest::WRITABLE, send).await?;
            }
            socket.write_all(&request.as_bytes()[sent..]).await?;
            loop {
                let mut message = self.next().await?;
                if message["id"] == self.last_id {
                    match message["error"]["desc"].as_str() {
                        Some(complaint) => bail!("{complaint}"),
                        None => return Ok(message["return"].take()),
                    }
                }
            }
        };
        let answer = timeout(PATIENCE, exchange).await.context("QEMU does not answer");
        answer.flatten().with_context(|| format!("QEMU's `{command}` failed"))
    }

    /// Works in any state, even at the end of a save that nobody is reading any more.
    pub async fn unpause(&mut self) -> Result<()> {
        for _ in 0..100 {
            if self.run("cont").await.is_ok() {
                return Ok(());
            }
            self.run("migrate_cancel").await?;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        self.run("cont").await.map(drop)
    }

    /// After a save, QEMU refuses another until the guest has run.
    pub async fn repause(&mut self) -> Result<()> {
        self.unpause().await?;
        self.run("stop").await.map(drop)
    }

    /// Whether the guest's writable disk has this node on top.
    pub async fn writes_to(&mut self, node: &str) -> Result<bool> {
        let disks = self.execute("query-blockstats", json!({}), None).await?;
        Ok(disks.as_array().into_iter().flatten().any(|disk| disk["node-name"] == node))
    }

    /// Starts a migration, `migrate` or `migrate-incoming`, through this socket.
    pub async fn start_migration(&mut self, command: &str, socket: BorrowedFd<'_>) -> Result<()> {
        // Saver and loader must agree on x-ignore-shared, so it is always on. It leaves out only a template's own RAM.
        let capabilities = ["x-ignore-shared", "events"].map(|name| json!({"capability": name, "state": true}));
        self.execute("migrate-set-capabilities", json!({"capabilities": capabilities}), None).await?;
        self.execute("getfd", json!({"fdname": "migration"}), Some(socket)).await?;
        self.migration = None;
        self.execute(command, json!({"uri": "fd:migration"}), None).await.map(drop)
    }

    pub async fn finish_migration(&mut self) -> Result<()> {
        loop {
            match self.migration.as_deref() {
                Some("completed") => return Ok(()),
                Some(status @ ("failed" | "cancelled")) => bail!("moving the machine's memory {status}"),
                _ => self.next().await?,
            };
        }
    }

    /// Resolves when QEMU has paused the guest because the host's disk is full. Cancel safe.
    pub async fn disk_full(&mut self) {
        while !std::mem::take(&mut self.disk_full) {
            if self.next().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    async fn next(&mut self) -> Result<Value> {
        let message: Value = serde_json::from_str(&self.lines.next().await.context("QEMU has gone")??)?;
        anyhow::ensure!(message.is_object(), "QEMU sent something that is not a message");
        match message["event"].as_str() {
            Some("MIGRATION") => self.migration = message["data"]["status"].as_str().map(String::from),
            Some("BLOCK_IO_ERROR") => self.disk_full |= message["data"]["action"] == "stop",
            _ => {}
        }
        Ok(message)
    }
}
