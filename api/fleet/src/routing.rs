//! Which host answers a request. It goes by the shape of the path, so a new route of a rig needs nothing here.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::request::Parts;
use http::{Method, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use rigs_access::{Principal, Referral};
use rigs_client::{STILL_PROVISIONING, TETHER_PATH};
use rigs_controllers::{Controllers, host_of};
use rigs_crds::{RigSpec, Surface, TETHER_ANNOTATION, is_name};
use rigs_records::{ApiError, read_body};
use serde_json::Value;

use crate::Peers;

const PLACEMENT_PATIENCE: Duration = Duration::from_secs(2);
/// `{"action": "fetch"}` is far shorter.
const SHORT_BODY: u64 = 1024;

#[derive(Debug, PartialEq)]
enum About {
    Rig { workspace: String, rig: String },
    Conversation { workspace: String, name: String, surface: Surface },
    Records,
}

fn about(uri: &Uri) -> Option<About> {
    let name = |text: &str| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned()).filter(|it| is_name(it));
    let parameter = |wanted: &str| {
        let mut pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        pairs.find(|(name, _)| name == wanted).map(|(_, value)| value.into_owned()).filter(|it| is_name(it))
    };
    Some(match uri.path().split('/').collect::<Vec<_>>()[1..] {
        ["v1", "workspaces", workspace, "rigs", rig, _, ..] => {
            About::Rig { workspace: name(workspace)?, rig: name(rig)? }
        }
        ["rig", _, _] => About::Rig { workspace: parameter("workspace")?, rig: parameter("rig")? },
        ["v1", "workspaces", workspace, "conversations", conversation, route, ..] => About::Conversation {
            workspace: name(workspace)?,
            name: name(conversation)?,
            surface: route.parse().unwrap_or_default(),
        },
        ["apis", rigs_crds::GROUP, ..] => About::Records,
        _ => return None,
    })
}

/// For routes whose requests have been authenticated. Roles are checked by the host that answers.
pub fn routed(routes: Router, peers: Arc<Peers>, controllers: Arc<Controllers>) -> Router {
    routes.route_layer(from_fn_with_state((peers, controllers), route))
}

async fn route(
    State((peers, controllers)): State<(Arc<Peers>, Arc<Controllers>)>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (Some(who), fleet) = (request.extensions().get::<Principal>().cloned(), &peers.fleet) else {
        return Err(ApiError::no_such_path());
    };
    let host = match about(request.uri()) {
        Some(About::Records) if request.method() != Method::GET => {
            return write(&peers, controllers, &who, request, next).await;
        }
        Some(About::Rig { workspace, rig }) if who.belongs_to(&workspace) => {
            match fleet.find(&workspace, &rig, PLACEMENT_PATIENCE).await {
                // Its control lock will be on its host, so taking it here would hold nobody back.
                Some(rig) if host_of(&rig).is_none() && request.uri().path().ends_with("/take") => {
                    let why = "the rig is on no host; `rigctl describe rig` says why";
                    return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, STILL_PROVISIONING, why));
                }
                Some(rig) => fleet.elsewhere(&rig).map(String::from),
                None if who.is_agent() => None,
                None => return ask_around(&peers, &who, request, next).await,
            }
        }
        Some(About::Conversation { workspace, name, surface }) if who.belongs_to(&workspace) => {
            let spec = RigSpec { surface, ..RigSpec::default() };
            let for_first_rig = || fleet.suggest(&spec, &name).filter(|_| who.worktree.is_none());
            fleet.host_of_conversation(&workspace, &name).await.or_else(for_first_rig)
        }
        _ => None,
    };
    Ok(match host.filter(|host| host != fleet.host_name()) {
        Some(host) => peers.forward(&host, &who, request).await,
        None => next.run(request).await,
    })
}

/// A request that can be made more than once.
struct Held(Parts, Bytes);

impl Held {
    async fn read(request: Request) -> Result<Self, ApiError> {
        let (head, body) = request.into_parts();
        Ok(Self(head, read_body(body).await?))
    }

    fn request(&self) -> Request {
        Request::from_parts(self.0.clone(), self.1.clone().into())
    }

    fn json(&self) -> Value {
        serde_json::from_slice(&self.1).unwrap_or_default()
    }
}

/// Only the guard can tell whether a write is another host's to judge.
async fn write(
    peers: &Arc<Peers>,
    controllers: Arc<Controllers>,
    who: &Principal,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (mut held, referral) = (Held::read(request).await?, Referral::default());
    held.0.extensions.insert(referral.clone());
    let answer = next.run(held.request()).await;
    let Some(host) = referral.host() else { return Ok(answer) };
    // The rig's host closes it unless somebody holds its token there. This host does, while its caller does.
    let token = held.json()["metadata"]["annotations"][TETHER_ANNOTATION].as_str().map(String::from);
    if let Some(token) = token.filter(|token| held.0.method == Method::POST && is_name(token)) {
        let request = Request::post(format!("{TETHER_PATH}/{token}")).body(Body::empty()).expect("a name fits a path");
        let tether = peers.forward(host, who, request).await;
        if !tether.status().is_success() {
            return Ok(tether);
        }
        tokio::spawn(async move { (controllers.untethered(&token).await, drop(tether)) });
    }
    Ok(peers.forward(host, who, held.request()).await)
}

/// Logs, audit rows and rescued work outlast a rig's record, and then nothing says which host has them.
async fn ask_around(peers: &Arc<Peers>, who: &Principal, request: Request, next: Next) -> Result<Response, ApiError> {
    if request.body().size_hint().upper().is_none_or(|length| length > SHORT_BODY) {
        return Ok(next.run(request).await);
    }
    let held = Held::read(request).await?;
    let is_of_the_past = ["/log", "/audit"].iter().any(|route| held.0.uri.path().ends_with(route));
    let own = next.run(held.request()).await;
    if own.status() != StatusCode::NOT_FOUND || !is_of_the_past && held.json()["action"] != "fetch" {
        return Ok(own);
    }
    let hosts = peers.fleet.other_hosts();
    let mut answers: FuturesUnordered<_> = hosts.iter().map(|host| peers.send(host, who, held.request())).collect();
    while let Some(answer) = answers.next().await {
        if let Some(answer) = answer.ok().filter(|answer| answer.status() != StatusCode::NOT_FOUND) {
            return Ok(answer.into_response());
        }
    }
    Ok(own)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_route_that_names_a_rig_or_a_conversation_is_routed_and_no_other() {
        for route in rigs_access::routes::ROUTES {
            let uri = format!("{}?workspace=workspace&rig=rig", route.path.replace(['{', '}'], ""));
            let found = about(&uri.parse().unwrap());
            if route.path.contains("{rig}") || route.path.starts_with("/rig/") {
                assert_eq!(found, Some(About::Rig { workspace: "workspace".into(), rig: "rig".into() }), "{uri}");
            } else {
                assert_eq!(found.is_some(), route.path.contains("{conversation}"), "{uri}");
            }
        }
    }
}
