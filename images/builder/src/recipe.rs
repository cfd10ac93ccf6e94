//! The default images: what goes into each, and building one into a SquashFS file.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use rigs_crds::{Engine, RigImageSpec, Surface};
use rigs_platform::{Arch, programs};
use tokio::process::Command;

use crate::bootstrap::{Bootstrap, SUITE};
use crate::{Base, Cache, Entry, Report, custom};

/// The image's file in its cache entry.
pub const FILE: &str = "base.squashfs";

/// Stored plain: a guest reads it several times faster than it could decompress it.
pub(crate) const PACKING: [&str; 13] = [
    "-noI",
    "-noD",
    "-noF",
    "-noX",
    "-no-fragments",
    "-quiet",
    "-no-progress",
    "-root-mode",
    "755",
    "-root-uid",
    "0",
    "-root-gid",
    "0",
];

#[derive(Debug, Eq, Hash, PartialEq)]
pub struct Recipe {
    pub name: &'static str,
    packages: &'static str,
    /// A shell script that runs as root inside the image.
    finish: &'static str,
}

pub const TERMINAL: Recipe = Recipe {
    name: "terminal",
    packages: concat!(include_str!("../recipes/tools.packages"), "sudo"),
    finish: include_str!("../recipes/terminal.sh"),
};

const DESKTOP: Recipe = Recipe {
    name: "computer",
    packages: concat!(
        include_str!("../recipes/tools.packages"),
        include_str!("../recipes/browser.packages"),
        include_str!("../recipes/chromium.packages"),
        include_str!("../recipes/firefox.packages"),
        include_str!("../recipes/desktop.packages"),
    ),
    finish: concat!(
        include_str!("../recipes/browser.sh"),
        include_str!("../recipes/media.sh"),
        include_str!("../recipes/desktop.sh")
    ),
};

pub const ALL: &[&Recipe] =
    &[&TERMINAL, of_engine(Engine::Chromium), of_engine(Engine::Firefox), of_engine(Engine::Webkit), &DESKTOP];

macro_rules! browser {
    ($engine:literal $(, $script:literal)?) => {
        Recipe {
            name: $engine,
            packages: concat!(
                include_str!("../recipes/browser.packages"),
                include_str!(concat!("../recipes/", $engine, ".packages"))
            ),
            finish: concat!(include_str!("../recipes/browser.sh"), $(include_str!($script))?),
        }
    };
}

const fn of_engine(engine: Engine) -> &'static Recipe {
    match engine {
        Engine::Chromium => &browser!("chromium"),
        Engine::Firefox => &browser!("firefox"),
        Engine::Webkit => &browser!("webkit", "../recipes/media.sh"),
    }
}

/// What a rig boots unless it has a custom image. A surface that is no VM has none.
pub fn built_in(surface: Surface, engine: Option<Engine>) -> Option<&'static Recipe> {
    match surface {
        Surface::Terminal => Some(&TERMINAL),
        Surface::Browser => Some(of_engine(engine.unwrap_or_default())),
        Surface::Computer => Some(&DESKTOP),
        Surface::Android | Surface::Ios => None,
    }
}

impl Recipe {
    fn packages(&self) -> Vec<String> {
        let lines = self.packages.lines().filter(|line| !line.starts_with('#'));
        lines.flat_map(str::split_whitespace).map(String::from).collect()
    }

    /// The same image as a custom one. It keeps none of the container's settings, so commands run as `rig`.
    fn over(&self, base: &Base) -> RigImageSpec {
        let clear = format!("rm -rf /var/lib/apt/lists/* {}", custom::SETTINGS.join(" "));
        let run = vec![clear, format!("set -eu # the {} recipe\n{}", self.name, self.finish)];
        let (from, packages) = (base.reference.clone(), self.packages());
        RigImageSpec { from, packages, run, baseline: Some(false), ..RigImageSpec::default() }
    }

    fn options(&self) -> Vec<String> {
        let unwanted = ["doc", "info", "locale", "man"].map(|it| format!("--dpkgopt=path-exclude=/usr/share/{it}/*"));
        let options = [
            "--variant=apt".to_owned(),
            format!("--include={}", self.packages().join(",")),
            "--dpkgopt=force-unsafe-io".to_owned(),
        ];
        let after_exclusions = [
            // Packages link into the manual's folders, and licences must stay with what they cover.
            "--dpkgopt=path-include=/usr/share/man/man[1-9]".to_owned(),
            "--dpkgopt=path-include=/usr/share/doc/*/copyright".to_owned(),
            format!("--customize-hook=chroot \"$1\" sh -eu <<'END_OF_RECIPE'\n{}END_OF_RECIPE", self.finish),
        ];
        options.into_iter().chain(unwanted).chain(after_exclusions).collect()
    }

    /// Covers all that goes into the build, so a changed recipe never finds a stale image.
    pub fn cache_name(&self) -> String {
        let method = match Base::of_host().map(|base| self.over(&base)) {
            Some(spec) => [vec![custom::FORMAT.to_string(), spec.from], spec.packages, spec.run].concat(),
            None => self.options(),
        };
        let inputs = [SUITE, &Arch::of_guests().to_string(), &method.join("\0"), &PACKING.join("\0")];
        format!("image-{}-{}", self.name, crate::key(&inputs.map(str::as_bytes)))
    }

    /// Where there is a [`Base`], `customise` builds the image into a folder, as it would a custom one.
    pub async fn image<Build: Future<Output = Result<()>>>(
        &self,
        cache: &Cache,
        report: &Report,
        customise: impl FnOnce(Base, RigImageSpec, PathBuf) -> Build,
    ) -> Result<Entry> {
        let build = async |folder: PathBuf| match Base::of_host().map(|base| (self.over(&base), base)) {
            Some((spec, base)) => customise(base, spec, folder).await,
            None => self.bootstrap(&folder.join(FILE), report).await,
        };
        let built = cache.get_or_build(&self.cache_name(), report, build).await;
        built.with_context(|| format!("cannot build the {} image", self.name))
    }

    async fn bootstrap(&self, file: &Path, report: &Report) -> Result<()> {
        let (bootstrap, tar) = Bootstrap::start(&self.options())?;
        let mut packer = Command::new(programs::SQFSTAR.find()?);
        packer.args(PACKING).arg(file).stdin(TryInto::<Stdio>::try_into(tar)?).kill_on_drop(true);
        let packing = packer.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?.wait_with_output();
        // Our copy of the pipe would keep mmdebstrap waiting if sqfstar died.
        drop(packer);
        let task = format!("building the {} image", self.name);
        let (bootstrapped, packed) = tokio::join!(bootstrap.follow(&task, report), packing);
        let packed = packed?;
        let complaint = String::from_utf8_lossy(&packed.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
        match bootstrapped {
            Ok(()) if packed.status.success() => {}
            // Either one's failure makes the other fail, and a full disk is the one that sqfstar starts.
            Err(error) if !complaint.contains("No space") => return Err(error),
            _ => bail!("sqfstar failed: {complaint}"),
        }
        let file = file.to_owned();
        tokio::task::spawn_blocking(move || Entry::record_digest(&file)).await?
    }
}
