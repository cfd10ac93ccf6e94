//! Packing the rig's work for the host. The rig's own refs, index and files stay as they are.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rigs_protocol::exec::CHUNK;
use rigs_protocol::frame::{Frame, encode};

use crate::delivery::LARGEST_MESSAGE;
use crate::parcel::{Piece, Tip, Wanted};
use crate::{Git, lines, records};

pub fn collect(root: &Path, mut input: impl Read, output: impl Write) -> Result<()> {
    ensure!(root.is_dir(), "the worktree has been moved or deleted");
    let mut parcel = Parcel(BufWriter::with_capacity(CHUNK, output));
    for Wanted { repository, known } in Frame::read(&mut input, LARGEST_MESSAGE)?.parse::<Vec<Wanted>>()? {
        let folder = root.join(&repository);
        if folder.is_dir() {
            parcel.add(Piece::Repository(&repository))?;
            parcel.add_repository(&folder, &known).with_context(|| folder.display().to_string())?;
        }
    }
    parcel.add(Piece::End)?;
    Ok(parcel.0.flush()?)
}

struct Parcel<W: Write>(BufWriter<W>);

impl<W: Write> Parcel<W> {
    fn add(&mut self, piece: Piece) -> io::Result<()> {
        self.0.write_all(&encode(&piece))
    }

    fn add_bytes(&mut self, mut source: impl Read) -> io::Result<()> {
        let mut buffer = vec![0; CHUNK];
        while let length @ 1.. = source.read(&mut buffer)? {
            self.add(Piece::Bytes(&buffer[..length]))?;
        }
        Ok(())
    }

    fn add_repository(&mut self, folder: &Path, known: &[String]) -> Result<()> {
        let (mut git, scratch) = (super::git_in(folder), Scratch::new()?);
        if git.run("rev-parse --git-dir", &[]).is_err() {
            // The rig has deleted or broken it, and its files are still worth having.
            git = git.with("GIT_DIR", scratch.0.join("git"));
            git.run("init -q", &[])?;
        }
        let ((branch, commit), branches) = (git.head(), git.refs(&["refs/heads"])?);
        let uncommitted = commit_everything(&git, commit.as_deref(), &scratch.0)?;
        let stashes = git.run("rev-list --walk-reflogs refs/stash --", &[]).unwrap_or_default();

        let of_branch = |(name, commit): (&'_ String, &'_ String)| {
            (name["refs/heads/".len()..].to_owned(), branch.as_ref() == Some(name), commit.clone())
        };
        let branches: Vec<_> = branches.iter().map(of_branch).collect();
        let mut tips: Vec<_> = branches
            .iter()
            .map(|(name, is_head, commit)| {
                (if *is_head { Tip::CheckedOut(name) } else { Tip::Branch(name) }, &**commit)
            })
            .collect();
        tips.extend(commit.as_deref().filter(|_| branch.is_none()).map(|commit| (Tip::Detached, commit)));
        tips.extend((0..).map(Tip::Stash).zip(lines(&stashes).flat_map(str::from_utf8)));
        tips.extend(uncommitted.as_deref().map(|commit| (Tip::Uncommitted, commit)));
        tips.iter().try_for_each(|(tip, commit)| self.add(Piece::Tip(*tip, commit)))?;

        let wanted = tips.iter().map(|(_, commit)| format!("{commit}\n"));
        let range: String = wanted.chain(known.iter().map(|commit| format!("^{commit}\n"))).collect();
        let objects =
            git.feed("rev-list --objects --ignore-missing --missing=allow-any --stdin", &[], range.as_bytes())?;
        if !objects.is_empty() {
            self.add_pack(&git, &objects)?;
            self.add_large_files(&folder.join(".git/lfs/objects"))?;
        }
        Ok(())
    }

    fn add_pack(&mut self, git: &Git, objects: &[u8]) -> Result<()> {
        let words = "pack-objects -q --stdout --window=0 --compression=1 --delta-base-offset";
        let mut packer = git.command(words, &[]).spawn()?;
        // It reads the whole list before it writes.
        packer.stdin.take().context("git has no input")?.write_all(objects)?;
        self.add(Piece::Pack)?;
        self.add_bytes(packer.stdout.take().context("git has no output")?)?;
        Git::succeeded(words, packer.wait_with_output()?).map(drop)
    }

    fn add_large_files(&mut self, folder: &Path) -> io::Result<()> {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.file_name().to_str().filter(|name| crate::parcel::large_file_path(name).is_some()) {
                Some(hash) => {
                    self.add(Piece::LargeFile(hash)).and_then(|()| self.add_bytes(File::open(entry.path())?))?
                }
                None => self.add_large_files(&entry.path())?,
            }
        }
        Ok(())
    }
}

/// All files that git does not ignore, as a commit on top of HEAD. `None` if that is HEAD itself.
fn commit_everything(git: &Git, head: Option<&str>, scratch: &Path) -> Result<Option<String>> {
    let (own, copy) = (git.folder.join(".git/index"), scratch.join("index"));
    if let Ok(modified) = fs::metadata(&own).and_then(|index| index.modified()) {
        fs::copy(own, &copy)?;
        // Git trusts an entry only if it is older than the index.
        File::open(&copy)?.set_modified(modified)?;
    }
    let git = git.with("GIT_INDEX_FILE", copy);
    let changed = files(&git, "ls-files -z --modified --others --exclude-standard", b"")?;
    git.feed("update-index --add --remove --replace -z --stdin", &[], &changed)?;
    let tree = git.line("write-tree --missing-ok", &[])?;
    let (is_new, parent) = match head {
        Some(head) => (tree != git.line("rev-parse", &[&format!("{head}^{{tree}}")])?, vec!["-p", head]),
        None => (!git.run("ls-tree", &[&tree])?.is_empty(), Vec::new()),
    };
    let operands = [&[&tree, "-m", "Uncommitted work"], &parent[..]].concat();
    is_new.then(|| git.line("commit-tree", &operands)).transpose()
}

/// A repository that the rig has made inside this one is listed as a folder, and comes as its files.
fn files(git: &Git, words: &str, prefix: &[u8]) -> Result<Vec<u8>> {
    let mut paths = Vec::new();
    for path in records(&git.run(words, &[])?) {
        if path.ends_with(b"/") {
            let inner = super::git_in(&git.folder.join(OsStr::from_bytes(path)));
            paths.extend(files(&inner, "ls-files -z --cached --others --exclude-standard", &[prefix, path].concat())?);
        } else if prefix.is_empty() || !git.folder.join(OsStr::from_bytes(path)).is_dir() {
            paths.extend([prefix, path, b"\0"].concat());
        }
    }
    Ok(paths)
}

struct Scratch(PathBuf);

impl Scratch {
    fn new() -> io::Result<Self> {
        let since = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let path = PathBuf::from(format!("/dev/shm/rigs-collect-{}-{since}", std::process::id()));
        fs::create_dir(&path).map(|()| Self(path))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
