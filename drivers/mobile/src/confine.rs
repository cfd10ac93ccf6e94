//! Which of the host's files a rig may install.

use std::fs;
use std::path::{Path, PathBuf};

use rigs_verbs::error::{Fault, Result};

pub const DROPS: &str = "drops";

pub struct Reach<'a> {
    pub worktree: Option<&'a Path>,
    pub data: &'a Path,
}

impl Reach<'_> {
    /// The path with its links resolved. A relative one starts in the worktree, or without one in `drops`.
    pub fn package(&self, path: &str, extension: &str) -> Result<PathBuf> {
        let drops = self.data.join(DROPS);
        let is_in = |real: &Path, folder: &Path| folder.canonicalize().is_ok_and(|folder| real.starts_with(folder));
        let is_allowed = |real: &PathBuf| {
            is_in(real, &drops) || self.worktree.is_some_and(|it| is_in(real, it)) && !is_in(real, self.data)
        };
        // Whether something outside exists is not given away.
        let Some(real) = self.worktree.unwrap_or(&drops).join(path).canonicalize().ok().filter(is_allowed) else {
            let folders: Vec<_> =
                self.worktree.into_iter().chain([&*drops]).map(|it| it.display().to_string()).collect();
            return Err(Fault::Denied.because(format!("`path` must lead to something in {}", folders.join(" or "))));
        };
        let is_of_its_kind = if extension == "app" { real.is_dir() } else { real.is_file() };
        if !is_of_its_kind || real.extension().is_none_or(|it| !it.eq_ignore_ascii_case(extension)) {
            return Err(Fault::Invalid.because(format!("`path` must be a .{extension}")));
        }
        match link_out_of(&real) {
            Some(link) => {
                Err(Fault::Denied.because("a link leads out of the app").quoting(&link.display().to_string()))
            }
            None => Ok(real),
        }
    }
}

fn link_out_of(bundle: &Path) -> Option<PathBuf> {
    let mut folders = vec![bundle.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => folders.push(entry.path()),
                Ok(kind) if kind.is_file() => {}
                _ if entry.path().canonicalize().is_ok_and(|real| real.starts_with(bundle)) => {}
                _ => return Some(entry.path()),
            }
        }
    }
    None
}
