//! The guest's end of a drop. Either all of its files land or none, and none takes another's place.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const LONGEST_NAME: usize = 255;

struct Staging(PathBuf);

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// Each of `files` is `SIZE:NAME`, and `bytes` are theirs in a row. Writes where each has landed, with a NUL after it.
pub fn receive(folder: &Path, files: &[&str], mut bytes: impl Read, mut out: impl Write) -> Result<()> {
    let (staging, mut staged) = (Staging(folder.join(format!(".arriving-{}", std::process::id()))), Vec::new());
    fs::create_dir_all(&staging.0)?;
    for (index, file) in files.iter().enumerate() {
        let ((size, name), path) =
            (file.split_once(':').context("a file has no size")?, staging.0.join(index.to_string()));
        let (size, mut file) = (size.parse()?, File::create(&path)?);
        ensure!(io::copy(&mut bytes.by_ref().take(size), &mut file)? == size, "{name} did not arrive whole");
        staged.push((path, name));
    }
    for (path, name) in staged {
        out.write_all(&[land(&path, folder, name)?.as_os_str().as_bytes(), b"\0"].concat())?;
    }
    Ok(())
}

fn land(staged: &Path, folder: &Path, name: &str) -> io::Result<PathBuf> {
    for number in 1.. {
        let prefix = if number == 1 { String::new() } else { format!("{number}-") };
        // The end of a name is what says its kind.
        let kept = &name[name.ceil_char_boundary((prefix.len() + name.len()).saturating_sub(LONGEST_NAME))..];
        let path = folder.join(prefix + kept);
        match fs::hard_link(staged, &path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            linked => return linked.map(|()| path),
        }
    }
    unreachable!("the numbers do not end")
}
