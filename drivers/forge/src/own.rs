//! The credentials of the daemon's owner, found as their own git would find them. Nobody is ever prompted.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use rigs_git::{Remote, Served};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

/// A keychain may ask its owner.
const PATIENCE: Duration = Duration::from_secs(30);

pub fn basic(name: &str, password: &str) -> HeaderMap {
    let value = format!("Basic {}", BASE64_STANDARD.encode(format!("{name}:{password}")));
    HeaderMap::from_iter([(AUTHORIZATION, value.try_into().expect("base64 fits a header"))])
}

/// What it prints, or nothing if it fails.
async fn ask(served: &Served, words: &str, operands: &[&str], input: &str) -> String {
    let mut git = Command::from(served.git.command(words, operands));
    git.envs([("GIT_ASKPASS", ""), ("GCM_INTERACTIVE", "never")]).kill_on_drop(true);
    let answer = async {
        let mut child = git.spawn().ok()?;
        child.stdin.take()?.write_all(input.as_bytes()).await.ok()?;
        String::from_utf8(child.wait_with_output().await.ok().filter(|output| output.status.success())?.stdout).ok()
    };
    tokio::time::timeout(PATIENCE, answer).await.ok().flatten().unwrap_or_default()
}

/// From `http.extraHeader`, the remote's own URL, or a credential helper. Empty if there are none.
pub async fn http_credentials(served: &Served) -> HeaderMap {
    let remote = served.remote.over_http();
    let extra = ask(served, "config --get-urlmatch http.extraHeader", &[&remote.to_string()], "").await;
    let header = |(name, value): (&str, &str)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value.trim()).ok()?))
    };
    let mut headers = HeaderMap::from_iter(extra.split_once(':').and_then(header));
    if headers.contains_key(AUTHORIZATION) {
        return headers;
    }
    let urls = ask(served, "remote -v", &[], "").await;
    let in_url =
        urls.split_whitespace().filter_map(Remote::parse).find_map(|(it, login)| login.filter(|_| it == remote));
    let (name, password) = in_url.map_or((None, None), |(name, password)| (Some(name), password));
    let named =
        name.iter().filter(|name| !name.contains('\n')).map(|name| format!("username={name}\n")).collect::<String>();
    let filled = match password {
        Some(_) => String::new(),
        None => ask(served, "credential fill", &[], &format!("url={remote}\n{named}\n")).await,
    };
    let field = |key: &str| filled.lines().find_map(|line| line.strip_prefix(key));
    if let Some(name) = field("username=").or(name.as_deref()) {
        headers.extend(basic(name, password.as_deref().or(field("password=")).unwrap_or_default()));
    }
    headers
}

/// Runs a command at an SSH remote with the `ssh` that the owner's git uses. The child ends when it is dropped.
pub async fn ssh(served: &Served, command: &str, wants_version_2: bool) -> Result<Child> {
    let configured = ask(served, "config core.sshCommand", &[], "").await;
    let program = std::env::var("GIT_SSH_COMMAND").ok().or(configured.lines().next().map(String::from));
    let mut ssh = Command::new("sh");
    ssh.arg("-c").arg(format!("exec {} \"$@\"", program.as_deref().unwrap_or("ssh"))).arg("ssh");
    ssh.args(
        ["BatchMode=yes", "ForwardAgent=no", "ClearAllForwardings=yes", "SendEnv=GIT_PROTOCOL"]
            .iter()
            .flat_map(|option| ["-o", option]),
    );
    ssh.args(served.remote.port.iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
    ssh.args(["--", &served.remote.destination(), command]).current_dir(&served.git.folder);
    ssh.env_remove("GIT_PROTOCOL").envs(wants_version_2.then_some(("GIT_PROTOCOL", "version=2")));
    ssh.stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .context("cannot run ssh")
}
