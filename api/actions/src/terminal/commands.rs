//! The verbs that run commands, in the foreground and in the background.

use std::ops::ControlFlow;
use std::time::Duration;

use rigs_crds::Span;
use rigs_protocol::exec::{Ending, Exec, Output, Stdio, output_path};
use rigs_verbs::{Content, fence};
use serde_json::json;

use super::{Done, files};
use crate::execution::feed_of;
use crate::pass::Pass;
use crate::refusal::{Code, Refusal};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// Of each of stdout and stderr, an answer's fields hold this much.
const KEPT: usize = 16 << 20;
/// Of both together, a model is shown this much.
const SHOWN: usize = 24_000;

/// The start of a stream, and its end if that is too far off.
#[derive(Default)]
struct Capture {
    start: Vec<u8>,
    end: Vec<u8>,
    lost: usize,
}

impl Capture {
    fn push(&mut self, bytes: &[u8]) {
        let (start, rest) = bytes.split_at(bytes.len().min(KEPT - self.start.len()));
        self.start.extend(start);
        self.end.extend(rest);
        self.lost += self.end.drain(..self.end.len().saturating_sub(SHOWN)).count();
    }

    fn into_text(mut self) -> String {
        if self.lost > 0 {
            self.start.extend(format!("\n[… {} bytes lost …]\n", self.lost).bytes());
        }
        self.start.extend(self.end);
        String::from_utf8(self.start).unwrap_or_else(|bytes| String::from_utf8_lossy(bytes.as_bytes()).into_owned())
    }
}

pub async fn run(pass: &Pass, exec: Exec, stdin: Option<Content>) -> Result<Done, Refusal> {
    let (limit, stdio) =
        (exec.timeout.unwrap_or(DEFAULT_TIMEOUT), if stdin.is_some() { Stdio::Interactive } else { Stdio::Output });
    let execution = pass.exec(Exec { stdio, timeout: Some(limit), ..exec }).await?;
    let (mut stdout, mut stderr) = (Capture::default(), Capture::default());
    let keep = |piece: Output| {
        match piece {
            Output::Stderr(bytes) => stderr.push(bytes),
            Output::Stdout(bytes) => stdout.push(bytes),
            _ => {}
        }
        ControlFlow::Continue(())
    };
    let ending =
        execution.drive(stdin.map(|text| feed_of(text.0.as_bytes())), keep).await.expect("all output is taken");
    let truncated = stdout.lost + stderr.lost > 0;
    let (stdout, stderr) = (stdout.into_text(), stderr.into_text());
    let both = if stderr.is_empty() {
        &stdout
    } else {
        &format!("{stdout}{}[stderr]\n{stderr}", if stdout.is_empty() || stdout.ends_with('\n') { "" } else { "\n" })
    };
    let (shown, cut) = fence::cut_in_the_middle(both, SHOWN);
    let rest = if cut > 0 { where_the_rest_is(pass, both).await } else { String::new() };
    match ending {
        Ending::TimedOut => {
            let way_out = "give it a longer `timeout`, or run it with `background`";
            Err(Code::Timeout
                .because(format!("the command was ended after {}; {way_out}{rest}", Span(limit)))
                .quoting(shown))
        }
        Ending::Failed(cause) | Ending::NotFound(cause) | Ending::NotExecutable(cause) => {
            Err(Code::Failed.because("the command did not run to its end").quoting(cause))
        }
        ending => {
            let (code, output) = (
                ending.exit_code(),
                if shown.is_empty() { ", no output".to_owned() } else { format!("\n{}", fence::around(&shown)) },
            );
            let mut fields = json!({"exitCode": code, "truncated": truncated});
            (fields["stdout"], fields["stderr"]) = (stdout.into(), stderr.into());
            Ok(Done { text: format!("Exit code {code}{rest}{output}"), fields })
        }
    }
}

/// A model sees only the text, so for an agent the whole goes into a file that it can search.
async fn where_the_rest_is(pass: &Pass, output: &str) -> String {
    let path = format!("/tmp/rigs-output-{}.txt", pass.seq);
    match pass.who.is_agent() && files::write(pass, &path, output).await.is_ok() {
        true => format!(". The output is cut in the middle; all of it is in {path}"),
        false => ". The output is cut in the middle; all of it is in the fields `stdout` and `stderr`".to_owned(),
    }
}

pub async fn detach(pass: &Pass, exec: Exec) -> Result<Done, Refusal> {
    let execution = pass.exec(Exec { stdio: Stdio::Detached, ..exec }).await?;
    match execution.drive(None, |_: Output| ControlFlow::Break(())).await {
        Some(Ending::Detached { pid }) => {
            let text = format!("Started in the background with id {pid}. Read its output with process_output.");
            Ok(Done { text, fields: json!({"id": pid}) })
        }
        ending => Err(Code::Failed
            .because("the command did not start")
            .quoting(ending.as_ref().and_then(Ending::complaint).unwrap_or_default())),
    }
}

/// `None` while it runs.
async fn status(pass: &Pass, id: u32, kill: bool) -> Result<Option<u8>, Refusal> {
    let unknown = |error| {
        Code::NotFound
            .because(format!("no background command has the id {id}; a restart forgets them"))
            .quoting(format!("{error:#}"))
    };
    let ending = pass.start(async |lease| lease.background(id, kill).await.map_err(unknown)).await?;
    Ok(ending.as_ref().map(Ending::exit_code))
}

fn describe(code: Option<u8>) -> String {
    code.map_or("Still running".to_owned(), |code| format!("Ended with exit code {code}"))
}

pub async fn output(pass: &Pass, id: u32, offset: u64) -> Result<Done, Refusal> {
    // In this order, so that "ended" comes with all that there is.
    let (code, path) = (status(pass, id, false).await?, output_path(id));
    let (bytes, _) = files::read(pass, &path, offset, KEPT).await?;
    let (next, output) = (offset + bytes.len() as u64, String::from_utf8_lossy(&bytes));
    let (shown, cut) = fence::cut_in_the_middle(&output, SHOWN);
    let rest =
        if cut > 0 { format!(" The output is cut in the middle; all of it is in {path}.") } else { String::new() };
    let shown = if shown.is_empty() { " No new output.".to_owned() } else { format!("\n{}", fence::around(&shown)) };
    let text = format!("{}. The next offset is {next}.{rest}{shown}", describe(code));
    Ok(Done { text, fields: json!({"running": code.is_none(), "exitCode": code, "offset": next, "output": output}) })
}

pub async fn kill(pass: &Pass, id: u32) -> Result<Done, Refusal> {
    let code = status(pass, id, true).await?;
    Ok(Done { text: format!("{}.", describe(code)), fields: json!({"exitCode": code}) })
}
