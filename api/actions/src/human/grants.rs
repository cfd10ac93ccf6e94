//! Grants for the routes that carry bytes. One is signed for one person and one machine, and lasts a minute.

use std::time::{Duration, SystemTime};

use axum::extract::{FromRequestParts, Path, Query, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, RequestPartsExt};
use http::request::Parts;
use rigs_access::Principal;
use rigs_controllers::id_of;
use rigs_crds::Rig;
use rigs_verbs::Effect;
use ring::hmac;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Chokepoint;
use crate::chokepoint::Intent;
use crate::pass::Pass;
use crate::refusal::{Code, Refusal};
use crate::target::{Named, Target};
use crate::verbs::PATIENCE;

const LASTS: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Scope {
    Watch,
    /// And watch.
    Write,
}

fn claim(who: &Principal, rig: &Rig, scope: Scope, end: u64) -> Vec<u8> {
    json!(["grant", who.name, who.token, rig.metadata.uid, scope, end]).to_string().into_bytes()
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

fn sign(key: &hmac::Key, who: &Principal, rig: &Rig, scope: Scope, now: SystemTime) -> String {
    let end = seconds(now + LASTS);
    format!("{end}.{}", hex::encode(hmac::sign(key, &claim(who, rig, scope, end))))
}

fn scope_of(grant: &str, key: &hmac::Key, who: &Principal, rig: &Rig, now: SystemTime) -> Option<Scope> {
    let (end, signature) = grant.split_once('.')?;
    let (end, signature) = (end.parse().ok().filter(|end| seconds(now) < *end)?, hex::decode(signature).ok()?);
    [Scope::Watch, Scope::Write]
        .into_iter()
        .find(|it| hmac::verify(key, &claim(who, rig, *it, end), &signature).is_ok())
}

#[derive(Deserialize)]
pub struct Wanted {
    scope: Scope,
}

pub async fn issue(
    State(door): State<Chokepoint>,
    Extension(who): Extension<Principal>,
    Path(named): Path<Named>,
    Query(Wanted { scope }): Query<Wanted>,
) -> Result<Json<Value>, Refusal> {
    let rig = door.get(&named).await?;
    let (id, grant) = (id_of(&rig), sign(&door.key, &who, &rig, scope, SystemTime::now()));
    let url = |route| format!("/rig/{route}/{id}?workspace={}&rig={}&grant={grant}", named.workspace, named.rig);
    Ok(Json(json!({"clipboard": url("clipboard"), "files": url("files"), "seconds": LASTS.as_secs()})))
}

/// A request on one of the routes that need a grant.
pub struct Granted {
    pub door: Chokepoint,
    pub who: Principal,
    pub rig: Rig,
    scope: Option<Scope>,
}

#[derive(Deserialize)]
struct Presented {
    workspace: String,
    rig: String,
    grant: String,
}

impl FromRequestParts<Chokepoint> for Granted {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, door: &Chokepoint) -> Result<Self, Response> {
        let (Extension(who), Path(id), Query(Presented { workspace, rig, grant })) =
            request.extract::<(Extension<Principal>, Path<String>, _)>().await?;
        if !who.belongs_to(&workspace) {
            return Err(Code::Denied.because(format!("{} has no role in that workspace", who.name)).into_response());
        }
        let named = Named { workspace, rig };
        let found = door.find(&named).await.map_err(Refusal::into_response)?.filter(|rig| id_of(rig).as_str() == id);
        let rig = found.ok_or_else(|| named.not_found().into_response())?;
        Ok(Self { scope: scope_of(&grant, &door.key, &who, &rig, SystemTime::now()), door: door.clone(), who, rig })
    }
}

impl Granted {
    /// A refusal gets its row in the audit log.
    pub async fn check(&self, intent: &Intent) -> Result<(), Refusal> {
        let why = match (self.scope, intent.effect) {
            (Some(Scope::Write), _) | (Some(Scope::Watch), Effect::Observes) => return Ok(()),
            (Some(Scope::Watch), Effect::Mutates) => "a grant to watch cannot write; ask for one with scope=write",
            (None, _) => "the grant is not yours, or has lapsed; ask for a new one",
        };
        Err(self.refuse(intent, Code::Denied.because(why)).await)
    }

    pub async fn refuse(&self, intent: &Intent, refusal: Refusal) -> Refusal {
        self.door.record_refusal(&self.who, &self.rig, intent, refusal).await
    }

    pub async fn pass(&self, intent: &Intent) -> Result<Pass, Refusal> {
        self.check(intent).await?;
        self.door.pass(&self.who, &Target::Named(Named::of(&self.rig)), intent, PATIENCE).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_holds_for_its_person_its_rig_and_its_minute() {
        let (key, now, ann) = (hmac::Key::new(hmac::HMAC_SHA256, b"k"), SystemTime::UNIX_EPOCH, Principal::owner());
        let (mut bob, mut rig) = (ann.clone(), Rig::new("dev", Default::default()));
        let grant = sign(&key, &ann, &rig, Scope::Watch, now);
        bob.token = Some("bob/1".into());
        assert_eq!(scope_of(&grant, &key, &ann, &rig, now), Some(Scope::Watch));
        assert_eq!(scope_of(&grant, &key, &ann, &rig, now + LASTS), None);
        assert_eq!(scope_of(&format!("9{grant}"), &key, &ann, &rig, now), None);
        assert_eq!(scope_of(&grant, &key, &bob, &rig, now), None);
        rig.metadata.uid = Some("later".into());
        assert_eq!(scope_of(&grant, &key, &ann, &rig, now), None);
    }
}
