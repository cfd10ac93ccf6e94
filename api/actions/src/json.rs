//! Actions as JSON: one request, one answer.

use std::collections::BTreeMap;
use std::time::Duration;

use rigs_protocol::exec::{CHUNK, Ending, Exec, Input, Output, STDIN_WINDOW, Stdio};
use rigs_protocol::frame;
use serde::{Deserialize, Serialize};

use crate::execution::{Execution, message};
use crate::refusal::{Code, Refusal};

/// Of each of stdout and stderr, an answer holds this much.
const OUTPUT_LIMIT: usize = 16 << 20;

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Exec {
        /// For `sh -c`.
        command: String,
        cwd: Option<String>,
        #[serde(default)]
        env: BTreeMap<String, String>,
        user: Option<String>,
        stdin: Option<String>,
        /// In seconds.
        timeout: Option<f64>,
    },
}

impl Request {
    /// The command, and what to feed it.
    pub fn parse(body: &[u8]) -> Result<(Exec, Option<String>), Refusal> {
        let invalid = |complaint: String| Code::InvalidAction.because(complaint);
        let Self::Exec { command, cwd, env, user, stdin, timeout } =
            serde_json::from_slice(body).map_err(|error| invalid(error.to_string()))?;
        let timeout = timeout.map(Duration::try_from_secs_f64).transpose();
        let timeout =
            timeout.map_err(|_| invalid("`timeout` must be a number of seconds, and not negative".to_owned()))?;
        if stdin.as_ref().is_some_and(|text| text.len() > STDIN_WINDOW) {
            return Err(invalid(format!("`stdin` is over {} MiB; use `rigctl exec -i`", STDIN_WINDOW >> 20)));
        }
        let stdio = if stdin.is_some() { Stdio::Interactive } else { Stdio::Output };
        Ok((Exec { cwd, env, user, timeout, stdio, ..Exec::new(["/bin/sh", "-c", &command]) }, stdin))
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    ok: bool,
    exit_code: u8,
    stdout: String,
    stderr: String,
    timed_out: bool,
    truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    notice: Option<String>,
}

pub async fn collect(
    Execution { notice, mut input, mut output }: Execution,
    stdin: Option<String>,
) -> Result<Answer, Refusal> {
    let feed = async {
        if let Some(text) = stdin {
            for message in text.as_bytes().chunks(CHUNK).map(Input::Stdin).chain([Input::EndOfStdin]) {
                let _ = frame::send(&mut input, &message).await;
            }
        }
        std::future::pending().await
    };
    let (mut stdout, mut stderr, mut truncated) = (Vec::new(), Vec::new(), false);
    let mut read_one = async || {
        let frame = output.next().await?;
        let (kept, bytes) = match message(&frame)? {
            Output::Stdout(bytes) => (&mut stdout, bytes),
            Output::Stderr(bytes) => (&mut stderr, bytes),
            _ => return Ok(()),
        };
        let room = OUTPUT_LIMIT - kept.len();
        truncated |= bytes.len() > room;
        kept.extend(&bytes[..bytes.len().min(room)]);
        Ok::<(), Ending>(())
    };
    let read = async {
        loop {
            if let Err(ending) = read_one().await {
                return ending;
            }
        }
    };
    let ending = tokio::select! { ending = read => ending, never = feed => never };
    if let Ending::Failed(cause) = ending {
        return Err(Code::Unavailable.because(cause));
    }
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(Answer {
        ok: true,
        exit_code: ending.exit_code(),
        stdout,
        stderr,
        timed_out: ending == Ending::TimedOut,
        truncated,
        notice: notice.into_iter().chain(output.refusals()).reduce(|first, second| format!("{first}\n{second}")),
    })
}
