//! What the host's package managers are set up to use. Asking them takes a second, so the answer is kept until one of
//! their files or variables changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{env, fs, io};

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::address::Address;
use crate::{Registry, cargo, digest, managers};

static FOLDER: OnceLock<PathBuf> = OnceLock::new();
static KNOWN: Mutex<Option<Arc<HostSetup>>> = Mutex::const_new(None);

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct HostSetup {
    stamp: String,
    pub registries: BTreeSet<Registry>,
    /// By path, the files that point a guest's package managers at the same mirrors.
    pub guest_files: BTreeMap<String, String>,
}

impl HostSetup {
    /// Allows a registry that the host's owner configured, and returns its URL if a guest can use that as it is.
    pub(crate) fn learn(&mut self, manager: &str, url: &str) -> Option<String> {
        let address = Address::parse(url)?;
        self.registries.insert(address.registry(&format!("{manager} on the host"), true));
        address.url
    }

    pub(crate) fn write(&mut self, path: &str, text: String) {
        self.guest_files.entry(path.to_owned()).or_default().push_str(&text);
    }
}

/// Where answers are kept for other daemons, whose settings may differ.
pub fn remember_in(folder: PathBuf) {
    let _ = FOLDER.set(folder);
}

/// A mirror's address can hold a token.
fn remember(setup: &HostSetup, file: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(file.parent().unwrap_or(file))?;
    fs::write(file, serde_json::to_vec_pretty(setup)?)
}

pub async fn host_setup() -> Arc<HostSetup> {
    let (mut known, stamp) = (KNOWN.lock().await, stamp());
    let file = FOLDER.get().map(|folder| folder.join(format!("{stamp}.json")));
    let remembered = || serde_json::from_slice(&fs::read(file.as_ref()?).ok()?).ok().map(Arc::new);
    let setup = match known.take().filter(|setup| setup.stamp == stamp).or_else(remembered) {
        Some(setup) => setup,
        None => {
            let (answer, all_answered) = managers::ask().await;
            let mut setup = HostSetup { stamp, ..answer };
            cargo::read(&cargo::home(), env::vars_os().filter_map(text_pair), &mut setup);
            let _ = file.filter(|_| all_answered).map(|file| remember(&setup, &file));
            Arc::new(setup)
        }
    };
    known.insert(setup).clone()
}

fn text_pair((name, value): (std::ffi::OsString, std::ffi::OsString)) -> Option<(String, String)> {
    name.into_string().ok().zip(value.into_string().ok())
}

/// Changes when an answer may have: with a setting, a configuration file, or a folder that programs are installed in.
fn stamp() -> String {
    let is_setting = |name: &str| {
        ["PIP_", "NPM_CONFIG_", "CARGO_REGISTRIES_", "RIG_DEBIAN_"].iter().any(|it| name.to_uppercase().starts_with(it))
    };
    let settings: BTreeMap<_, _> = env::vars_os().filter_map(text_pair).filter(|(name, _)| is_setting(name)).collect();
    let home = env::home_dir().unwrap_or_default();
    let config = env::var_os("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from);
    let files = [".npmrc", ".pip/pip.conf", "/etc/pip.conf", "/etc/apt/sources.list"];
    let on_a_mac = ["Library/Application Support/pip/pip.conf", "/Library/Application Support/pip/pip.conf"];
    let paths = (files.into_iter().chain(on_a_mac).map(|file| home.join(file)).chain([config.join("pip/pip.conf")]))
        .chain(["config.toml", "config", "registry/index"].map(|file| cargo::home().join(file)))
        .chain(fs::read_dir("/etc/apt/sources.list.d").into_iter().flatten().flatten().map(|entry| entry.path()))
        .chain(settings.values().map(PathBuf::from).filter(|path| path.is_file()))
        .chain(env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>());
    let times: Vec<_> = paths.filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path))).collect();
    digest(format!("{settings:?} {times:?}").as_bytes())
}
