//! The data directory, the cache, and the files that a daemon and its clients meet at.

use std::{
    env,
    fs::{self, DirBuilder, File, OpenOptions, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::PathBuf,
};

use crate::{Error, Result};

/// `RIG_HOME` and `RIG_CACHE`, both absolute.
#[derive(Clone, Debug)]
pub struct Home {
    pub data: PathBuf,
    pub cache: PathBuf,
}

impl Home {
    pub fn from_env() -> Result<Self> {
        Ok(Self {
            data: folder("RIG_HOME", "XDG_DATA_HOME", ".local/share", "Library/Application Support")?,
            cache: folder("RIG_CACHE", "XDG_CACHE_HOME", ".cache", "Library/Caches")?,
        })
    }

    /// Creates the data directory if need be, and makes it the user's alone.
    pub fn make_private(&self) -> Result<()> {
        let prepare = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.data)?;
            let metadata = fs::metadata(&self.data)?;
            let shared = metadata.mode() & 0o1000 != 0;
            if shared || metadata.uid() != rustix::process::geteuid().as_raw() {
                return Err(io::Error::other("it is shared, or another user's; set RIG_HOME to a folder of your own"));
            }
            fs::set_permissions(&self.data, Permissions::from_mode(0o700))
        };
        prepare().map_err(Error::file(&self.data))
    }

    /// Opens a file of the data directory for appending, creating it with mode 0600.
    pub fn open_private(&self, name: &str) -> Result<File> {
        let path = self.data.join(name);
        OpenOptions::new().append(true).create(true).mode(0o600).open(&path).map_err(Error::file(path))
    }

    pub fn admin_token_file(&self) -> PathBuf {
        self.data.join("admin.token")
    }

    pub fn socket_file(&self) -> PathBuf {
        self.data.join("daemon.sock")
    }
}

fn folder(variable: &'static str, xdg_variable: &str, on_linux: &str, on_macos: &str) -> Result<PathBuf> {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let platform = || match cfg!(target_os = "macos") {
        true => Some(env::home_dir()?.join(on_macos)),
        false => set(xdg_variable).filter(|path| path.is_absolute()).or_else(|| Some(env::home_dir()?.join(on_linux))),
    };
    let path = set(variable).or_else(|| Some(platform()?.join("rigs"))).ok_or(Error::NoFolder(variable))?;
    std::path::absolute(&path).map_err(Error::file(path))
}
