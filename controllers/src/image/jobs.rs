//! The pulls and builds that are running, at most one for each RigImage.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use rigs_crds::{ANONYMOUS_ANNOTATION, RigImage};
use rigs_driver::{Driver, Id, ImageOrder};
use rigs_images::Report;
use rigs_images::custom::{self, Credentials};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::plan::{Job, Outcome, Work};
use crate::id_of;

/// Dropping the set ends its task.
type Running = (watch::Receiver<Job>, JoinSet<()>);

fn credentials_for(image: &RigImage) -> Credentials {
    if image.annotations().contains_key(ANONYMOUS_ANNOTATION) { Credentials::Withheld } else { Credentials::Lent }
}

pub struct Jobs {
    running: Mutex<HashMap<Id, Running>>,
    finished: mpsc::UnboundedSender<ObjectRef<RigImage>>,
}

impl Jobs {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<ObjectRef<RigImage>>) {
        let (finished, receiver) = mpsc::unbounded_channel();
        (Self { running: Mutex::default(), finished }, receiver)
    }

    fn start(&self, image: &RigImage, work: Work, run: impl FnOnce(Report) -> BoxFuture<'static, Outcome>) {
        let (publish, job) = watch::channel(Job { progress: work.first_step().into(), work, outcome: None });
        let (reporter, finished, name) = (publish.clone(), self.finished.clone(), ObjectRef::from_obj(image));
        let run = run(Arc::new(move |progress| reporter.send_modify(|job| job.progress = progress)));
        let mut task = JoinSet::new();
        task.spawn(async move {
            let outcome = run.await;
            publish.send_modify(|job| job.outcome = Some(outcome));
            let _ = finished.send(name);
        });
        self.running.lock().unwrap().insert(id_of(image), (job, task));
    }

    pub fn resolve(&self, image: &RigImage, from: String) {
        let (work, credentials) = (Work::Resolve(from.clone()), credentials_for(image));
        let ask = async move { custom::resolve(&from, credentials).await };
        self.start(image, work, |_| ask.map(|digest| digest.map(Some).map_err(|error| format!("{error:#}"))).boxed());
    }

    pub fn build(&self, image: &RigImage, id: String, digest: String, driver: &dyn Driver, allow_emulation: bool) {
        let (spec, credentials) = (image.spec.clone(), credentials_for(image));
        let order = ImageOrder { id: id.clone(), spec, digest: digest.clone(), credentials, allow_emulation };
        let build = |report| driver.stock().build_image(order, report).map(|it| it.map(|()| None)).boxed();
        self.start(image, Work::Build { id, digest }, build);
    }

    fn watch(&self, image: &RigImage) -> Option<watch::Receiver<Job>> {
        self.running.lock().unwrap().get(&id_of(image)).map(|(job, _)| job.clone())
    }

    pub fn observe(&self, image: &RigImage) -> Option<Job> {
        self.watch(image).map(|job| job.borrow().clone())
    }

    /// Ends early if the job does.
    pub async fn pause(&self, image: &RigImage, longest: Duration) {
        if let Some(mut job) = self.watch(image) {
            let _ = tokio::time::timeout(longest, job.wait_for(|job| job.outcome.is_some())).await;
        }
    }

    pub fn forget(&self, image: &RigImage) {
        self.running.lock().unwrap().remove(&id_of(image));
    }

    /// The list is made under the lock, so that it misses no image whose job is just starting.
    pub fn keep_only(&self, images: impl FnOnce() -> Vec<Arc<RigImage>>) {
        let mut running = self.running.lock().unwrap();
        let ids: std::collections::HashSet<_> = images().iter().map(|image| id_of(&**image)).collect();
        running.retain(|id, _| ids.contains(id));
    }
}
