//! The two ways to say which records a command is about: by kind and name, or by manifest.

use std::{ffi::OsStr, path::PathBuf};

use anyhow::{Result, bail};
use clap::{
    Arg, Args, Command, ValueHint,
    builder::{PossibleValue, TypedValueParser},
    error::ErrorKind,
};
use rigs_crds::Kind;
use rigs_manifest::Source;

/// `KIND` or `KIND/NAME`.
#[derive(Clone)]
pub struct Target {
    pub kind: &'static Kind,
    pub name: Option<String>,
}

impl Target {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').map_or((text, None), |(kind, name)| (kind, Some(name.into())));
        Ok(Self { kind: Kind::named(kind)?, name })
    }

    /// The name, whether it came after a slash or as the next argument.
    pub fn one_name(&self, next: Option<String>) -> Result<String> {
        match (self.name.clone(), next) {
            (Some(name), None) | (None, Some(name)) => Ok(name),
            (None, None) => usage(format!("say which {0}: `{0} NAME`", self.kind.singular)),
            (Some(_), Some(_)) => usage("give the name once: `KIND NAME` or `KIND/NAME`"),
        }
    }
}

/// Parses a [`Target`], and offers the kinds to shell completion.
#[derive(Clone)]
pub struct TargetParser;

impl TypedValueParser for TargetParser {
    type Value = Target;

    fn parse_ref(&self, command: &Command, _: Option<&Arg>, text: &OsStr) -> Result<Target, clap::Error> {
        Target::parse(&text.to_string_lossy()).map_err(|why| command.clone().error(ErrorKind::InvalidValue, why))
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(Kind::custom().map(|kind| kind.plural).chain(["workspaces", "events"]).map(PossibleValue::new)))
    }
}

/// Ends the process as clap does for bad usage, where only the command can tell.
pub fn usage(message: impl std::fmt::Display) -> ! {
    clap::Error::raw(ErrorKind::InvalidValue, format!("{message}\n")).exit()
}

/// Such as `rig/dev`.
pub fn label(kind: &Kind, name: &str) -> String {
    format!("{}/{name}", kind.nouns().0)
}

#[derive(Args)]
pub struct Files {
    /// A manifest, a folder of them, or - for standard input; can be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, value_hint = ValueHint::AnyPath)]
    pub files: Vec<PathBuf>,
    /// Read the folders inside a folder too
    #[arg(short = 'R', long)]
    pub recursive: bool,
}

impl Files {
    pub fn sources(&self) -> Result<Vec<Source>> {
        if self.files.iter().any(|file| file.to_str().is_some_and(|name| name.contains("://"))) {
            bail!("-f takes no URL; download it, and pipe it to `-f -`");
        }
        Ok(self.files.iter().map(|file| Source::new(file, self.recursive)).collect::<Result<_, _>>()?)
    }
}
