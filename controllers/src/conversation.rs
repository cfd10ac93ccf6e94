//! The Conversation loop. Its rigs close themselves when it ends; the record stays until the last of them has.

use std::sync::Arc;

use futures::StreamExt;
use kube::runtime::controller::Action;
use kube::runtime::reflector::ObjectRef;
use kube::{ResourceExt, Result};
use rigs_crds::{Conversation, DesiredState, Rig, RigSpec};

use crate::mirror::{self, Mirror};
use crate::records::{holds, is_deleted};
use crate::{Context, phase_of};

const FINALIZER: &str = "rigs.dev/conversation";

/// The rig that a conversation uses for a request: its oldest live one of that surface, engine and device.
pub fn reusable<'a>(rigs: impl IntoIterator<Item = &'a Rig>, wanted: &RigSpec) -> Option<&'a Rig> {
    let kind = |spec: &RigSpec| (spec.conversation.clone(), spec.surface, spec.engine());
    let live = |rig: &&Rig| !is_deleted(*rig) && rig.spec.state() != DesiredState::Closed && !phase_of(rig).is_over();
    let candidates = rigs.into_iter().filter(|rig| wanted.conversation.is_some() && kind(&rig.spec) == kind(wanted));
    let is_the_device = |rig: &&Rig| wanted.device.is_none() || rig.spec.device == wanted.device;
    // Creation times are whole seconds. Within one, a fork is younger than its original.
    candidates
        .filter(live)
        .filter(is_the_device)
        .min_by_key(|rig| (rig.creation_timestamp(), rig.spec.from_snapshot.is_some(), rig.name_any()))
}

/// The name of the conversation's first, second or later rig of this kind, such as `pr-17-terminal`.
pub fn name_in_conversation(spec: &RigSpec, number: u32) -> String {
    const LONGEST: usize = 40;
    let kind = spec.engine().map_or(spec.surface.to_string(), |engine| engine.to_string());
    let stem = match spec.conversation.as_deref().unwrap_or_default() {
        long if long.len() > LONGEST => format!("talk-{}", rigs_driver::Id::from_uid(long)),
        short => short.to_owned(),
    };
    if number == 1 { format!("{stem}-{kind}") } else { format!("{stem}-{kind}-{number}") }
}

pub async fn run(context: Arc<Context>, conversations: Mirror<Conversation>, rigs: Mirror<Rig>) {
    rigs.ready().await;
    let members = mirror::stream(rigs.changes())
        .filter_map(async |rig| Some(ObjectRef::new(rig.spec.conversation.as_ref()?).within(&rig.namespace()?)));
    let reconcile = |conversation, context| reconcile(conversation, context, rigs.clone());
    conversations
        .controller()
        .reconcile_on(members)
        .run(reconcile, mirror::retry, context)
        .for_each(async |_| {})
        .await;
}

async fn reconcile(conversation: Arc<Conversation>, context: Arc<Context>, rigs: Mirror<Rig>) -> Result<Action> {
    let (records, conversation) = (&context.records, &*conversation);
    let keeps_it = |rig: &Arc<Rig>| {
        let member = rig.spec.conversation == conversation.metadata.name && rig.namespace() == conversation.namespace();
        member && !phase_of(rig).is_final()
    };
    let held = !is_deleted(conversation) || rigs.all().iter().any(keeps_it);
    if held != holds(conversation, FINALIZER) && !(held && is_deleted(conversation)) {
        records.set_finalizer(conversation, FINALIZER, held).await?;
    } else if !is_deleted(conversation) {
        crate::plain::mark_ready(&context, conversation, conversation.status.as_ref()).await?;
    }
    Ok(Action::await_change())
}
