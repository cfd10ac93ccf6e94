//! The folder of the rig's worktree, in which commands start.

use std::cell::RefCell;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};

use crate::account::Account;

/// Remembers it across a restart.
const LINK: &str = "/var/lib/rigs/worktree";
/// The folder beside it that dropped files go to.
const DROPS: &str = "drops";

pub struct Worktree {
    folder: RefCell<Option<String>>,
}

impl Worktree {
    pub fn find() -> Self {
        Self { folder: fs::read_link(LINK).ok().and_then(|path| path.into_os_string().into_string().ok()).into() }
    }

    /// `None` also once the rig has deleted it.
    pub fn folder(&self) -> Option<String> {
        self.folder.borrow().clone().filter(|folder| Path::new(folder).is_dir())
    }

    /// A new folder in the account's home, with this name or the nearest that is plain and free.
    pub fn make(&self, name: &str, account: &Account) -> Result<String> {
        let plain: String = name
            .chars()
            .take(60)
            .map(|it| if it.is_ascii_alphanumeric() || "._-".contains(it) { it } else { '-' })
            .collect();
        fs::create_dir_all(&account.home)?;
        // A rescue finds it on the disk alone, where the image's links are not.
        let home = fs::canonicalize(&account.home)?.to_string_lossy().trim_end_matches('/').to_owned();
        let names = (1..).map(|number| if number == 1 { plain.clone() } else { format!("{plain}-{number}") });
        for folder in names.filter(|name| name != DROPS).map(|name| format!("{home}/{name}")) {
            match fs::create_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                made => made.with_context(|| format!("cannot make {folder}"))?,
            }
            rustix::fs::chown(&folder, Some(account.uid), Some(account.gid))?;
            Path::new(LINK).parent().map(fs::create_dir_all).transpose()?;
            let _ = fs::remove_file(LINK);
            symlink(&folder, LINK)?;
            self.folder.replace(Some(folder.clone()));
            return Ok(folder);
        }
        unreachable!("the numbers do not end")
    }
}
