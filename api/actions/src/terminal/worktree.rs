//! The verbs that bring the host's changes in, and the rig's work home.

use rigs_access::Principal;
use rigs_controllers::id_of;
use rigs_crds::Rig;
use rigs_driver::{Driver, Id, Owner};
use rigs_git::Arrival;
use rigs_verbs::fence;
use serde_json::{Value, json};

use super::Done;
use crate::Chokepoint;
use crate::chokepoint::{Intent, check_live};
use crate::pass::Pass;
use crate::refusal::{Code, Refusal};
use crate::target::Named;

const LISTED: usize = 100;

/// The cause may hold the guest's words.
fn failed(what: &str) -> impl FnOnce(anyhow::Error) -> Refusal {
    move |error| Code::Failed.because(what).quoting(format!("{error:#}"))
}

fn arrived(arrivals: &[Arrival]) -> Done {
    let all =
        || arrivals.iter().flat_map(|arrival| arrival.refs.iter().map(move |(name, commit)| (arrival, name, commit)));
    let refs: Vec<_> = all().map(|(arrival, name, commit)| json!({"ref": name, "commit": commit, "repository": arrival.repository, "standIn": arrival.is_stand_in})).collect();
    let lines: String = all().take(LISTED).map(|(_, name, commit)| format!("{} {name}\n", &commit[..12])).collect();
    let text = match refs.len() {
        0 => "The rig has no commit and no file to fetch.".to_owned(),
        count => format!(
            "The host has the work in {count} ref{}, for a person to merge.\n{}",
            if count == 1 { "" } else { "s" },
            fence::around(&lines)
        ),
    };
    Done { text, fields: json!({"refs": refs}) }
}

impl Chokepoint {
    /// What is copied out of a rig in which others have acted is their doing too.
    pub(crate) fn pass_mark_on(&self, source: &Rig, target: &Rig) -> Result<(), Refusal> {
        // Another host's marks cannot be seen from here.
        let is_elsewhere = source.status.as_ref().map(|it| &it.host) != target.status.as_ref().map(|it| &it.host);
        let is_marked =
            is_elsewhere || source.opener() != target.opener() || self.driver.work(&id_of(source)).is_marked();
        if is_marked { self.mark(target) } else { Ok(()) }
    }

    /// A rig that has a worktree only from its snapshot was never checked for the right to that folder.
    fn check_worktree(&self, who: &Principal, id: &Id) -> Result<(), Refusal> {
        match self.driver.work(id).project().map_err(failed("the worktree's state cannot be read"))? {
            Some(project) if project.is_granted || who.is_owner() => Ok(()),
            Some(_) => {
                Err(Code::Denied
                    .because("the rig has its worktree only from a snapshot; open it with that `worktree` too"))
            }
            None => Err(Code::Unsupported
                .because("this rig has no worktree, or closed over 7 days ago; open one with --worktree")),
        }
    }

    pub(super) async fn sync(&self, pass: &Pass) -> Result<Done, Refusal> {
        self.check_worktree(&pass.who, &id_of(&pass.rig))?;
        let report = pass.lease().await?.sync().await.map_err(failed("the sync failed"))?;
        let names = |paths: &std::collections::BTreeSet<Vec<u8>>| {
            paths.iter().map(|path| String::from_utf8_lossy(path)).collect::<Value>()
        };
        let fields = json!({"summary": report.to_string(), "sent": report.sent, "removed": report.removed, "kept": names(&report.kept), "diverged": names(&report.diverged)});
        Ok(Done { text: format!("Synced: {report}."), fields })
    }

    pub(super) async fn fetch(&self, pass: &Pass) -> Result<Done, Refusal> {
        self.check_worktree(&pass.who, &id_of(&pass.rig))?;
        Ok(arrived(&pass.lease().await?.fetch().await.map_err(failed("the fetch failed"))?))
    }

    /// The name of the live rig that a name or an id stands for, or else the answer from what was rescued.
    pub(crate) async fn fetch_if_closed(
        &self,
        who: &Principal,
        named: &Named,
        intent: &Intent,
    ) -> Result<Result<Value, Named>, Refusal> {
        let recorded = self.recorded(who, named).await?;
        if let Some(rig) = recorded.as_ref().filter(|rig| check_live(rig).is_ok()) {
            return Ok(Err(Named::of(rig)));
        }
        let history = self.driver.history();
        let id = recorded
            .as_ref()
            .map(id_of)
            .or_else(|| history.find(&named.workspace, &named.rig))
            .ok_or_else(|| named.not_found())?;
        let intent = self.spend(self.clear(who, &named.workspace, recorded.as_ref(), intent).await?, intent).await?;
        // Its work is being rescued for as long as its machine is there.
        while self.driver.observe(&id).is_some() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        self.check_worktree(who, &id)?;
        let owner = history.owner(&id).unwrap_or(Owner { workspace: named.workspace.clone(), name: named.rig.clone() });
        let seq = self.write_row_of(who, &id, owner.clone(), &intent, "ok").await?;
        let Done { text, mut fields } =
            arrived(&self.driver.fetch_rescued(&id).await.map_err(failed("the fetch failed"))?);
        (fields["ok"], fields["seq"], fields["rig"], fields["text"]) =
            (json!(true), json!(seq), json!(owner.name), json!(text));
        Ok(Ok(fields))
    }
}
