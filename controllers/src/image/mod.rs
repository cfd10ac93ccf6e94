//! The RigImage loop: pin the tag, have the image built, and delete what no record names. [`plan`] decides.

mod choice;
mod copies;
mod jobs;
mod plan;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::core::DeserializeGuard;
use kube::runtime::controller::Action;
use kube::runtime::reflector::ObjectRef;
use kube::{Api, Client, ResourceExt, Result};
use rigs_crds::{Phase, Rig, RigImage};
use tokio::sync::RwLock;
use tokio::task::JoinSet;

pub use self::choice::{Choice, Readiness, choose, image_from, report_on_defaults};
pub use self::copies::Copies;
use self::jobs::Jobs;
pub use self::plan::image_id;
use self::plan::{Move, Situation, Work, plan};
use crate::mirror::{self, Mirror};
use crate::records::Records;
use crate::{Context, id_of, phase_of};

/// Between two reports of progress.
const PAUSE: Duration = Duration::from_millis(250);
/// Nothing says when somebody deletes an image's file.
const LONGEST_REST: Duration = Duration::from_secs(60);
/// Nothing says when a rig of another host comes for an image that has failed.
const LOOK_FOR_RIGS: Duration = Duration::from_secs(5);
const MAX_MOVES: usize = 8;
const SWEEP_EVERY: Duration = Duration::from_secs(10);

struct Loop {
    context: Arc<Context>,
    rigs: Mirror<Rig>,
    jobs: Jobs,
    /// Written from the sweep's list to its deletions, so that no image is called ready in between.
    disk: RwLock<()>,
}

pub fn start(
    context: &Arc<Context>,
    client: &Client,
    rigs: &Mirror<Rig>,
    images: Mirror<RigImage>,
    tasks: &mut JoinSet<()>,
) {
    if crate::is_turned_off("images") {
        return;
    }
    let (jobs, finished) = Jobs::new();
    let shared = Arc::new(Loop { context: context.clone(), rigs: rigs.clone(), jobs, disk: RwLock::default() });
    let wanted = mirror::stream(rigs.changes())
        .filter_map(async |rig| Some(ObjectRef::new(awaited_by(&rig)?).within(&rig.namespace()?)));
    let controller = images.controller().reconcile_on(wanted).reconcile_on(mirror::stream(finished));
    tasks.spawn(controller.run(reconcile, mirror::retry, shared.clone()).for_each(async |_| {}));
    tasks.spawn(sweep(shared, images, Api::all(client.clone())));
}

/// The image that a rig is waiting for.
pub fn awaited_by(rig: &Rig) -> Option<&str> {
    let status = rig.status.as_ref().filter(|it| phase_of(rig) == Phase::Provisioning && it.backend.is_none());
    status?.image.as_deref()
}

pub fn builder_of(image: &RigImage) -> Option<&str> {
    image.status.as_ref()?.host.as_deref()
}

fn is_built(image: &RigImage) -> bool {
    image.status.as_ref().is_some_and(|status| rigs_crds::is_ready(&status.conditions))
}

async fn reconcile(image: Arc<RigImage>, shared: Arc<Loop>) -> Result<Action> {
    let Loop { context, rigs, jobs, disk } = &*shared;
    let (records, name) = (&context.records, image.name_any());
    if context.fleet.is_some() && builder_of(&image) != Some(&context.host_name) {
        jobs.forget(&image);
        return Ok(Action::await_change());
    }
    // A stale copy would have a job that has just failed start again.
    let mut image: RigImage = records.beside(&*image).get(&name).await?;
    // The rigs of other hosts wait for it too.
    let everywhere = match &context.fleet {
        Some(fleet) if !is_built(&image) => Some(fleet.rigs_in(&image.namespace().unwrap_or_default()).await),
        _ => None,
    };
    let waits = |rig: &Rig| awaited_by(rig) == Some(&name) && rig.namespace() == image.namespace();
    let waiting = everywhere.as_ref().unwrap_or(rigs).matching(waits);
    let waiting: Vec<_> = waiting.iter().map(|rig| id_of(&**rig).to_string()).collect();
    for _ in 0..MAX_MOVES {
        let unswept = disk.read().await;
        let (job, stored) = (jobs.observe(&image), context.driver.stock().images());
        let next = plan(&Situation { image: &image, job: job.as_ref(), stored: &stored, waiting: &waiting });
        let is_working = job.as_ref().is_some_and(|job| job.outcome.is_none());
        match next {
            Move::Rest if is_working => {}
            Move::Rest => {
                jobs.forget(&image);
                return Ok(Action::requeue(if everywhere.is_some() { LOOK_FOR_RIGS } else { LONGEST_REST }));
            }
            Move::Abandon => jobs.forget(&image),
            Move::Record(status) => {
                image = records.set_status(&image, &status).await?;
                drop(unswept);
                if is_working {
                    // The write sets off the next round at once.
                    jobs.pause(&image, PAUSE).await;
                }
            }
            Move::Start(Work::Resolve(from)) => jobs.resolve(&image, from),
            Move::Start(Work::Build { id, digest }) => {
                jobs.build(&image, id, digest, &*context.driver, records.host().await?.allow_emulation());
            }
        }
        if is_working {
            break;
        }
    }
    Ok(Action::requeue(PAUSE))
}

/// An id is recorded before its image is built, so a list that is made after the look at the disk misses none.
async fn sweep(shared: Arc<Loop>, images: Mirror<RigImage>, api: Api<DeserializeGuard<RigImage>>) {
    let id = |image: &RigImage| image.status.as_ref()?.id.clone();
    let (mut changes, driver) = (images.changes(), &shared.context.driver);
    images.ready().await;
    loop {
        shared.jobs.keep_only(|| images.all());
        shared.context.copies.jobs.keep_only(|| images.all());
        let sweeping = shared.disk.write().await;
        let mut orphans: HashSet<_> = driver.stock().images().into_keys().collect();
        images.all().iter().filter_map(|image| id(image)).for_each(|id| _ = orphans.remove(&id));
        if !orphans.is_empty() {
            match api.list(&Default::default()).await {
                Ok(all) => all.iter().filter_map(|it| id(it.0.as_ref().ok()?)).for_each(|id| _ = orphans.remove(&id)),
                Err(_) => orphans.clear(),
            }
        }
        driver.stock().delete_images(orphans).await;
        drop(sweeping);
        let _ = tokio::time::timeout(SWEEP_EVERY, changes.recv_many(&mut Vec::new(), usize::MAX)).await;
    }
}
