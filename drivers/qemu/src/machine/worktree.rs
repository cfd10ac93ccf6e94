//! A machine's worktree: the first copy, later syncs and fetches, and what the rest of the daemon sees of it.

use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rigs_crds::{Opener, RigSpec, WorktreeStatus};
use rigs_driver::{Forge, Id};
use rigs_git::{Arrival, Project, Report, Work};
use rigs_protocol::exec::{Exec, Stdio};
use rigs_protocol::{AGENT_PATH, Request};

use super::{Lease, Machine};
use crate::folder::Folder;
use crate::guest::Guest;

/// In a snapshot's folder, its machine's [`Work`].
const IN_SNAPSHOT: &str = "work";
const PATIENCE: Duration = Duration::from_secs(60 * 60);
const LONGEST_FOLDER: usize = 200;

pub fn work_in(snapshot: &Folder) -> Work {
    Work(snapshot.file(IN_SNAPSHOT))
}

/// Runs one of the agent's programs on the worktree, with `talk` at the other end.
pub async fn converse<T: Send + 'static>(
    guest: &Guest,
    program: &str,
    project: &Project,
    user: Option<&str>,
    talk: impl FnOnce(UnixStream) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (cwd, user, command) =
        (Some("/".to_owned()), user.map(String::from), Exec::new([AGENT_PATH, program, &project.guest_folder]));
    let conversation = guest.converse(Exec { cwd, user, stdio: Stdio::Interactive, ..command }, talk);
    tokio::time::timeout(PATIENCE, conversation).await.context("it took over an hour")?
}

impl Machine {
    pub(super) fn work(&self) -> Work {
        self.host.work(&self.id)
    }

    /// Gives a new machine the worktree of its snapshot, or else that of its spec. Returns what a copy has to report.
    pub(super) async fn give_worktree(
        &self,
        guest: &Guest,
        spec: &RigSpec,
        opener: &Opener,
        snapshot: Option<&Id>,
    ) -> Result<Option<Report>> {
        if spec.worktree.is_none() && snapshot.is_none() {
            return Ok(None);
        }
        let (work, author) = (self.work(), (!opener.is_owner).then(|| opener.name.clone()));
        work.forget_worktree();
        snapshot.map(|snapshot| work_in(&self.host.snapshots.child(snapshot)).copy_to(&work)).transpose()?;
        let wanted = spec
            .worktree
            .as_ref()
            .map(|it| Project::of(it.path.as_ref(), &self.host.private[0], author.clone()))
            .transpose()?;
        let report = match (work.project()?, wanted) {
            (Some(mut inherited), wanted) => {
                let is_same = wanted.as_ref().is_none_or(|wanted| wanted.root == inherited.root);
                ensure!(is_same, "the snapshot has the worktree {}; name that one, or none", inherited.root.display());
                (inherited.author != author).then(|| work.mark()).transpose()?;
                (inherited.is_granted, inherited.author) = (wanted.is_some(), author);
                work.save(&inherited).map(|()| None)?
            }
            (None, Some(mut project)) => {
                self.update(|status| status.seen.step = Some("copying the worktree in".into()));
                project.guest_folder = guest.ask(Request::MakeWorktree(project.name())).await?;
                let is_plain = project.guest_folder.len() <= LONGEST_FOLDER
                    && project.guest_folder.chars().all(|it| it.is_alphanumeric() || "/._-".contains(it));
                ensure!(is_plain, "the image's home folder has a name that is too odd for a worktree");
                Some(self.deliver(guest, project, true).await.context("cannot copy the worktree in")?)
            }
            (None, None) => None,
        };
        self.show_worktree();
        Ok(report)
    }

    async fn deliver(&self, guest: &Guest, project: Project, is_new: bool) -> Result<Report> {
        let (work, private, new) = (self.work(), self.host.private.clone(), is_new.then(|| project.clone()));
        converse(guest, "receive", &project, None, move |line| work.deliver(new, &private, line)).await
    }

    pub(super) fn show_worktree(&self) {
        let Ok(Some(project)) = self.work().project() else { return };
        let mut forges: Vec<_> =
            project.remotes().map(|it| Forge { port: it.remote.port(), host: it.remote.host }).collect();
        forges.sort();
        forges.dedup();
        *self.wiring.forges.lock().unwrap() = forges;
        self.update(|status| {
            status.seen.worktree = Some(WorktreeStatus { folder: project.guest_folder, summary: project.summary })
        });
    }
}

impl Lease {
    fn project(&self) -> Result<Project> {
        self.machine().work().project()?.context("the rig has no worktree")
    }

    pub async fn sync(&self) -> Result<Report> {
        let report = self.machine().deliver(&self.guest, self.project()?, false).await?;
        self.machine().show_worktree();
        Ok(report)
    }

    pub async fn fetch(&self) -> Result<Vec<Arrival>> {
        let (work, id) = (self.machine().work(), self.machine().id.clone());
        converse(&self.guest, "collect", &self.project()?, None, move |line| work.fetch(id.as_str(), line)).await
    }
}
