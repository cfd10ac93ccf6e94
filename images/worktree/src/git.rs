//! Running git so that it does what its arguments say and nothing else: no hook, prompt or download.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

/// A daemon that a hook started has these, and they are about some other repository.
const INHERITED: &str = "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES \
                         GIT_COMMON_DIR GIT_NAMESPACE GIT_PREFIX GIT_CONFIG GIT_CONFIG_PARAMETERS GIT_QUARANTINE_PATH";
const SETTINGS: [&str; 4] =
    ["core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false", "commit.gpgSign=false"];
const VARIABLES: [(&str, &str); 9] = [
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_AUTHOR_NAME", "Rigs"),
    ("GIT_AUTHOR_EMAIL", "rigs@rigs.invalid"),
    ("GIT_COMMITTER_NAME", "Rigs"),
    ("GIT_COMMITTER_EMAIL", "rigs@rigs.invalid"),
    ("LC_ALL", "C"),
];

#[derive(Clone)]
pub struct Git {
    pub folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
}

impl Git {
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), variables: Vec::new() }
    }

    pub fn with(&self, variable: &'static str, value: impl AsRef<OsStr>) -> Self {
        let mut git = self.clone();
        git.variables.push((variable, value.as_ref().to_owned()));
        git
    }

    /// `words` are split at spaces, so they must be our own. Anything else goes in `operands`.
    pub fn command(&self, words: &str, operands: &[&str]) -> Command {
        let mut command = Command::new("git");
        INHERITED.split_whitespace().for_each(|name| _ = command.env_remove(name));
        command.current_dir(&self.folder).envs(VARIABLES).envs(self.variables.iter().cloned());
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(words.split(' ')).args(operands);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, words: &str, operands: &[&str]) -> Result<Vec<u8>> {
        self.feed(words, operands, b"")
    }

    pub fn feed(&self, words: &str, operands: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        Self::succeeded(words, Self::output(self.command(words, operands), input)?)
    }

    /// The one line that it prints.
    pub fn line(&self, words: &str, operands: &[&str]) -> Result<String> {
        Ok(String::from_utf8(self.run(words, operands)?)?.trim_end_matches('\n').to_owned())
    }

    pub fn output(mut command: Command, input: &[u8]) -> Result<Output> {
        let mut child = command.spawn().context("cannot run git; install it")?;
        let stdin = child.stdin.take().filter(|_| !input.is_empty());
        std::thread::scope(|scope| {
            // If git stops reading, its own complaint says why.
            stdin.map(|mut stdin| scope.spawn(move || stdin.write_all(input)));
            Ok(child.wait_with_output()?)
        })
    }

    pub fn succeeded(words: &str, Output { status, stdout, stderr }: Output) -> Result<Vec<u8>> {
        let complaint = String::from_utf8_lossy(&stderr[..stderr.len().min(1000)]);
        let verb = words.split(' ').find(|word| !word.starts_with('-') && !word.contains('=')).unwrap_or_default();
        ensure!(
            status.success(),
            "git {verb} failed: {}",
            if stderr.is_empty() { status.to_string() } else { complaint.trim().to_owned() }
        );
        Ok(stdout)
    }

    /// The checked-out branch's full name, and its commit.
    pub fn head(&self) -> (Option<String>, Option<String>) {
        (self.line("symbolic-ref -q HEAD", &[]).ok(), self.line("rev-parse -q --verify HEAD^{commit}", &[]).ok())
    }

    /// Names and objects. Symbolic refs, and names that are not UTF-8, are left out.
    pub fn refs(&self, prefixes: &[&str]) -> Result<std::collections::BTreeMap<String, String>> {
        let listing = self.run("for-each-ref --format=%(refname)%09%(objectname)%09%(symref)", prefixes)?;
        let direct = lines(&listing).filter_map(|line| str::from_utf8(line).ok()?.strip_suffix('\t')?.split_once('\t'));
        Ok(direct.map(|(name, object)| (name.to_owned(), object.to_owned())).collect())
    }
}

pub fn lines(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == b'\n').filter(|line| !line.is_empty())
}

/// Of output that was asked for with `-z`.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}
