//! `rigctl cp`: one end packs, the other unpacks, and either may be this host or the agent in a rig.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use rigs_protocol::exec::{Ending, Exec, STDIN_WINDOW, Stdio};
use rigs_protocol::{AGENT_PATH, files};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, DuplexStream, duplex};
use tokio::task::spawn_blocking;
use tokio_util::io::SyncIoBridge;

use super::remote::{Ends, Remote};
use crate::session::{Global, Session};
use crate::terminal;

/// Of what the agent complains of, this much is shown.
const COMPLAINT_LIMIT: u64 = 4096;

#[derive(Args)]
pub struct Copy {
    /// A path here, or RIG:PATH; FOLDER/. stands for what is in the folder
    #[arg(value_name = "SRC")]
    source: OsString,
    /// A path here, or RIG:PATH; into it if it is a folder
    #[arg(value_name = "DST")]
    destination: OsString,
    /// Read and write in the rig as this user [default: the image's ordinary user]
    #[arg(short, long)]
    user: Option<String>,
}

#[derive(Debug, PartialEq)]
struct Place {
    rig: Option<String>,
    path: PathBuf,
}

impl Place {
    /// As with scp, a colon after a slash is part of a path, so `./a:b` is a file here.
    fn parse(text: OsString) -> Self {
        match text
            .to_str()
            .and_then(|text| text.split_once(':'))
            .filter(|(rig, _)| !rig.is_empty() && !rig.contains('/'))
        {
            Some((rig, "")) => Self { rig: Some(rig.to_owned()), path: ".".into() },
            Some((rig, path)) => Self { rig: Some(rig.to_owned()), path: path.into() },
            None => Self { rig: None, path: text.into() },
        }
    }

    /// The name that the copy gets inside a folder. It never comes from the rig.
    fn name(&self) -> OsString {
        files::name_of_copy(&self.path).to_owned()
    }
}

impl Copy {
    pub async fn run(self, global: &Global) -> Result<()> {
        let (source, destination) = (Place::parse(self.source), Place::parse(self.destination));
        if source.rig.is_none() && destination.rig.is_none() {
            bail!("neither side is in a rig; write one of them as RIG:PATH");
        }
        let agents = Agents { session: global.connect().await?, user: self.user, source: source.rig.clone() };
        let (name, (writer, reader)) = (source.name(), duplex(STDIN_WINDOW));
        match tokio::join!(agents.pack(source, writer), agents.unpack(destination, name, reader)) {
            // Either end's failure cuts the other off; the one to report is the one that was not cut off.
            (Err(error), unpacked) if is_cut_off(&error) => unpacked.and(Err(error)),
            (packed, unpacked) => packed.and(unpacked),
        }
    }
}

fn is_cut_off(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

struct Agents {
    session: Session,
    user: Option<String>,
    source: Option<String>,
}

impl Agents {
    async fn pack(&self, Place { rig, path }: Place, mut out: DuplexStream) -> Result<()> {
        let Some(rig) = rig else {
            let mut skipped =
                |path: &Path| terminal::note(format_args!("skipped {}: not a file, folder or link", path.display()));
            let out = SyncIoBridge::new(out);
            return Ok(spawn_blocking(move || files::pack(&path, out, &mut skipped)).await??);
        };
        self.run(&rig, &["pack", &path.to_string_lossy()], None, &mut out).await
    }

    async fn unpack(&self, Place { rig, path }: Place, name: OsString, mut input: DuplexStream) -> Result<()> {
        let Some(rig) = rig else {
            let input = SyncIoBridge::new(input);
            return Ok(spawn_blocking(move || files::unpack(input, &path, &name)).await??);
        };
        self.run(
            &rig,
            &["unpack", &path.to_string_lossy(), &name.to_string_lossy()],
            Some(&mut input),
            &mut tokio::io::sink(),
        )
        .await
    }

    async fn run(
        &self,
        rig: &str,
        arguments: &[&str],
        stdin: Option<&mut (dyn AsyncRead + Unpin)>,
        stdout: &mut (dyn AsyncWrite + Unpin),
    ) -> Result<()> {
        let stdio = if stdin.is_some() { Stdio::Interactive } else { Stdio::Output };
        let exec = Exec { stdio, user: self.user.clone(), ..Exec::new([AGENT_PATH].iter().chain(arguments).copied()) };
        let remote =
            Remote::start(&self.session, rig, &exec, self.source.as_deref().filter(|_| stdin.is_some())).await?;
        let ((mut stderr, mut complaints), mut said) = (duplex(4096), Vec::new());
        let converse = async move {
            remote.converse(Ends { stdin: stdin.map(|it| it as _), stdout, stderr: &mut stderr, resizes: None }).await
        };
        let listen = async {
            (&mut complaints).take(COMPLAINT_LIMIT).read_to_end(&mut said).await?;
            tokio::io::copy(&mut complaints, &mut tokio::io::sink()).await
        };
        let (ending, _) = tokio::join!(converse, listen);
        let said = String::from_utf8_lossy(said.trim_ascii());
        match ending? {
            Ending::Exited(0) if said.is_empty() => {}
            Ending::Exited(0) => terminal::note(said),
            ending => bail!(
                "{rig}:{}",
                ending.complaint().unwrap_or(if said.is_empty() { " the copy was killed" } else { &said })
            ),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_are_read_as_scp_reads_them() {
        for (text, rig, path, name) in [
            ("dev:/tmp/a", Some("dev"), "/tmp/a", "a"),
            ("dev:", Some("dev"), ".", "."),
            ("dev:~/src/", Some("dev"), "~/src/", "src"),
            ("dev:~", Some("dev"), "~", "."),
            ("dev:src/.", Some("dev"), "src/.", "."),
            ("./a:b", None, "./a:b", "a:b"),
            ("..", None, "..", "."),
        ] {
            let place = Place::parse(text.into());
            assert_eq!((place.name(), place), (name.into(), Place { rig: rig.map(String::from), path: path.into() }));
        }
    }
}
