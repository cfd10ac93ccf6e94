//! SSH remotes. The host's own `ssh` runs one of git's two services there, on a path that the host knows.

use anyhow::{Context, Result};
use rigs_forge::packets::{Commands, early_refusal};
use rigs_git::{Scheme, Served};
use rigs_protocol::frame::{self, Frames};
use rigs_worktree::broker::{LARGEST_MESSAGE, SshAnswer, SshRequest};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, sink};
use tokio::net::UnixStream;
use tokio::process::Child;

use super::rules::Operation;
use super::{Broker, Standing, failed};
use crate::refusal::{Code, Refusal};

const LONGEST_COMPLAINT: u64 = 1000;

fn is_for(request: &SshRequest, quoted_path: &str, served: &Served) -> bool {
    let remote = &served.remote;
    remote.scheme == Scheme::Ssh
        && (remote.destination(), remote.port) == (request.destination.clone(), request.port)
        && quoted_path == format!("'{}'", remote.path)
}

impl Broker {
    pub(super) async fn serve_ssh(&self, mut guest: UnixStream) -> Result<()> {
        // The guest waits for the answer, so nothing is read beyond the request.
        let request: SshRequest = Frames::new(&mut guest, LARGEST_MESSAGE).next().await?.parse()?;
        match self.connect(&request).await {
            Ok(Some((standing, served, operation, ssh))) => {
                frame::send(&mut guest, &SshAnswer::Connected).await?;
                self.relay(&standing, &served, operation, ssh, guest).await
            }
            Ok(None) => Ok(frame::send(&mut guest, &SshAnswer::NotServed).await?),
            Err(refusal) => Ok(frame::send(&mut guest, &SshAnswer::Refused(refusal.message)).await?),
        }
    }

    async fn connect(&self, request: &SshRequest) -> Result<Option<(Standing, Served, Operation, Child)>, Refusal> {
        if !self.is_its_secret(&request.secret) {
            return Err(Code::Denied.because("the broker takes this rig's own secret"));
        }
        let (standing, (service, path)) = (self.standing().await?, request.command.split_once(' ').unwrap_or_default());
        let served = standing.remotes.iter().find(|served| is_for(request, path, served)).cloned();
        let Some((served, operation)) = served.zip(Operation::of_service(service)) else { return Ok(None) };
        let start = async {
            if !standing.rig.opener().is_owner {
                return Err(Code::Denied.because(
                    "the host's SSH keys are its owner's alone; `rigctl sync` sets this remote up for HTTPS",
                ));
            }
            rigs_forge::ssh(&served, &request.command, request.wants_version_2).await.map_err(failed)
        };
        let ssh = self.admit(&standing, operation, &served.remote, start).await?;
        Ok(Some((standing, served, operation, ssh)))
    }

    async fn relay(
        &self,
        standing: &Standing,
        served: &Served,
        operation: Operation,
        mut ssh: Child,
        mut guest: UnixStream,
    ) -> Result<()> {
        let pipes = ssh.stdin.take().zip(ssh.stdout.take()).zip(ssh.stderr.take());
        let (((mut stdin, mut stdout), mut stderr), (mut from_guest, mut to_guest)) =
            (pipes.context("ssh has no pipes")?, guest.split());
        let upward = async {
            if operation.writes() {
                let commands = match Commands::read(&mut from_guest).await {
                    Ok(commands) => commands,
                    Err(error) => return early_refusal(&error.to_string()),
                };
                if let Err(refusal) = self.admit_push(standing, &served.remote, &commands).await {
                    return commands.refusal(&refusal.message);
                }
                let _ = stdin.write_all(&commands.bytes).await;
            }
            let _ = copy(&mut from_guest, &mut stdin).await;
            drop(stdin);
            std::future::pending().await
        };
        let downward = async {
            let mut complaint = Vec::new();
            let listen = async {
                (
                    (&mut stderr).take(LONGEST_COMPLAINT).read_to_end(&mut complaint).await,
                    copy(&mut stderr, &mut sink()).await,
                )
            };
            match tokio::try_join!(copy(&mut stdout, &mut to_guest), async { Ok(listen.await) }) {
                Ok((0, _)) => early_refusal(&format!(
                    "on the host, ssh said: {}",
                    String::from_utf8_lossy(complaint.trim_ascii())
                )),
                _ => Vec::new(),
            }
        };
        let last_words = tokio::select! { words = upward => words, words = downward => words };
        drop(ssh);
        to_guest.write_all(&last_words).await?;
        to_guest.shutdown().await?;
        // A git that is still sending its pack must get to reading the answer.
        Ok(copy(&mut from_guest, &mut sink()).await.map(drop)?)
    }
}
