//! Sending a rig what it lacks of its worktree: all of it the first time, and after that what has changed.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use rigs_worktree::records;

use crate::history::History;
use crate::repository::Repository;
use crate::scan::{Scan, Scanner};
use crate::secrets::{self, Suspicion};
use crate::sender::Sender;
use crate::settings::Settings;
use crate::tree::Tree;
use crate::work::Manifest;
use crate::{Project, Report, Work};

impl Work {
    /// `new` is given the first time. `private` names the daemon's own folders, and `guest` leads to its `receive`.
    pub fn deliver(&self, new: Option<Project>, private: &[PathBuf], guest: impl Read + Write) -> Result<Report> {
        let (_turn, scratch, is_first) = (self.lock()?, self.scratch()?, new.is_some());
        let mut project = new.map_or_else(|| self.project()?.context("the rig has no worktree"), Ok)?;
        ensure!(
            project.root.canonicalize().is_ok_and(|now| now == project.root),
            "{} is no longer there",
            project.root.display()
        );
        let (scan, before) = self.look(&project, private, is_first)?;
        let report = Report {
            is_first,
            guest_folder: project.guest_folder.clone(),
            has_no_history: scan.repositories[0].is_stand_in,
            ..Report::default()
        };
        let mut sender = Sender::new(guest, Tree::at(&project.root)?, &before, report);

        let histories = std::thread::scope(|scope| {
            let prepare = || {
                let of = |(number, repository): (usize, _)| {
                    Prepared::of(repository, &project, &scan, is_first, &scratch.path().join(number.to_string()))
                };
                scan.repositories.iter().enumerate().map(of).collect::<Result<Vec<_>>>()
            };
            // The first time, the guest writes files while the host packs. Later the refs decide what files may replace.
            let preparing = scope.spawn(prepare);
            let sent = if is_first { sender.files(&scan) } else { Ok(()) };
            sent.and(preparing.join().expect("it does not panic"))
        })?;
        for (repository, Prepared { mut history, settings, ignored }) in scan.repositories.iter().zip(histories) {
            let known = project.repositories.get(&repository.folder);
            sender.history(
                &repository.folder,
                &history,
                known,
                &scan,
                &settings.files(&history, project.author.as_deref()),
            )?;
            sender.report.note_ignored(&repository.folder, &ignored);
            history.now.remotes = settings.remotes();
            project.repositories.insert(repository.folder.clone(), history.now);
        }
        if is_first {
            sender.report.secrets.extend(scan.secrets.iter().cloned());
        } else {
            sender.files(&scan)?;
        }

        let (report, after) = sender.finish(&project)?;
        if is_first {
            project.summary = report.to_string();
        }
        if after != before {
            self.save_manifest(&after)?;
        }
        self.save(&project).map(|()| report)
    }

    fn look(&self, project: &Project, private: &[PathBuf], is_first: bool) -> Result<(Scan, Manifest)> {
        let needs_a_stand_in = is_first && project.root.join(".git").symlink_metadata().is_err();
        if needs_a_stand_in {
            Repository::make_stand_in(self)?;
        }
        let (scanner, manifest, none) =
            (Scanner { work: self, project, private, started: SystemTime::now() }, OnceLock::new(), Manifest::new());
        let scan = std::thread::scope(|scope| {
            scope.spawn(|| _ = manifest.set(self.manifest()));
            scanner.scan(|| manifest.wait().as_ref().unwrap_or(&none))
        })?;
        if needs_a_stand_in {
            scan.repositories[0].commit_files(&scan.entries_of_the_top())?;
        }
        Ok((scan, manifest.into_inner().expect("its thread has ended")?))
    }
}

/// All that git is asked about one repository.
struct Prepared {
    history: History,
    settings: Settings,
    ignored: Vec<u8>,
}

impl Prepared {
    fn of(repository: &Repository, project: &Project, scan: &Scan, is_first: bool, scratch: &Path) -> Result<Self> {
        let Repository { folder, git, .. } = repository;
        let is_withheld = |path: &[u8]| scan.secrets.contains(&[folder.as_bytes(), path].concat());
        let history = History::prepare(repository, project.repositories.get(folder), is_withheld, scratch)?;
        let ignored = is_first.then(|| git.run("ls-files -z --others --ignored --exclude-standard --directory", &[]));
        Ok(Self { history, settings: Settings::of(repository)?, ignored: ignored.transpose()?.unwrap_or_default() })
    }
}

impl Report {
    /// An ignored secret is named, since its absence is the one that gets noticed.
    fn note_ignored(&mut self, folder: &str, listing: &[u8]) {
        for path in records(listing).map(|path| [folder.as_bytes(), path].concat()) {
            match secrets::suspicion(&path) {
                Suspicion::Secret => _ = self.secrets.insert(path),
                _ => self.ignored += 1,
            }
        }
    }
}
