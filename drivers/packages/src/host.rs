//! What the host's package managers are set up to use. Asking them takes a second, so the answer is kept until one of
//! their files or variables changes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::{env, fs};

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::address::Address;
use crate::{Registry, cargo, digest, managers};

static FILE: OnceLock<PathBuf> = OnceLock::new();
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

/// Where the answer is kept for the next daemon.
pub fn remember_in(file: PathBuf) {
    let _ = FILE.set(file);
}

pub async fn host_setup() -> Arc<HostSetup> {
    let (mut known, stamp) = (KNOWN.lock().await, stamp());
    let remembered = || serde_json::from_slice(&fs::read(FILE.get()?).ok()?).ok().map(Arc::new);
    let setup = match known.take().or_else(remembered).filter(|setup| setup.stamp == stamp) {
        Some(setup) => setup,
        None => {
            let mut setup = HostSetup { stamp, ..managers::ask().await };
            cargo::read(&cargo::home(), env::vars_os().filter_map(text_pair), &mut setup);
            let _ = FILE.get().zip(serde_json::to_vec_pretty(&setup).ok()).map(|(file, json)| fs::write(file, json));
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
    let times: Vec<_> = paths.map(|path| path.metadata().and_then(|it| it.modified()).ok()).collect();
    digest(format!("{settings:?} {times:?}").as_bytes())
}
