//! The next move for one RigImage, as a pure function of its record, its job and what is on the disk.

use std::collections::BTreeMap;

use kube::ResourceExt;
use rigs_crds::{FAILED, IMPORTED_ANNOTATION, READY, RigImage, RigImageSpec, RigImageStatus, set_condition};
use rigs_driver::Progress;

pub struct Situation<'a> {
    pub image: &'a RigImage,
    pub job: Option<&'a Job>,
    /// The size of each built image, by its id.
    pub stored: &'a BTreeMap<String, u64>,
    /// The ids of the rigs that are waiting for it.
    pub waiting: &'a [String],
}

#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    /// Finds the digest of this reference's tag.
    Resolve(String),
    Build {
        id: String,
        digest: String,
    },
}

/// [`Work::Resolve`] ends with the digest.
pub type Outcome = Result<Option<String>, String>;

#[derive(Clone, Debug)]
pub struct Job {
    pub work: Work,
    pub progress: Progress,
    pub outcome: Option<Outcome>,
}

#[derive(Debug, PartialEq)]
pub enum Move {
    Record(Box<RigImageStatus>),
    Start(Work),
    /// Ends the job, which is no longer for this spec.
    Abandon,
    Rest,
}

impl Work {
    pub fn first_step(&self) -> &'static str {
        match self {
            Self::Resolve(_) => "asking the registry",
            Self::Build { .. } => "pulling",
        }
    }
}

/// Covers all that goes into the image. Where the layers come from makes no difference to them.
pub fn image_id(image: &RigImage, digest: &str) -> String {
    let recipe = RigImageSpec { from: digest.to_owned(), baseline: Some(image.spec.baseline()), ..image.spec.clone() };
    let inputs = (rigs_images::custom::FORMAT, recipe, image.annotations().get(IMPORTED_ANNOTATION));
    rigs_images::key(&[serde_json::json!(inputs).to_string().as_bytes()])
}

pub fn plan(&Situation { image, job, stored, waiting }: &Situation) -> Move {
    let (recorded, from) = (image.status.clone().unwrap_or_default(), &image.spec.from);
    let digest = pin(image, job);
    let id = digest.as_ref().map(|digest| image_id(image, digest));
    let size_bytes = id.as_ref().and_then(|id| stored.get(id)).copied();
    let work =
        id.clone().zip(digest.clone()).map_or(Work::Resolve(from.clone()), |(id, digest)| Work::Build { id, digest });
    let own_job = job.filter(|job| job.work == work);
    if own_job.is_none() && job.is_some_and(|job| job.outcome.is_none()) {
        return Move::Abandon;
    }

    // A failure stands until the spec changes, or a rig comes that has not heard of it.
    let failure = image.failure().filter(|_| waiting.iter().all(|rig| recorded.failed_rigs.contains(rig)));
    let (mut failed_rigs, mut is_due) = (Vec::new(), false);
    let (reason, progress) = match (own_job, failure) {
        _ if size_bytes.is_some() => ("Built", Progress::default()),
        (Some(Job { outcome: None, progress, .. }), _) => ("Building", progress.clone()),
        (_, Some(_)) => return Move::Rest,
        (Some(Job { outcome: Some(Err(cause)), .. }), _) if image.failure().is_none() => {
            failed_rigs = waiting.to_vec();
            (FAILED, cause.as_str().into())
        }
        (Some(Job { outcome: Some(_), .. }), _) => return Move::Abandon,
        (None, None) => {
            is_due = true;
            ("Building", work.first_step().into())
        }
    };
    let (generation, mut conditions) = (image.metadata.generation, recorded.conditions.clone());
    set_condition(&mut conditions, READY, size_bytes.is_some(), reason, &progress.step, generation);
    let (from, progress, observed_generation) = (Some(from.clone()), progress.percent, generation);
    let host = recorded.host.clone();
    match (RigImageStatus {
        from,
        digest,
        id,
        host,
        size_bytes,
        progress,
        failed_rigs,
        conditions,
        observed_generation,
    }) {
        // So the pin is recorded before anything is pulled.
        status if status != recorded => Move::Record(status.into()),
        _ if is_due => Move::Start(work),
        _ => Move::Rest,
    }
}

/// The first digest that is learnt for a reference stays.
fn pin(image: &RigImage, job: Option<&Job>) -> Option<String> {
    let from = &image.spec.from;
    let recorded = image.status.as_ref().filter(|it| it.from.as_ref() == Some(from)).and_then(|it| it.digest.clone());
    let resolved =
        job.filter(|job| job.work == Work::Resolve(from.clone())).and_then(|job| job.outcome.clone()?.ok()?);
    from.split_once('@').map(|(_, digest)| digest.to_owned()).or(recorded).or(resolved)
}
