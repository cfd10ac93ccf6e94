//! `rigctl apply --watch`. A file that is broken, empty, still open or briefly missing changes nothing.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use notify::{
    Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher,
    event::{AccessKind, AccessMode, ModifyKind},
};
use rigs_manifest::Source;
use tokio::{sync::mpsc, time::timeout};

use super::{Apply, Done, Goals};
use crate::{session::Global, terminal};

/// One save is several events.
const SETTLE: Duration = Duration::from_millis(50);
/// Editors and `git checkout` take a file away before they put it back, so pruning waits longer.
const SETTLE_BEFORE_PRUNING: Duration = Duration::from_secs(1);
/// Only inotify tells when a writer closes a file.
const HEARS_OF_CLOSING: bool = cfg!(target_os = "linux");

pub(super) async fn follow(apply: &Apply, global: &Global, sources: &[Source]) -> Result<()> {
    let mut saves = Saves::watch(sources)?;
    let mut first = true;
    loop {
        let round = async |prune: bool, list_unchanged: bool| {
            let mut goals = Goals::read(global, sources, apply.prune, true)?;
            if !prune {
                goals.pruned_sources.clear();
            }
            apply.converge(&global.connect().await?, &goals, list_unchanged).await
        };
        let applied = round(false, first).await.inspect_err(report);
        if std::mem::take(&mut first) {
            terminal::note("Watching for changes. Press Ctrl+C to stop.");
        }
        let mut changed = false;
        if applied.is_ok() && apply.prune {
            changed = timeout(SETTLE_BEFORE_PRUNING, saves.next_change()).await.is_ok();
            if !changed {
                drop(round(true, false).await.inspect_err(report));
            }
        }
        if !changed {
            tokio::select! {
                () = saves.next_change() => {}
                () = wait_then_idle(apply, global, applied.unwrap_or_default()) => {}
            }
        }
        saves.settle().await;
    }
}

/// Never returns: only the next save ends it.
async fn wait_then_idle(apply: &Apply, global: &Global, done: Vec<Done>) {
    if apply.wait && !done.is_empty() {
        drop(async { apply.wait_for(&global.connect().await?, done).await }.await.inspect_err(report));
    }
    std::future::pending().await
}

fn report(error: &anyhow::Error) {
    let _ = terminal::report(error);
}

struct Saves {
    _watcher: RecommendedWatcher,
    events: mpsc::UnboundedReceiver<Event>,
    /// Files that were written to and are not closed yet.
    unfinished: HashSet<PathBuf>,
}

impl Saves {
    fn watch(sources: &[Source]) -> Result<Self> {
        // A manifest that is a link changes where the link leads.
        let targets = sources.iter().filter_map(|source| match source {
            Source::File { path, .. } => Source::new(&path.canonicalize().ok()?, false).ok(),
            _ => None,
        });
        let sources: Vec<_> = sources.iter().cloned().chain(targets).collect();
        let (sender, events) = mpsc::unbounded_channel();
        let watched = sources.clone();
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            // After an error anything may have changed.
            let event = event.unwrap_or_else(|_| Event::new(EventKind::Other));
            if concerns(&watched, &event) {
                drop(sender.send(event));
            }
        })?;
        for source in &sources {
            // A file is watched through its folder, since editors save by renaming another over it.
            let (folder, depth) = match source {
                Source::Folder { path, recursive: true, .. } => (&**path, RecursiveMode::Recursive),
                Source::Folder { path, .. } => (&**path, RecursiveMode::NonRecursive),
                Source::File { path, .. } => (path.parent().unwrap_or(path), RecursiveMode::NonRecursive),
                Source::StandardInput => continue,
            };
            watcher.watch(folder, depth).with_context(|| format!("cannot watch {}", folder.display()))?;
        }
        Ok(Self { _watcher: watcher, events, unfinished: HashSet::new() })
    }

    async fn next_change(&mut self) {
        let event = self.events.recv().await.expect("the watcher holds the sender");
        match event.kind {
            EventKind::Modify(ModifyKind::Data(_)) if HEARS_OF_CLOSING => self.unfinished.extend(event.paths),
            EventKind::Modify(ModifyKind::Metadata(_)) => {}
            _ => self.unfinished.retain(|file| !event.paths.is_empty() && !event.paths.contains(file)),
        }
    }

    /// Returns when the files are quiet and none is half written.
    async fn settle(&mut self) {
        loop {
            while timeout(SETTLE, self.next_change()).await.is_ok() {}
            let Some(file) = self.unfinished.iter().next().cloned() else { return };
            if timeout(SETTLE_BEFORE_PRUNING, self.next_change()).await.is_err() {
                terminal::note(format_args!("{}: is still being written; waiting until it is saved", file.display()));
                self.next_change().await;
            }
        }
    }
}

fn concerns(sources: &[Source], event: &Event) -> bool {
    let is_manifest = |path: &Path| sources.iter().any(|source| source.covers(path));
    match event.kind {
        EventKind::Access(access) if access != AccessKind::Close(AccessMode::Write) => false,
        // A folder that comes or goes takes its manifests along.
        EventKind::Create(_) | EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)) => {
            event.paths.iter().any(|path| is_manifest(path) || is_manifest(&path.join("any.yaml")))
        }
        _ => event.paths.is_empty() || event.paths.iter().any(|path| is_manifest(path)),
    }
}
