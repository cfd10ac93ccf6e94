//! Which image a rig boots: its own, its conversation's, its workspace's, or else the built-in one.

use std::sync::Arc;

use futures::StreamExt;
use kube::runtime::controller::Action;
use kube::{ResourceExt, Result};
use rigs_crds::{
    Conversation, DEFAULT_IMAGE_CONDITION, Engine, Rig, RigImage, RigImageSpec, RigPolicy, Surface, is_image_reference,
    is_ready, set_condition,
};
use rigs_driver::Progress;

use crate::mirror::{self, Mirror};
use crate::records::{Cluster, ignoring_refusal};
use crate::{Context, id_of};

/// The default is the built-in image.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub name: Option<String>,
    pub record: Option<RigImage>,
    /// Why a default of the workspace was passed over.
    pub ignored: Option<String>,
    /// How far this host is with its own copy of an image that another has built.
    pub copy: Option<Result<Progress, String>>,
}

pub enum Readiness {
    /// With a custom image's id.
    Ready(Option<String>),
    Waiting(Progress),
    Failed(String),
}

impl Choice {
    pub fn readiness(&self, rig: &Rig) -> Readiness {
        let Some(name) = &self.name else { return Readiness::Ready(None) };
        let waiting =
            |step: &str, percent| Readiness::Waiting(Progress { step: format!("image {name}: {step}"), percent });
        match &self.copy {
            Some(Ok(progress)) => return waiting(&progress.step, progress.percent),
            Some(Err(cause)) => return Readiness::Failed(format!("image {name}: {cause}")),
            None => {}
        }
        let Some(image) = &self.record else { return waiting("waiting for a RigImage of that name", None) };
        let status = image.status.as_ref().filter(|status| status.observed_generation == image.metadata.generation);
        match (status, image.failure()) {
            (Some(status), _) if is_ready(&status.conditions) => Readiness::Ready(status.id.clone()),
            (Some(status), Some(cause)) if status.failed_rigs.contains(&id_of(rig).to_string()) => {
                Readiness::Failed(format!("image {name}: {cause}"))
            }
            (Some(status), None) => waiting(status.conditions.first().map_or("", |it| &it.message), status.progress),
            // A failure from before this rig is tried again.
            _ => waiting("starting", None),
        }
    }
}

/// The record that stands for a bare reference, under a name such as `ubuntu-24-04-1f2e3d4c`.
pub fn image_from(reference: &str, surface: Surface) -> RigImage {
    let last = reference.split('@').next().and_then(|it| it.rsplit('/').next()).unwrap_or_default().to_lowercase();
    let words: Vec<_> = last.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let browser = (surface == Surface::Browser).then_some(true);
    let suffix = if browser.is_some() { "-browser" } else { "" };
    let name = format!("{:.40}-{:.8}{suffix}", words.join("-"), rigs_images::key(&[reference.as_bytes()]));
    RigImage::new(&name, RigImageSpec { from: reference.to_owned(), browser, ..RigImageSpec::default() })
}

/// A workspace's default gets its record here, when its first rig opens.
pub async fn choose(records: &Cluster, rig: &Rig) -> Result<Choice> {
    if !rig.spec.surface.is_vm() || rig.spec.from_snapshot.is_some() {
        return Ok(Choice::default());
    }
    let (images, mut choice) = (records.beside::<RigImage>(rig), Choice::default());
    choice.name = match (&rig.spec.image, &rig.spec.conversation) {
        (None, Some(name)) if rig.spec.surface == Surface::Terminal => {
            records.beside::<Conversation>(rig).get_opt(name).await?.and_then(|it| it.spec.image)
        }
        (own, _) => own.clone(),
    };
    if let Some(name) = &choice.name {
        return Ok(Choice { record: images.get_opt(name).await?, ..choice });
    }
    if rig.spec.surface == Surface::Computer {
        return Ok(choice);
    }
    let policies = records.beside::<RigPolicy>(rig).list(&Default::default()).await?;
    let (engine, all) =
        (rig.spec.engine(), policies.iter().filter_map(|it| Some((it.name_any(), it.spec.images.as_ref()?))));
    let defaults =
        all.filter_map(|(name, it)| Some((name, if engine.is_some() { &it.chromium } else { &it.terminal }.as_ref()?)));
    let Some((policy, reference)) = defaults.min() else { return Ok(choice) };
    let complaint = match engine {
        None => complaint("terminal", reference),
        Some(Engine::Chromium) => complaint("chromium", reference),
        Some(other) => Some(format!("spec.images.chromium does not apply to {other}, so the built-in image boots")),
    };
    if let Some(complaint) = complaint {
        return Ok(Choice { ignored: Some(format!("in the policy {policy}, {complaint}")), ..choice });
    }
    let wanted = image_from(reference, rig.spec.surface);
    let record = match images.get_opt(&wanted.name_any()).await? {
        None => ignoring_refusal(images.create(&Default::default(), &wanted).await)?,
        found => found,
    };
    Ok(Choice { name: wanted.metadata.name, record, ..choice })
}

/// A record may be from before a rule, or from a server that does not have it.
fn complaint(field: &str, reference: &str) -> Option<String> {
    let shown: String = reference.chars().take(100).collect();
    let what = "is not an image in a registry, so the built-in image boots";
    (!is_image_reference(reference)).then(|| format!("spec.images.{field} ({shown:?}) {what}"))
}

/// A policy is in force as soon as it exists, apart from a default image that is not valid.
pub async fn report_on_defaults(context: Arc<Context>, policies: Mirror<RigPolicy>) {
    let reconcile = async |policy: Arc<RigPolicy>, context: Arc<Context>| {
        let (images, mut status) =
            (policy.spec.images.clone().unwrap_or_default(), crate::plain::in_force(&*policy, policy.status.as_ref()));
        let defaults = [("terminal", images.terminal), ("chromium", images.chromium)];
        let complaints: Vec<_> = defaults.iter().filter_map(|(field, it)| complaint(field, it.as_ref()?)).collect();
        if complaints.is_empty() {
            status.conditions.retain(|condition| condition.type_ != DEFAULT_IMAGE_CONDITION);
        } else {
            let (message, generation) = (complaints.join("; "), status.observed_generation);
            set_condition(&mut status.conditions, DEFAULT_IMAGE_CONDITION, false, "Ignored", &message, generation);
        }
        if policy.status.as_ref() != Some(&status) {
            context.records.set_status(&*policy, &status).await?;
        }
        Ok(Action::await_change())
    };
    policies.controller().run(reconcile, mirror::retry, context).for_each(async |_| {}).await;
}
