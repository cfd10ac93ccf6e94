//! Running one of the host's programs, by argv and never through a shell. What it prints may be a device's.

use std::process::{Command, Stdio};
use std::time::Duration;

use rigs_verbs::error::{Fault, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

pub const PATIENCE: Duration = Duration::from_secs(60);
pub const TIME_TO_INSTALL: Duration = Duration::from_secs(600);
/// Of each of its two streams.
pub const LONGEST_OUTPUT: usize = 32 << 20;

pub struct Finished {
    /// `None` if it ran out of time, or wrote too much.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

pub enum Stdin {
    Nothing,
    File(std::fs::File),
    Bytes(Vec<u8>),
}

impl Finished {
    pub fn words(&self) -> String {
        String::from_utf8_lossy(&[self.stdout.trim_ascii(), self.stderr.trim_ascii()].join(&b'\n')).trim().to_owned()
    }

    /// Its standard output, if it went well. `what` names it in the error.
    pub fn output(self, what: &str) -> Result<Vec<u8>> {
        match self.code {
            Some(0) => Ok(self.stdout),
            Some(_) => Err(Fault::Failed.because(format!("{what} failed")).quoting(&self.words())),
            None => Err(Fault::Timeout.because(format!("{what} did not end in time"))),
        }
    }

    pub fn text(self, what: &str) -> Result<String> {
        Ok(String::from_utf8_lossy_owned(self.output(what)?))
    }
}

async fn collect(stream: Option<impl AsyncRead + Unpin>, bytes: &mut Vec<u8>) -> std::result::Result<(), ()> {
    let mut stream = stream.ok_or(())?;
    while stream.read_buf(bytes).await.map_err(drop)? > 0 {
        (bytes.len() <= LONGEST_OUTPUT).ok_or(())?;
    }
    Ok(())
}

/// Dropping the future ends the program.
pub async fn run(command: Command, stdin: Stdin, limit: Duration) -> Result<Finished> {
    let (name, mut command) = (command.get_program().display().to_string(), tokio::process::Command::from(command));
    let (source, input) = match stdin {
        Stdin::Nothing => (Stdio::null(), Vec::new()),
        Stdin::File(file) => (file.into(), Vec::new()),
        Stdin::Bytes(bytes) => (Stdio::piped(), bytes),
    };
    let started = command.stdin(source).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn();
    let mut child = started.map_err(|error| Fault::Failed.because(format!("cannot run {name}: {error}")))?;
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let finish = async {
        let (pipe, outputs) = (child.stdin.take(), (child.stdout.take(), child.stderr.take()));
        let feed = async {
            if let Some(mut pipe) = pipe {
                let _ = pipe.write_all(&input).await;
            }
            Ok(())
        };
        tokio::try_join!(feed, collect(outputs.0, &mut stdout), collect(outputs.1, &mut stderr)).ok()?;
        Some(child.wait().await.ok()?.code().unwrap_or(-1))
    };
    let code = timeout(limit, finish).await.ok().flatten();
    Ok(Finished { code, stdout, stderr })
}
