//! `rigctl ui`.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::Result;
use clap::Args;
use serde_json::Value;

use crate::session::Global;
use crate::terminal;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

#[derive(Args)]
pub struct Ui {
    /// Print the link, which works once and for five minutes, and open nothing
    #[arg(long)]
    print: bool,
}

impl Ui {
    pub async fn run(self, global: &Global) -> Result<()> {
        let session = global.connect().await?;
        let login = session.client.post("/daemon/logins").await?;
        let mut link = serde_json::from_slice::<Value>(&login)?["url"].as_str().unwrap_or_default().to_owned();
        if global.workspace.as_deref().is_some_and(rigs_crds::is_name) {
            link += &format!("&workspace={}", session.workspace);
        }
        if !self.print {
            // Other users can read a command line, so the link goes into a file that they cannot.
            let (home, name) = (session.client.home(), "login.html");
            let mut page = home.open_private(name)?;
            page.set_len(0)?;
            writeln!(page, "<!doctype html><meta http-equiv=\"refresh\" content=\"0;url={link}\">")?;
            let mut opener = Command::new(OPENER);
            opener.arg(home.data.join(name)).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            terminal::note(match opener.spawn() {
                Ok(_) => "Opening a browser. If no page appears, follow this link, which works once:",
                Err(_) => "Found no browser to open. Follow this link, which works once:",
            });
        }
        terminal::print(format_args!("{link}\n"))
    }
}
