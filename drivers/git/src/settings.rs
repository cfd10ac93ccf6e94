//! The files of a guest's git folder that are made for it. Of the host's configuration only a few named values go along.

use std::fmt::Write;

use anyhow::Result;
use rigs_protocol::{AGENT_PATH, SECRET_PATH};
use rigs_worktree::{broker, lines, records};

use crate::history::History;
use crate::repository::Repository;
use crate::{Remote, Scheme};

/// Ours alone, so a sync can replace it when the rig has changed `config`.
const OWN_CONFIG: &str = "rigs.config";
/// Without them the files, which arrive as they lie on the host, would look changed.
const CARRIED: [&str; 4] = ["core.autocrlf", "core.eol", "core.filemode", "push.default"];

pub struct Settings {
    values: Vec<(String, String)>,
    /// Each remote's name, whether it is for pushing, and its URL after the host's own rewriting.
    remotes: Vec<(String, bool, Remote)>,
    /// Such as `refs/remotes/origin/HEAD`, with the ref that it stands for.
    default_branches: Vec<(String, String)>,
}

#[derive(Default)]
struct Config(String);

impl Config {
    /// `key` is `section.name` or `section.subsection.name`.
    fn set(&mut self, key: &str, value: &str) {
        let escaped = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let Some((place, name)) = key.rsplit_once('.') else { return };
        let heading =
            place.split_once('.').map_or(place.to_owned(), |(section, sub)| format!("{section} \"{}\"", escaped(sub)));
        let _ = writeln!(self.0, "[{heading}]\n\t{name} = \"{}\"", escaped(value));
    }
}

impl Settings {
    pub fn of(repository: &Repository) -> Result<Self> {
        let (values, remotes) = (repository.git.run("config --list -z", &[])?, repository.git.run("remote -v", &[])?);
        let value = |record| {
            String::from_utf8_lossy(record).split_once('\n').map(|(key, value)| (key.to_owned(), value.to_owned()))
        };
        let remote = |line| {
            let (name, rest) = str::from_utf8(line).ok()?.split_once('\t')?;
            let (url, purpose) = rest.split_once(" (")?;
            Some((name.to_owned(), purpose.starts_with("push"), Remote::parse(url)?.0))
        };
        let heads = repository.git.run("for-each-ref --format=%(refname)%09%(symref) refs/remotes/*/HEAD", &[])?;
        let heads =
            lines(&heads).filter_map(|line| str::from_utf8(line).ok()?.split_once('\t')).filter(|it| !it.1.is_empty());
        Ok(Self {
            default_branches: heads.map(|(name, target)| (name.to_owned(), target.to_owned())).collect(),
            values: records(&values).filter_map(value).collect(),
            remotes: lines(&remotes).filter_map(remote).collect(),
        })
    }

    pub fn remotes(&self) -> Vec<Remote> {
        let mut remotes: Vec<_> = self.remotes.iter().map(|(_, _, remote)| remote.clone()).collect();
        remotes.dedup();
        remotes
    }

    /// Names in the git folder, with their content. `author` is set unless the rig is the daemon's owner's.
    pub fn files(&self, history: &History, author: Option<&str>) -> Vec<(&str, Vec<u8>)> {
        let mut files = vec![
            ("config", self.config(history, author).0.into()),
            (OWN_CONFIG, self.own_config(history, author).0.into()),
        ];
        files.extend(std::fs::read(&history.layout.shallow).ok().map(|boundary| ("shallow", boundary)));
        files.extend(self.default_branches.iter().map(|(name, target)| (&**name, format!("ref: {target}\n").into())));
        if !history.now.withheld.is_empty() {
            let patterns = history.now.withheld.iter().filter(|path| !path.contains(&b'\n')).flat_map(|path| {
                let escaped =
                    path.iter().flat_map(|byte| b"\\*?[ ".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
                b"!/".iter().copied().chain(escaped).chain(*b"\n")
            });
            files.push(("info/sparse-checkout", b"/*\n".iter().copied().chain(patterns).collect()));
        }
        files
    }

    fn config(&self, history: &History, author: Option<&str>) -> Config {
        let mut config = Config::default();
        config.set("core.repositoryformatversion", if history.layout.is_sha256 { "1" } else { "0" });
        if history.layout.is_sha256 {
            config.set("extensions.objectformat", "sha256");
        }
        config.set("include.path", OWN_CONFIG);
        if let Some(name) = author {
            config.set("user.name", name);
            config.set("user.email", &format!("{name}@rigs.invalid"));
        }
        let is_known = |name: &str| name == "." || self.remotes.iter().any(|(known, ..)| known == name);
        for (key, value) in &self.values {
            let (section, rest) = key.split_once('.').unwrap_or_default();
            match (section, rest.rsplit_once('.').unwrap_or(("", rest))) {
                _ if CARRIED.contains(&&**key) => config.set(key, value),
                ("user", ("", "name" | "email")) if author.is_none() => config.set(key, value),
                ("remote", (name, "fetch")) if is_known(name) => config.set(key, value),
                ("branch", (_, "remote")) if is_known(value) => config.set(key, value),
                ("branch", (_, "merge")) | ("submodule", (_, "active")) => config.set(key, value),
                ("submodule", (_, "url")) => {
                    Remote::parse(value).into_iter().for_each(|(it, _)| config.set(key, &it.to_string()))
                }
                _ => {}
            }
        }
        for (name, is_for_pushing, remote) in &self.remotes {
            if !(*is_for_pushing && self.remotes.contains(&(name.clone(), false, remote.clone()))) {
                config.set(
                    &format!("remote.{name}.{}", if *is_for_pushing { "pushurl" } else { "url" }),
                    &remote.to_string(),
                );
            }
        }
        config
    }

    fn own_config(&self, history: &History, author: Option<&str>) -> Config {
        let (mut config, broker) = (Config::default(), format!("http://{}", broker::HOST));
        // The first, empty value keeps any other helper from being told the secret.
        for helper in [String::new(), format!("!echo username=rig; echo \"password=$(cat {SECRET_PATH})\" #")] {
            config.set(&format!("credential.{broker}.helper"), &helper);
        }
        config.set("core.sshCommand", &format!("{AGENT_PATH} ssh"));
        config.set("ssh.variant", "ssh");
        config.set("lfs.locksverify", "false");
        for (name, is_for_pushing, remote) in &self.remotes {
            let at_broker = format!("{broker}{}", remote.broker_path());
            // Only the owner has keys on the host. For anyone else a token does it, over HTTPS.
            if remote.scheme != Scheme::Ssh || author.is_some() {
                config.set(&format!("url.{at_broker}.insteadOf"), &remote.to_string());
            }
            config.set(
                &format!("remote.{name}.{}", if *is_for_pushing { "lfspushurl" } else { "lfsurl" }),
                &format!("{at_broker}/info/lfs"),
            );
        }
        if !history.now.withheld.is_empty() {
            config.set("core.sparseCheckout", "true");
            config.set("core.sparseCheckoutCone", "false");
        }
        if history.now.is_partial {
            let names = || self.remotes.iter().map(|(name, ..)| &**name);
            let promisor = names().find(|name| *name == "origin").or(names().next()).unwrap_or("left-on-the-host");
            config.set(&format!("remote.{promisor}.promisor"), "true");
        }
        config
    }
}
