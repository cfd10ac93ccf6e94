//! The credential broker: a guest's git asks it, and it asks the forge with a credential added. Nothing that proves
//! anything to a forge goes back.
//!
//! Each rig has one, which only its own gate leads to and which ends when the rig begins to close.

mod http;
mod lfs;
mod rules;
mod ssh;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use ::http::HeaderMap;
use futures::StreamExt;
use kube::Api;
use rigs_access::Principal;
use rigs_crds::{GithubApp, Rig, RigHost};
use rigs_driver::{Driver, Id, Owner};
use rigs_forge::{Installation, Reach, Token};
use rigs_gate::{Call, Gate, Host};
use rigs_git::{Remote, Served};
use rigs_verbs::Effect;
use rigs_worktree::broker::SSH_PORT;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use self::rules::{Credential, Operation, RateLimit};
use crate::Chokepoint;
use crate::chokepoint::{Intent, check_live};
use crate::refusal::{Code, Refusal};
use crate::target::Named;

/// More wait their turn.
const CONNECTIONS: usize = 64;

struct Broker {
    door: Chokepoint,
    id: Id,
    owner: Owner,
    rate: Mutex<RateLimit>,
    /// By remote, and by whether they may write.
    tokens: tokio::sync::Mutex<HashMap<(Remote, bool), Token>>,
    exchanges: http::Exchanges,
    tickets: lfs::Tickets,
}

/// The rig as it is at the moment of one request.
struct Standing {
    rig: Rig,
    gate: Gate,
    remotes: Vec<Served>,
}

impl Chokepoint {
    pub async fn serve_broker(self, id: Id, owner: Owner, mut calls: mpsc::Receiver<Call>) {
        let (rate, tokens, exchanges, tickets) = Default::default();
        let broker = Arc::new(Broker { door: self, id, owner, rate, tokens, exchanges, tickets });
        let serve = async |Call { port, stream }| match port {
            SSH_PORT => _ = broker.serve_ssh(stream).await,
            _ => broker.clone().serve_http(stream).await,
        };
        futures::stream::poll_fn(|context| calls.poll_recv(context)).for_each_concurrent(CONNECTIONS, serve).await;
    }
}

fn failed(error: anyhow::Error) -> Refusal {
    Code::Failed.because(format!("{error:#}"))
}

impl Standing {
    fn reach<'a>(&'a self, forge: &'a Remote, owner: &'a Owner) -> impl Reach + 'a {
        move |host: &Host, port| {
            let is_the_forge = Host::parse(&forge.host).as_ref() == Some(host);
            let by_rule = self.gate.policy().and_then(|policy| policy.decide(host, port).ok());
            rules::route(by_rule, self.rig.spec.egress_baseline(), is_the_forge).ok_or_else(|| {
                anyhow::anyhow!(
                    "no rule lets this rig reach {host}:{port}; `rigctl allow {} {host}:{port}` adds one",
                    owner.as_arguments()
                )
            })
        }
    }
}

impl Broker {
    fn is_its_secret(&self, secret: &str) -> bool {
        self.door.driver.secret(&self.id).is_some_and(|own| rigs_access::digest(&own) == rigs_access::digest(secret))
    }

    async fn standing(&self) -> Result<Standing, Refusal> {
        let (named, gone) = (Named { workspace: self.owner.workspace.clone(), rig: self.owner.name.clone() }, || {
            Code::RigClosed.because("the rig is closed")
        });
        let rig =
            self.door.find(&named).await?.filter(|rig| rigs_controllers::id_of(rig) == self.id).ok_or_else(gone)?;
        check_live(&rig)?;
        let remotes =
            self.door.driver.work(&self.id).project().map_err(failed)?.iter().flat_map(|it| it.remotes()).collect();
        Ok(Standing { rig, gate: self.door.driver.network(&self.id).ok_or_else(gone)?.gate, remotes })
    }

    /// Every operation starts here: the rate, the right to write, egress, and the audit row. `prepare` runs in between.
    async fn admit<T>(
        &self,
        standing: &Standing,
        operation: Operation,
        remote: &Remote,
        prepare: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        let within_rate = self.rate.lock().unwrap().take(Instant::now());
        let outcome = async {
            within_rate.map_err(|_| Code::OverTheRate.because(rules::OVER_THE_RATE))?;
            rules::check_right(operation, &standing.rig.opener()).map_err(|why| Code::Denied.because(why))?;
            let host =
                Host::parse(&remote.host).ok_or_else(|| Code::Denied.because("the remote's host is not valid"))?;
            standing.reach(remote, &self.owner)(&host, remote.port())
                .map_err(|why| Code::Denied.because(why.to_string()))?;
            prepare.await
        };
        match within_rate {
            // A guest must not be able to fill the log.
            Err(rules::Excess::Further) => outcome.await,
            _ => self.record(standing, operation.verb(), json!({"remote": remote.to_string()}), outcome.await).await,
        }
    }

    async fn record<T>(
        &self,
        standing: &Standing,
        verb: &str,
        redacted: Value,
        outcome: Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let (who, intent) =
            (Principal::opener_of(&standing.rig), Intent { redacted, ..Intent::plain(verb, Effect::Observes) });
        match outcome {
            Ok(value) => self.door.write_row(&who, &standing.rig, &intent, "ok").await.map(|_| value),
            Err(refusal) => Err(self.door.record_refusal(&who, &standing.rig, &intent, refusal).await),
        }
    }

    /// For the change itself, once it is known. `exact` is all that an approval is good for.
    async fn admit_change(
        &self,
        standing: &Standing,
        verb: &str,
        remote: &Remote,
        change: String,
        exact: &str,
    ) -> Result<(), Refusal> {
        let mut detail = json!({"remote": remote.to_string(), "change": change});
        let approved = match self.door.driver.work(&self.id).is_marked() {
            true => self
                .door
                .ask_opener(
                    &standing.rig,
                    format!("push to {remote}, from a rig in which an agent or another person has acted: {change}"),
                    &format!("{remote} {exact}"),
                )
                .await
                .map(Some),
            false => Ok(None),
        };
        approved.iter().flatten().for_each(|person| detail["approvedBy"] = json!(person));
        self.record(standing, verb, detail, approved.map(drop)).await
    }

    async fn app_for(&self, remote: &Remote) -> Result<Option<GithubApp>, Refusal> {
        let host = Api::<RigHost>::all(self.door.records.clone()).get(self.door.controllers.host_name()).await?;
        Ok(host.spec.github_apps.into_iter().find(|app| app.host().eq_ignore_ascii_case(&remote.host)))
    }

    /// The headers that prove the rig's access to an HTTP remote.
    async fn credentials(
        &self,
        standing: &Standing,
        operation: Operation,
        served: &Served,
    ) -> Result<HeaderMap, Refusal> {
        let (remote, opener) = (served.remote.over_http(), standing.rig.opener());
        let app = self.app_for(&remote).await?;
        let login = app.as_ref().and_then(|app| app.login_of(&self.owner.workspace, &opener));
        for credential in rules::credentials(operation, &opener, login.is_some()) {
            match (credential, &app) {
                (Credential::App, Some(app)) => {
                    let (mut tokens, key) = (self.tokens.lock().await, (remote.clone(), operation.writes()));
                    if !tokens.get(&key).is_some_and(Token::is_usable) {
                        let Some(installed) =
                            Installation::find(app, &standing.gate, &remote.path).await.map_err(failed)?
                        else {
                            continue;
                        };
                        tokens.insert(key.clone(), installed.token(operation.writes()).await.map_err(failed)?);
                    }
                    if let Some(login) = login.filter(|_| operation.writes()) {
                        tokens[&key]
                            .check_writer(login)
                            .await
                            .map_err(|why| Code::Denied.because(format!("{why:#}")))?;
                    }
                    return Ok(tokens[&key].headers());
                }
                (Credential::App, None) => {}
                (Credential::Own, _) => return Ok(rigs_forge::http_credentials(served).await),
                (Credential::None, _) => return Ok(HeaderMap::new()),
            }
        }
        Err(Code::Denied.because(format!(
            "{} has no access of their own to {remote}; the host's owner can add a GitHub App with their login to the RigHost",
            opener.name
        )))
    }
}
