//! The verbs that read, write and copy files. The guest's end is the agent, run as the guest's user.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use kube::ResourceExt;
use rigs_protocol::AGENT_PATH;
use rigs_protocol::exec::{Exec, Output, Stdio};
use rigs_verbs::fence;
use serde_json::json;
use tokio::sync::mpsc;

use super::Done;
use crate::execution::{Execution, Pipe, feed_of};
use crate::pass::Pass;
use crate::refusal::{Code, Refusal};

const PATIENCE: Duration = Duration::from_secs(60);
pub const PATIENCE_OF_A_COPY: Duration = Duration::from_secs(30 * 60);
/// For one `read_file`.
const SHOWN: usize = 48_000;
const EDITABLE: usize = 8 << 20;

pub async fn agent(pass: &Pass, arguments: &[&str], stdio: Stdio, timeout: Duration) -> Result<Execution, Refusal> {
    let exec = Exec { stdio, timeout: Some(timeout), ..Exec::new([AGENT_PATH].iter().chain(arguments).copied()) };
    pass.start(async |lease| Execution::start(lease.clone(), exec).await).await
}

fn ignore(_: Output) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

async fn scan(
    pass: &Pass,
    path: &str,
    offset: u64,
    mut visit: impl FnMut(&[u8]) -> ControlFlow<()> + Send,
) -> Result<(), Refusal> {
    let reading = agent(pass, &["read", path, &offset.to_string()], Stdio::Output, PATIENCE).await?;
    reading
        .succeed(None, |piece: Output| if let Output::Stdout(bytes) = piece { visit(bytes) } else { ignore(piece) })
        .await
}

/// At most `limit` bytes, and whether there are more.
pub async fn read(pass: &Pass, path: &str, offset: u64, limit: usize) -> Result<(Vec<u8>, bool), Refusal> {
    let mut content = Vec::new();
    scan(pass, path, offset, |bytes| {
        content.extend(bytes);
        if content.len() > limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })
    .await?;
    let more = content.len() > limit;
    content.truncate(limit);
    Ok((content, more))
}

pub async fn write(pass: &Pass, path: &str, content: &str) -> Result<(), Refusal> {
    let writing = agent(pass, &["write", path, &content.len().to_string()], Stdio::Interactive, PATIENCE).await?;
    writing.succeed(Some(feed_of(content.as_bytes())), ignore).await
}

pub async fn create(pass: &Pass, path: &str, content: &str) -> Result<Done, Refusal> {
    write(pass, path, content).await?;
    Ok(Done { text: format!("Wrote {} bytes.", content.len()), fields: json!({"bytes": content.len()}) })
}

/// Some whole lines of a stream.
struct Window {
    first: u64,
    most: u64,
    /// The number of the line that the next byte is in.
    line: u64,
    content: Vec<u8>,
}

impl Window {
    /// Breaks when there is more than fits.
    fn push(&mut self, bytes: &[u8]) -> ControlFlow<()> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.line >= self.first {
                if self.line - self.first >= self.most || self.content.len() + piece.len() > SHOWN {
                    match self.content.iter().rposition(|byte| *byte == b'\n') {
                        Some(end) => self.content.truncate(end + 1),
                        None => self.content.extend(piece.iter().take(SHOWN - self.content.len())),
                    }
                    return ControlFlow::Break(());
                }
                self.content.extend(piece);
            }
            self.line += u64::from(piece.ends_with(b"\n"));
        }
        ControlFlow::Continue(())
    }
}

pub async fn read_lines(pass: &Pass, path: &str, first: u64, most: Option<u64>) -> Result<Done, Refusal> {
    let (mut window, mut more) =
        (Window { first, most: most.unwrap_or(u64::MAX).max(1), line: 1, content: Vec::new() }, false);
    scan(pass, path, 0, |bytes| window.push(bytes).map_break(|()| more = true)).await?;
    if window.content.contains(&0) {
        return Err(
            Code::Unsupported.because("the file is not text; look at it with exec, using `file`, `od` or `base64`")
        );
    }
    let (content, next) = (String::from_utf8_lossy(&window.content), more.then_some(window.line.max(first + 1)));
    let heading = match next {
        _ if content.is_empty() && first == 1 => "The file is empty.".to_owned(),
        _ if content.is_empty() => format!("The file ends before line {first}."),
        Some(next) if window.line == first => {
            format!("The first {SHOWN} bytes of line {first}, which is longer. The next offset is {next}.")
        }
        Some(next) => format!("Lines {first} to {}. There is more: the next offset is {next}.", next - 1),
        None => format!("Lines {first} to {}, the last.", first + content.lines().count() as u64 - 1),
    };
    let text = if content.is_empty() { heading } else { format!("{heading}\n{}", fence::around(&content)) };
    Ok(Done { text, fields: json!({"content": content, "nextOffset": next}) })
}

/// The new text, and how many places changed.
fn replace(text: &str, old: &str, new: &str, all: bool) -> Result<(String, usize), Refusal> {
    // A model writes LF whatever the file has.
    let is_crlf = text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count();
    let [old, new] =
        [old, new].map(|part| if is_crlf { part.replace("\r\n", "\n").replace('\n', "\r\n") } else { part.to_owned() });
    match text.matches(&old).count() {
        _ if old.is_empty() => Err(Code::InvalidAction.because("`old` is empty; to make a file, use write_file")),
        0 => Err(Code::Failed.because("`old` is not in the file; read the file, and copy the text exactly")),
        count @ 2.. if !all => {
            Err(Code::Failed.because(format!("`old` occurs {count} times; add text around it, or set `all`")))
        }
        count if text.len() + count * new.len() > 2 * EDITABLE => {
            Err(Code::Failed.because("the result would be too large"))
        }
        count => Ok((text.replace(&old, &new), count)),
    }
}

pub async fn edit(pass: &Pass, path: &str, old: &str, new: &str, all: bool) -> Result<Done, Refusal> {
    let (bytes, more) = read(pass, path, 0, EDITABLE).await?;
    let text = str::from_utf8(&bytes).ok().filter(|_| !more);
    let text = text.ok_or_else(|| {
        Code::Unsupported.because("only UTF-8 files of at most 8 MiB can be edited; use exec, with `sed`")
    })?;
    let (edited, count) = replace(text, old, new, all)?;
    write(pass, path, &edited).await?;
    Ok(Done {
        text: format!("Replaced {count} occurrence{}.", if count == 1 { "" } else { "s" }),
        fields: json!({"replacements": count}),
    })
}

pub async fn start_packing(pass: &Pass, path: &str) -> Result<Execution, Refusal> {
    agent(pass, &["pack", path], Stdio::Output, PATIENCE_OF_A_COPY).await
}

pub async fn copy(source: Execution, path: &str, receiver: &Pass, destination: &str) -> Result<Done, Refusal> {
    let name = rigs_protocol::files::name_of_copy(Path::new(path)).to_string_lossy();
    let unpacking = agent(receiver, &["unpack", destination, &name], Stdio::Interactive, PATIENCE_OF_A_COPY).await?;
    let (pipe, feed) = mpsc::channel(8);
    let (packed, unpacked) = tokio::join!(source.succeed(None, Pipe(pipe)), unpacking.succeed(Some(feed), ignore));
    packed.and(unpacked).map(|()| Done { text: format!("Copied to {}.", receiver.rig.name_any()), fields: json!({}) })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_edit_keeps_a_windows_files_line_ends_and_its_byte_order_mark() {
        assert_eq!(
            replace("\u{feff}a\r\nb\r\nc", "a\nb", "x\ny\nz", false).unwrap(),
            ("\u{feff}x\r\ny\r\nz\r\nc".to_owned(), 1)
        );
        assert!(replace("a a", "a", "b", false).unwrap_err().message.contains("2 times"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_window_holds_the_lines_asked_for_however_the_bytes_arrive(text in "[ab\n]{0,60}", first in 1..9u64, most in 1..9u64, size in 1..9usize) {
            let mut window = Window { first, most, line: 1, content: Vec::new() };
            let more = text.as_bytes().chunks(size).try_for_each(|bytes| window.push(bytes)).is_break();
            let mut lines = text.split_inclusive('\n').skip(first as usize - 1);
            prop_assert_eq!(String::from_utf8(window.content).unwrap(), lines.by_ref().take(most as usize).collect::<String>());
            prop_assert_eq!(more, lines.next().is_some());
        }
    }
}
