//! Output for people: results on standard output, everything else on standard error, colour only on a terminal.

mod progress;
mod table;

use std::{
    borrow::Cow,
    fmt::Display,
    io::{self, ErrorKind, Write},
    process::ExitCode,
};

use anyhow::{Context, Result};
use console::style;
pub use progress::{Progress, with_bar};
pub use table::Table;

/// Nobody reads the output any more, as after `| head`.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
struct ClosedPipe;

/// Writes a result. Unlike `print!` it does not panic on a closed pipe: the error ends the command quietly.
pub fn print(text: impl Display) -> Result<()> {
    let mut output = io::stdout().lock();
    match output.write_all(text.to_string().as_bytes()).and_then(|()| output.flush()) {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        written => written.context("cannot write the output"),
    }
}

/// Reports a change that was made. The work goes on whether or not anyone still reads.
pub fn announce(line: impl Display) {
    drop(print(format_args!("{line}\n")));
}

/// Writes a line to standard error.
pub fn note(line: impl Display) {
    drop(writeln!(io::stderr(), "{}", printable_lines(&line.to_string())));
}

/// Shows why a command failed, and returns its exit status.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if error.is::<ClosedPipe>() {
        return ExitCode::SUCCESS;
    }
    let label = style("error:").red().bold().for_stderr();
    drop(writeln!(io::stderr(), "{label} {}", printable_lines(&format!("{error:#}"))));
    ExitCode::FAILURE
}

fn acts(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The same JSON, with the characters escaped that JSON allows as they are and a terminal acts on.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    let escaped = |c: char| c != '\n' && acts(c);
    if !json.contains(escaped) {
        return json.into();
    }
    json.chars().map(|c| if escaped(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

/// Escapes whatever would move the cursor, change the terminal or reorder the text.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(acts) {
        return text.into();
    }
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Like [`printable`], but keeps line breaks.
pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// The terminal's width, if standard output is one.
pub fn width() -> Option<usize> {
    console::Term::stdout().size_checked().map(|(_, columns)| columns.into())
}
