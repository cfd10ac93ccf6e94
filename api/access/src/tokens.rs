//! From a request's token to its [`Principal`].

use std::sync::Arc;

use futures::{FutureExt, StreamExt};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use kube::api::{ObjectMeta, PostParams};
use kube::core::DeserializeGuard;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use percent_encoding::percent_decode;
use rigs_client::{AGENT_HEADER, CONVERSATION_HEADER, TokenName, WORKSPACE_HEADER, WORKTREE_HEADER};
use rigs_controllers::Fleet;
use rigs_crds::{Conversation, ConversationSpec, DEFAULT_WORKSPACE, RigToken, Role, TOKEN_ANNOTATION, is_name};
use tokio::sync::watch;

use crate::Principal;

pub enum Denial {
    Unknown,
    Forbidden(String),
}

/// Comparing hashes lets the time taken say nothing about a token.
pub fn digest(text: &str) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()))
}

#[derive(Clone)]
pub struct Tokens {
    records: Client,
    /// What it has seen spares the cluster a read for each request.
    fleet: Option<Arc<Fleet>>,
    owner_hash: Arc<str>,
    changes: watch::Receiver<()>,
}

impl Tokens {
    pub fn new(records: Client, fleet: Option<Arc<Fleet>>, owner_token: &str) -> Self {
        let (changed, changes) = watch::channel(());
        let all = Api::<DeserializeGuard<RigToken>>::all(records.clone());
        let events = match &fleet {
            Some(fleet) => fleet.token_changes().map(drop).boxed(),
            None => watcher(all, watcher::Config::default()).default_backoff().map(drop).boxed(),
        };
        tokio::spawn(events.for_each(move |()| {
            changed.send_replace(());
            std::future::ready(())
        }));
        Self { records, fleet, owner_hash: digest(owner_token).into(), changes }
    }

    pub fn bearer(headers: &HeaderMap) -> Option<&str> {
        let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then_some(token)
    }

    /// The record is looked at for every request, so a revoked token fails from the moment that its deletion returns,
    /// and on the other hosts of a fleet once their watch has told them.
    pub async fn identify(&self, headers: &HeaderMap) -> Result<Principal, Denial> {
        let token = Self::bearer(headers).ok_or(Denial::Unknown)?;
        let hash = digest(token);
        if hash == *self.owner_hash {
            return self.narrow(Principal::owner(), false, headers).await;
        }
        let TokenName { workspace, name } = TokenName::of(token).ok_or(Denial::Unknown)?;
        let mut tokens = self.clone();
        tokens.changes.mark_unchanged();
        let record = self.valid(workspace, name, &hash).await.ok_or(Denial::Unknown)?;
        let (place, spec) = ([workspace, name].map(String::from), &record.spec);
        let revocation = async move {
            while tokens.changes.changed().await.is_ok() && tokens.valid(&place[0], &place[1], &hash).await.is_some() {}
        };
        let principal = Principal {
            name: name.to_owned(),
            role: spec.role,
            workspace: Some(workspace.to_owned()),
            conversation: (spec.role == Role::Agent).then(|| spec.conversation.clone().unwrap_or(name.to_owned())),
            chose_conversation: false,
            token: Some(format!("{name}/{}", record.uid().unwrap_or_default())),
            worktree: None,
            entry: None,
            revocation: revocation.boxed().shared(),
        };
        self.narrow(principal, spec.conversation.is_some(), headers).await
    }

    /// The headers of `rigctl mcp`: a person steps down to an agent, or an agent starts a conversation.
    async fn narrow(&self, who: Principal, is_bound: bool, headers: &HeaderMap) -> Result<Principal, Denial> {
        let name_in = |header| match headers.get(header).map(|value| value.to_str().ok().filter(|text| is_name(text))) {
            Some(None) => {
                Err(Denial::Forbidden(format!("{header} must be a name of lower-case letters, digits, `-` and `.`")))
            }
            given => Ok(given.flatten().map(String::from)),
        };
        let (agent, conversation, workspace) =
            (name_in(AGENT_HEADER)?, name_in(CONVERSATION_HEADER)?, name_in(WORKSPACE_HEADER)?);
        let worktree =
            headers.get(WORKTREE_HEADER).map(|path| percent_decode(path.as_bytes()).decode_utf8_lossy().into_owned());
        let who = Principal { worktree, ..who };
        match (who.role, agent, conversation) {
            (Role::Agent, _, Some(wanted)) if who.conversation.as_ref() != Some(&wanted) => {
                if is_bound || !self.claim(&who, &wanted).await.unwrap_or(false) {
                    let way_out = format!(
                        "a person can admit it with `rigctl token create NAME --role agent --conversation {wanted}`"
                    );
                    return Err(Denial::Forbidden(format!(
                        "the conversation {wanted} is not {}'s; {way_out}",
                        who.name
                    )));
                }
                Ok(Principal { conversation: Some(wanted), chose_conversation: true, ..who })
            }
            (Role::Member | Role::Admin, Some(name), conversation) => Ok(Principal {
                role: Role::Agent,
                workspace: who.workspace.clone().or(workspace).or(Some(DEFAULT_WORKSPACE.to_owned())),
                conversation: conversation.or(Some(name.clone())),
                name,
                ..who
            }),
            _ => Ok(who),
        }
    }

    /// A conversation is an agent's to use if it is new, or if that same token started it.
    async fn claim(&self, who: &Principal, name: &str) -> kube::Result<bool> {
        let workspace = who.workspace.as_deref().unwrap_or_default();
        let is_its_own = |it: &Conversation| it.annotations().get(TOKEN_ANNOTATION) == who.token.as_ref();
        if self.fleet.as_ref().and_then(|fleet| fleet.conversation(workspace, name)).is_some_and(|it| is_its_own(&it)) {
            return Ok(true);
        }
        let conversations = Api::<Conversation>::namespaced(self.records.clone(), workspace);
        if conversations.get_opt(name).await?.is_none() {
            let tokens = Api::<RigToken>::namespaced(self.records.clone(), workspace).list(&Default::default()).await?;
            if tokens.iter().any(|token| token.spec.conversation.clone().unwrap_or(token.name_any()) == name) {
                return Ok(false);
            }
            let annotations = who.token.clone().map(|mark| [(TOKEN_ANNOTATION.to_owned(), mark)].into());
            let metadata = ObjectMeta { name: Some(name.to_owned()), annotations, ..ObjectMeta::default() };
            // Whoever wins a race to make it, the read below decides.
            let _ = conversations
                .create(
                    &PostParams::default(),
                    &Conversation { metadata, spec: ConversationSpec::default(), status: None },
                )
                .await;
        }
        Ok(is_its_own(&conversations.get(name).await?))
    }

    async fn valid(&self, workspace: &str, name: &str, hash: &str) -> Option<Arc<RigToken>> {
        let is_valid = |it: &Arc<RigToken>| it.spec.hash == hash && it.metadata.deletion_timestamp.is_none();
        match self.fleet.as_ref().and_then(|fleet| fleet.token(workspace, name)).filter(is_valid) {
            Some(seen) => Some(seen),
            None => {
                Api::namespaced(self.records.clone(), workspace).get(name).await.ok().map(Arc::new).filter(is_valid)
            }
        }
    }
}
