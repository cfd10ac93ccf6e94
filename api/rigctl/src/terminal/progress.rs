//! One live line on standard error that says what a command is waiting for.

use std::time::Duration;

use console::{Term, style, truncate_str};
use tokio::time::Instant;

use super::{note, printable};

/// A wait shorter than this shows nothing.
const QUIET_START: Duration = Duration::from_millis(250);
const FRAME: Duration = Duration::from_millis(100);
/// Where there is no terminal each message is a line of a log, so there are fewer.
const LOG_INTERVAL: Duration = Duration::from_secs(2);
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

/// Dropping it clears the line.
pub struct Progress {
    message: String,
    shown: Option<String>,
    started: Instant,
    next_draw: Instant,
}

impl Progress {
    pub fn start() -> Self {
        let started = Instant::now();
        Self { message: String::new(), shown: None, started, next_draw: started + QUIET_START }
    }

    /// Shows `message` for as long as `work` takes.
    pub async fn during<T>(&mut self, message: String, work: impl Future<Output = T>) -> T {
        self.message = message;
        tokio::pin!(work);
        loop {
            if Instant::now() >= self.next_draw {
                self.draw();
            }
            if let Ok(outcome) = tokio::time::timeout_at(self.next_draw, &mut work).await {
                return outcome;
            }
        }
    }

    fn draw(&mut self) {
        let (terminal, message) = (Term::stderr(), printable(&self.message).into_owned());
        if let Some((_, columns)) = terminal.size_checked() {
            let elapsed = self.started.elapsed();
            let frame = SPINNER[(elapsed.as_millis() / FRAME.as_millis()) as usize % SPINNER.len()];
            let seconds = style(format!("{}s", elapsed.as_secs())).dim().for_stderr();
            let line = format!("{} {message} {seconds}", style(frame).cyan().for_stderr());
            let line = truncate_str(&line, usize::from(columns).saturating_sub(1), "…");
            drop(terminal.write_str(&format!("\r{line}\x1b[K")));
            self.next_draw = Instant::now() + FRAME;
        } else {
            if self.shown.as_ref() != Some(&message) {
                note(&message);
            }
            self.next_draw = Instant::now() + LOG_INTERVAL;
        }
        self.shown = Some(message);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        let terminal = Term::stderr();
        if self.shown.is_some() && terminal.is_term() {
            drop(terminal.clear_line());
        }
    }
}

/// A message with a progress bar before it, if there is a figure for one.
pub fn with_bar(message: &str, percent: Option<u8>) -> String {
    const CELLS: usize = 12;
    let Some(percent) = percent.map(|percent| percent.min(100)) else { return message.to_owned() };
    let full = CELLS * usize::from(percent) / 100;
    format!("{}{} {percent:2}% {message}", "█".repeat(full), "░".repeat(CELLS - full))
}
