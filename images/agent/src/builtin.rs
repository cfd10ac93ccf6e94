//! The agent as an ordinary program, run as the guest's user. So files can be moved whatever the image lacks.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rigs_protocol::files;
use rigs_worktree::guest;

pub fn run() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    // Rust's own stdout looks for line ends.
    let out = File::from(rustix::io::dup(io::stdout())?);
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["pack", source] => {
            let mut skipped = |path: &Path| eprintln!("skipped {}: not a file, folder or link", path.display());
            Ok(files::pack(&expand(source), out, &mut skipped)?)
        }
        ["changes", ref furnished @ ..] => crate::changes::write(furnished, out),
        ["unpack", destination, name] => Ok(files::unpack(io::stdin().lock(), &expand(destination), name.as_ref())?),
        ["receive", worktree] => guest::receive(worktree.as_ref(), io::stdin().lock(), out),
        ["collect", worktree] => guest::collect(worktree.as_ref(), io::stdin().lock(), out),
        ["ssh", ref arguments @ ..] => guest::ssh(arguments, out),
        ["read", path, offset] => read(&expand(path), offset.parse()?, out).with_context(|| path.to_owned()),
        ["write", path, length] => write(&expand(path), length.parse()?).with_context(|| path.to_owned()),
        ["drop", folder, ref files @ ..] => crate::dropping::receive(&expand(folder), files, io::stdin().lock(), out),
        ["prepare-screen"] => rigs_screen::prepare(),
        ["screen"] => rigs_screen::serve(),
        ["without-wipe-on-fork", ref argv @ ..] => crate::browser::without_wipe_on_fork(argv),
        ["websocket", port, path] => crate::browser::bridge(port.parse()?, path, out),
        _ => bail!("usage: agent pack SOURCE | unpack DESTINATION NAME | read PATH OFFSET | write PATH LENGTH"),
    }
}

/// No shell is there to expand a tilde.
fn expand(path: &str) -> PathBuf {
    match path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        Some(rest) => (std::env::var("HOME").unwrap_or_default() + rest).into(),
        None => path.into(),
    }
}

/// Reading a pipe or a device could change something, and this must only observe.
fn read(path: &Path, offset: u64, mut out: File) -> Result<()> {
    ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
    let mut file = File::open(path)?;
    if offset > 0 {
        file.seek(SeekFrom::Start(offset))?;
    }
    Ok(io::copy(&mut file, &mut out).map(drop)?)
}

/// The old content stays unless all of the new has arrived and fits. A link is followed, and the mode is kept.
fn write(path: &Path, length: u64) -> Result<()> {
    let content = io::read_to_string(io::stdin())?;
    ensure!(content.len() as u64 == length, "the content did not arrive whole");
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let (folder, old) = (path.parent().context("it is a folder")?, fs::metadata(&path).ok());
    fs::create_dir_all(folder)?;
    if let Some(old) = &old {
        ensure!(old.is_file(), "it is not a regular file");
        File::options().write(true).open(&path)?;
        // A new file in its place would not be the same file to its other names, its owner or its folder.
        let is_ours_alone = old.nlink() == 1 && old.uid() == rustix::process::geteuid().as_raw();
        if !is_ours_alone || rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_err() {
            return Ok(fs::write(&path, content)?);
        }
    }
    let partial = folder.join(format!(".rigs-write-{}", std::process::id()));
    let written = fs::write(&partial, content)
        .and_then(|()| old.map_or(Ok(()), |old| fs::set_permissions(&partial, old.permissions())))
        .and_then(|()| fs::rename(&partial, &path));
    Ok(written.inspect_err(|_| _ = fs::remove_file(&partial))?)
}
