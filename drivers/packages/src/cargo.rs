//! Cargo's registries. A stable cargo cannot be asked, so this reads its configuration and the indexes that it has used.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Deserialize;

use crate::HostSetup;
use crate::address::Address;

/// Cargo looks in every folder above a project.
const GUEST_FILE: &str = "/.cargo/config.toml";
const DEFAULT_SOURCE: &str = "crates-io";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    source: BTreeMap<String, Source>,
    registries: BTreeMap<String, Source>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Source {
    #[serde(alias = "index")]
    registry: Option<String>,
    replace_with: Option<String>,
}

/// The file at the top of an index.
#[derive(Deserialize)]
struct Index {
    dl: String,
}

pub fn home() -> PathBuf {
    env::var_os("CARGO_HOME").map_or_else(|| env::home_dir().unwrap_or_default().join(".cargo"), PathBuf::from)
}

pub fn read(home: &Path, variables: impl Iterator<Item = (String, String)>, setup: &mut HostSetup) {
    let text = ["config", "config.toml"].iter().find_map(|name| fs::read_to_string(home.join(name)).ok());
    let Config { source, registries } = toml::from_str(&text.unwrap_or_default()).unwrap_or_else(|error| {
        tracing::warn!("cargo's configuration is not valid, so rigs get none of its mirrors: {}", error.message());
        Config::default()
    });
    let mirror = source.get(DEFAULT_SOURCE).and_then(|default| default.replace_with.clone());
    let from_variables = variables
        .filter_map(|(name, url)| Some((name.strip_circumfix("CARGO_REGISTRIES_", "_INDEX")?.to_lowercase(), url)));
    let from_file = source.into_iter().chain(registries).filter_map(|(name, it)| Some((name, it.registry?)));
    for (name, url) in from_file.chain(from_variables).collect::<BTreeMap<_, _>>() {
        if let Some(url) = setup.learn("cargo", &url).filter(|_| mirror.as_ref() == Some(&name)) {
            let replace = format!("[source.{DEFAULT_SOURCE}]\nreplace-with = \"host-mirror\"\n");
            setup.write(GUEST_FILE, format!("{replace}[source.host-mirror]\nregistry = \"{url}\"\n"));
        }
    }
    for folder in fs::read_dir(home.join("registry/index")).into_iter().flatten().flatten() {
        learn_index(&folder.path(), setup);
    }
}

/// The folder is named `HOST-HASH`. A project may have led cargo to it, so it is private only if it is configured too.
fn learn_index(folder: &Path, setup: &mut HostSetup) -> Option<()> {
    let Index { dl } = serde_json::from_slice(&fs::read(folder.join("config.json")).ok()?).ok()?;
    let (host, _) = folder.file_name()?.to_str()?.rsplit_once('-')?;
    let is_configured = setup.registries.iter().any(|registry| registry.host == host && registry.private);
    let urls = [Some(dl), (!is_configured).then(|| format!("https://{host}"))];
    let addresses = urls.into_iter().flatten().filter_map(|url| Address::parse(&url));
    setup.registries.extend(addresses.map(|address| address.registry("cargo on the host", is_configured)));
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_comes_with_its_download_host_however_the_file_was_saved() {
        let config = "[source.crates-io]\nreplace-with = 'm'\n[registries.m]\nindex = 'sparse+https://m.example/i/'\n";
        for text in [config.to_owned(), config.replace('\n', "\r\n"), format!("\u{feff}{config}")] {
            let (home, mut setup) = (tempfile::tempdir().unwrap(), HostSetup::default());
            let index = home.path().join("registry/index/m.example-0123");
            fs::create_dir_all(&index).unwrap();
            fs::write(
                index.join("config.json"),
                r#"{"dl": "https://files.example/{crate}", "api": "https://up.example"}"#,
            )
            .unwrap();
            fs::write(home.path().join("config.toml"), text).unwrap();
            read(home.path(), std::iter::empty(), &mut setup);
            assert_eq!(Vec::from_iter(setup.registries.iter().map(|it| &it.host)), ["files.example", "m.example"]);
            assert!(setup.guest_files[GUEST_FILE].ends_with("registry = \"sparse+https://m.example/i/\"\n"));
        }
    }
}
