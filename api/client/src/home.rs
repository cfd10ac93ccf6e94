//! The data directory, the cache, and the files that a daemon and its clients meet at.

use std::{
    env,
    fs::{self, DirBuilder, File, OpenOptions, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use crate::{Error, Result};

/// The shortest limit on a socket's path among the platforms.
const LONGEST_SOCKET_PATH: usize = 103;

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

/// A name for a socket that fits in a socket address, however long its real path is.
pub struct SocketPath {
    path: PathBuf,
    /// The folder that `path` goes through, kept open for as long as the name is used.
    _folder: Option<File>,
}

impl SocketPath {
    pub fn new(path: &Path) -> io::Result<Self> {
        match (path.parent(), path.file_name()) {
            _ if path.as_os_str().len() <= LONGEST_SOCKET_PATH => Ok(Self { path: path.into(), _folder: None }),
            (Some(folder), Some(name)) if cfg!(target_os = "linux") => {
                let folder = File::open(folder)?;
                let path = Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name);
                Ok(Self { path, _folder: Some(folder) })
            }
            _ => Err(io::Error::other("the path is too long for a socket; set RIG_HOME to a shorter one")),
        }
    }
}

impl AsRef<Path> for SocketPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}
