//! Git LFS. A forge answers a batch with links and headers that are credentials themselves, so the guest gets a ticket
//! for each, which the broker redeems.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use rigs_forge::{Body, full};
use rigs_git::{Remote, Scheme, Served};
use rigs_worktree::broker::HOST;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::http::{has_same_origin, only, relayed, request, response};
use super::rules::Operation;
use super::{Broker, Standing, failed};
use crate::refusal::{Code, Refusal};

pub const TYPE: &str = "application/vnd.git-lfs+json";
pub const TRANSFERS: &str = "info/lfs/transfers/";
const LARGEST_BATCH: usize = 4 << 20;
/// Beyond this many, the oldest are forgotten.
const MAX_TICKETS: usize = 10_000;
/// Git LFS retries a transfer this often.
const USES: u32 = 9;

pub type Tickets = Mutex<BTreeMap<u64, Ticket>>;

#[derive(Clone)]
pub struct Ticket {
    remote: Remote,
    method: Method,
    url: String,
    headers: HeaderMap,
    uses_left: u32,
}

/// Parsed and written again, so that the forge cannot read it as another operation than the broker did.
#[derive(Deserialize, Serialize)]
struct Batch {
    operation: String,
    objects: Vec<Object>,
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    branch: Option<Branch>,
}

#[derive(Deserialize, Serialize)]
struct Branch {
    name: String,
}

#[derive(Deserialize, Serialize)]
struct Object {
    oid: String,
    size: u64,
}

#[derive(Deserialize)]
struct Answer {
    objects: Vec<Answered>,
}

#[derive(Deserialize)]
struct Answered {
    #[serde(flatten)]
    object: Object,
    actions: Option<HashMap<String, Link>>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Link {
    href: String,
    header: Option<HashMap<String, String>>,
}

impl Link {
    fn headers(&self) -> HeaderMap {
        self.header
            .iter()
            .flatten()
            .filter_map(|(name, value)| Some((name.try_into().ok()?, value.try_into().ok()?)))
            .collect()
    }
}

impl Broker {
    /// Where the remote's LFS server is, and what it takes as proof.
    async fn lfs_server(
        &self,
        standing: &Standing,
        served: &Served,
        operation: Operation,
        name: &str,
    ) -> Result<(String, HeaderMap), Refusal> {
        if served.remote.scheme == Scheme::Ssh && standing.rig.opener().is_owner {
            let ssh = rigs_forge::ssh(served, &format!("git-lfs-authenticate {} {name}", served.remote.path), false)
                .await
                .map_err(failed)?;
            if let Some(link) =
                ssh.wait_with_output().await.ok().and_then(|it| serde_json::from_slice::<Link>(&it.stdout).ok())
            {
                return Ok((link.href.trim_end_matches('/').to_owned(), link.headers()));
            }
        }
        let url = served.remote.over_http().to_string();
        Ok((format!("{}.git/info/lfs", url.trim_suffix(".git")), self.credentials(standing, operation, served).await?))
    }

    pub(super) async fn lfs_batch(
        &self,
        standing: &Standing,
        served: &Served,
        sent: Request<Incoming>,
    ) -> Result<Response<Body>, Refusal> {
        let (remote, sent) = (&served.remote, rigs_forge::read(sent.into_body(), LARGEST_BATCH).await.map_err(failed)?);
        let batch: Batch =
            serde_json::from_slice(&sent).map_err(|_| Code::InvalidAction.because("the batch is malformed"))?;
        let (operation, actions) = match &*batch.operation {
            "download" => (Operation::Download, &[("download", Method::GET)][..]),
            "upload" => (Operation::Upload, &[("upload", Method::PUT), ("verify", Method::POST)][..]),
            _ => return Err(Code::InvalidAction.because("a batch is for `download` or `upload`")),
        };
        let (server, proof) = self
            .admit(standing, operation, remote, self.lfs_server(standing, served, operation, &batch.operation))
            .await?;
        let mut headers =
            HeaderMap::from_iter([ACCEPT, CONTENT_TYPE].map(|name| (name, HeaderValue::from_static(TYPE))));
        headers.extend(proof.clone());
        let onward =
            request(Method::POST, &format!("{server}/objects/batch"), headers, full(json!(batch).to_string()))?;
        let answer =
            rigs_forge::send(&standing.gate, &standing.reach(remote, &self.owner), onward).await.map_err(failed)?;
        if !answer.status().is_success() {
            return relayed(answer, remote);
        }
        let answer = rigs_forge::read(answer.into_body(), LARGEST_BATCH).await.map_err(failed)?;
        let Answer { objects } = serde_json::from_slice(&answer)
            .map_err(|_| Code::Failed.because(format!("{} is no Git LFS server", remote.host)))?;

        // Only now is it known which of them the forge lacks.
        let mut new: Vec<_> = objects
            .iter()
            .filter(|it| it.actions.as_ref().is_some_and(|it| !it.is_empty()))
            .map(|it| &it.object)
            .collect();
        if operation.writes() && !new.is_empty() {
            new.sort_by_key(|object| &object.oid);
            let bytes = new.iter().fold(0, |sum: u64, object| sum.saturating_add(object.size));
            let change = format!("store Git LFS objects ({}, of {bytes} bytes)", new.len());
            self.admit_change(standing, "lfs_store", remote, change, &json!(new).to_string()).await?;
        }
        let for_guest = |Answered { object, actions: links, error }: Answered| {
            let ticket = |(name, method): &(&str, Method)| {
                let link = links.as_ref()?.get(*name)?;
                let mut headers = link.headers();
                if !headers.contains_key(AUTHORIZATION) && has_same_origin(&link.href, &server) {
                    headers.extend(proof.clone());
                }
                let number = self.issue(Ticket {
                    remote: remote.clone(),
                    method: method.clone(),
                    url: link.href.clone(),
                    headers,
                    uses_left: USES,
                });
                Some((
                    name.to_string(),
                    json!({"href": format!("http://{HOST}{}/{TRANSFERS}{number}", remote.broker_path())}),
                ))
            };
            json!({"oid": object.oid, "size": object.size, "actions": actions.iter().filter_map(ticket).collect::<HashMap<_, _>>(), "error": error})
        };
        Ok(response(
            StatusCode::OK,
            TYPE,
            json!({"transfer": "basic", "objects": objects.into_iter().map(for_guest).collect::<Vec<_>>()}).to_string(),
        ))
    }

    fn issue(&self, ticket: Ticket) -> u64 {
        let mut tickets = self.tickets.lock().unwrap();
        let number = tickets.last_key_value().map_or(0, |(last, _)| last + 1);
        tickets.insert(number, ticket);
        if tickets.len() > MAX_TICKETS {
            tickets.pop_first();
        }
        number
    }

    pub(super) async fn lfs_transfer(
        &self,
        standing: &Standing,
        number: &str,
        sent: Request<Incoming>,
    ) -> Result<Response<Body>, Refusal> {
        let redeem = |number| {
            let mut tickets = self.tickets.lock().unwrap();
            let ticket = tickets.get_mut(&number).filter(|ticket| ticket.method == sent.method())?;
            ticket.uses_left = ticket.uses_left.checked_sub(1)?;
            Some(ticket.clone())
        };
        let ticket = number
            .parse()
            .ok()
            .and_then(redeem)
            .ok_or_else(|| Code::NotFound.because("the transfer has expired; run the command again"))?;
        let Ticket { remote, method, url, headers: proof, .. } = ticket;
        if method == Method::GET {
            return relayed(self.get(standing, &remote, &url, proof).await?.1, &remote);
        }
        let mut headers = only(sent.headers(), &[ACCEPT, CONTENT_LENGTH, CONTENT_TYPE]);
        headers.extend(proof);
        let onward = request(method, &url, headers, sent.into_body().map_err(Into::into).boxed_unsync())?;
        relayed(
            rigs_forge::send(&standing.gate, &standing.reach(&remote, &self.owner), onward).await.map_err(failed)?,
            &remote,
        )
    }
}
