//! The guard in front of the record API: roles, each agent's own slice of the records, and the marks of who made what.
//!
//! It knows the store only through that API. A write that needs a closer look is first sent as a dry run, which shows
//! the record that would result whatever form the request took; what is then stored is the record that was looked at.

mod agents;
mod hosts;
mod people;
mod vetting;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use rigs_access::Principal;
use rigs_access::records::{self, Slice, Verb};
use rigs_crds::HOST_ANNOTATION;
use rigs_records::{ApiError, Subject};
use serde_json::{Value, json};

use crate::Chokepoint;
use crate::refusal::{Code, Refusal};

/// How often a write is looked at again because a controller changed the record in between.
const ATTEMPTS: usize = 20;
const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub fn guarded(records: Router, chokepoint: Chokepoint) -> Router {
    records.route_layer(from_fn_with_state(chokepoint, async |State(chokepoint), request, next| {
        guard(chokepoint, request, next).await.unwrap_or_else(|refusal| *refusal)
    }))
}

type Outcome<T = Response> = Result<T, Box<Response>>;

fn refuse(refusal: impl IntoResponse) -> Box<Response> {
    refusal.into_response().into()
}

fn forbidden(why: String) -> Box<Response> {
    refuse(ApiError::new(StatusCode::FORBIDDEN, "Forbidden", why))
}

/// One request on its way through.
struct Visit {
    chokepoint: Chokepoint,
    who: Principal,
    subject: Subject,
    head: Parts,
    next: Next,
}

async fn guard(chokepoint: Chokepoint, request: Request, next: Next) -> Outcome {
    let (head, body) = request.into_parts();
    let who =
        head.extensions.get::<Principal>().cloned().ok_or_else(|| forbidden("nobody is authenticated".to_owned()))?;
    // What is about no kind is discovery, or nothing at all.
    let Some(subject) = Subject::of(&head).map_err(refuse)? else {
        return Ok(next.run(Request::from_parts(head, body)).await);
    };
    let verb = match (&head.method, subject.name.is_some() && !subject.watch) {
        (&Method::GET, true) => Verb::Get,
        (&Method::GET, false) => Verb::List,
        _ if subject.status => Verb::WriteStatus,
        (&Method::POST, _) => Verb::Create,
        (&Method::DELETE, _) if subject.name.is_some() => Verb::Delete,
        (&Method::DELETE, _) => Verb::DeleteAll,
        _ => Verb::Update,
    };
    let mut visit = Visit { chokepoint, who, subject, head, next };
    if let Err(why) = records::check(&visit.who, visit.subject.kind, verb, visit.subject.workspace.as_deref()) {
        return Err(if verb == Verb::Create { visit.turn_into_a_question(body, why).await } else { forbidden(why) });
    }
    let is_vetted = visit.who.is_agent() || ["Rig", "RigApproval", "RigImage"].contains(&visit.subject.kind.name);
    match (verb, records::slice(&visit.who, visit.subject.kind)) {
        (Verb::Get, Some(_)) => drop(visit.current().await?),
        (Verb::List, Some(slice)) => visit.narrow_to(&slice),
        (Verb::Create, _) if is_vetted || visit.listens_on().is_some() => return visit.create(read(body).await?).await,
        (Verb::Update, _) if is_vetted => return visit.update(read(body).await?).await,
        (Verb::Delete, Some(_)) => return visit.delete(read(body).await?).await,
        (Verb::Delete | Verb::DeleteAll, None) if visit.is_about_rigs() => {
            return visit.delete_as_person(read(body).await?).await;
        }
        _ => {}
    }
    let response = visit.next.run(Request::from_parts(visit.head, body)).await;
    // Actions go by the tokens and policies that this host has seen, and the next one may follow at once.
    if let (Some(fleet), Some(workspace)) = (visit.chokepoint.controllers.fleet(), &visit.subject.workspace)
        && !matches!(verb, Verb::Get | Verb::List)
    {
        fleet.catch_up(visit.subject.kind, workspace).await;
    }
    Ok(response)
}

async fn read(body: Body) -> Outcome<Bytes> {
    rigs_records::read_body(body).await.map_err(refuse)
}

/// A refusal is passed on as it is.
async fn record_in(response: Response) -> Outcome<(http::response::Parts, Value)> {
    if !response.status().is_success() {
        return Err(response.into());
    }
    let (head, body) = response.into_parts();
    let record =
        axum::body::to_bytes(body, usize::MAX).await.ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    Ok((head, record.ok_or_else(|| refuse(Code::Unavailable.because("the store's answer was not a record")))?))
}

fn with_query(head: &mut Parts, change: impl FnOnce(&mut Vec<(String, String)>)) {
    let mut pairs: Vec<_> =
        form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
    change(&mut pairs);
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    head.uri = format!("{}?{query}", head.uri.path()).parse().expect("the path was valid, and the query is encoded");
}

impl Visit {
    fn workspace(&self) -> &str {
        self.subject.workspace.as_deref().unwrap_or_default()
    }

    fn narrow_to(&mut self, slice: &Slice) {
        let (parameter, own) = slice.selector();
        with_query(&mut self.head, |pairs| {
            let asked = pairs
                .extract_if(.., |(name, _)| name == parameter)
                .map(|(_, terms)| terms)
                .filter(|terms| !terms.is_empty());
            let terms = [own].into_iter().chain(asked).collect::<Vec<_>>().join(",");
            pairs.push((parameter.to_owned(), terms));
        });
    }

    async fn send(&self, method: Method, body: Option<&Value>, adjust: impl FnOnce(&mut Parts)) -> Response {
        let mut head = self.head.clone();
        head.method = method;
        head.headers.remove(CONTENT_LENGTH);
        head.headers.insert(CONTENT_TYPE, JSON);
        adjust(&mut head);
        self.next.clone().run(Request::from_parts(head, body.map(Value::to_string).unwrap_or_default().into())).await
    }

    /// The record that the request names. One outside the principal's slice is refused.
    async fn current(&self) -> Outcome<Value> {
        let plainly = |head: &mut Parts| (head.headers.insert(ACCEPT, JSON), with_query(head, Vec::clear)).1;
        let (_, record) = record_in(self.send(Method::GET, None, plainly).await).await?;
        match records::slice(&self.who, self.subject.kind) {
            Some(slice) if !slice.holds(&record) => {
                Err(forbidden(format!("that {} is not {}'s", self.subject.kind.nouns().0, self.who.name)))
            }
            _ => Ok(record),
        }
    }

    /// The record that the request would leave.
    async fn rehearse(&self, body: &Bytes) -> Outcome<(http::response::Parts, Value)> {
        let mut head = self.head.clone();
        head.headers.insert(ACCEPT, JSON);
        with_query(&mut head, |pairs| pairs.push(("dryRun".to_owned(), "All".to_owned())));
        record_in(self.next.clone().run(Request::from_parts(head, body.clone().into())).await).await
    }

    async fn store(&self, method: Method, record: &Value, rehearsal: &http::response::Parts) -> Response {
        let mut response = self.send(method, Some(record), |_| {}).await;
        let warnings = rehearsal.headers.get_all(http::header::WARNING).into_iter().cloned();
        response.headers_mut().extend(warnings.map(|warning| (http::header::WARNING, warning)));
        response
    }

    async fn create(&self, body: Bytes) -> Outcome {
        let (rehearsal, mut record) = self.rehearse(&body).await?;
        self.refer_new_rig(&record).await.map_err(refuse)?;
        let permit = self.permit(None, Some(&record)).await.map_err(refuse)?;
        let _turn = self.chokepoint.creating.lock().await;
        self.vet_new(&mut record).await.map_err(refuse)?;
        self.listens_on().inspect(|host| record["metadata"]["annotations"][HOST_ANNOTATION] = json!(host));
        let spent = self.use_permit(permit).await.map_err(refuse)?;
        let response = self.store(Method::POST, &record, &rehearsal).await;
        self.record_creation(spent.filter(|_| response.status().is_success())).await;
        Ok(response)
    }

    async fn update(&self, body: Bytes) -> Outcome {
        let mut permitted = None;
        for _ in 0..ATTEMPTS {
            let (old, (rehearsal, mut new)) = (self.current().await?, self.rehearse(&body).await?);
            if old["metadata"]["resourceVersion"] != new["metadata"]["resourceVersion"] {
                continue;
            }
            self.vet_change(&old, &mut new).await.map_err(refuse)?;
            // A change of status in between does not make it another request.
            let change = json!([old["metadata"]["uid"], old["spec"], new["spec"]]);
            permitted.take_if(|(earlier, _)| *earlier != change);
            if permitted.is_none() {
                let permit = self.permit(Some(&old), Some(&new)).await.map_err(refuse)?;
                let leaves = self.admit_person(&old, Some(&new)).await.map_err(refuse)?;
                permitted = Some((change, (self.use_permit(permit).await.map_err(refuse)?, leaves)));
            }
            match self.store(Method::PUT, &new, &rehearsal).await {
                response if response.status() == StatusCode::CONFLICT => {}
                response => return Ok(response),
            }
        }
        Err(refuse(ApiError::new(StatusCode::CONFLICT, "Conflict", "the record keeps changing; try again")))
    }

    async fn delete_as_person(mut self, body: Bytes) -> Outcome {
        // Where there is a body, Kubernetes takes the options from that alone.
        if !body.is_empty() {
            self.subject.dry_run = serde_json::from_slice(&body).is_ok_and(|options| asks_for_dry_run(&options));
        }
        let as_json = |head: &mut Parts| drop(head.headers.insert(ACCEPT, JSON));
        let doomed = match self.subject.name {
            Some(_) => vec![self.current().await?],
            None => typed(&record_in(self.send(Method::GET, None, as_json).await).await?.1["items"]).map_err(refuse)?,
        };
        let mut _leaves = Vec::new();
        for record in &doomed {
            _leaves.extend(self.admit_person(record, None).await.map_err(refuse)?);
        }
        Ok(self.next.run(Request::from_parts(self.head, body.into())).await)
    }

    /// Only an agent's comes here. It cannot leave dependents behind, which would free them of their rig.
    async fn delete(&mut self, body: Bytes) -> Outcome {
        let (old, options) = (self.current().await?, serde_json::from_slice::<Value>(&body).unwrap_or_default());
        let uid = options["preconditions"]["uid"].as_str().map_or(old["metadata"]["uid"].clone(), Value::from);
        if uid != old["metadata"]["uid"] {
            return Err(refuse(ApiError::new(
                StatusCode::CONFLICT,
                "Conflict",
                "that is another record of the same name",
            )));
        }
        self.subject.dry_run |= asks_for_dry_run(&options);
        let permit = self.permit(Some(&old), None).await.map_err(refuse)?;
        let _spent = self.use_permit(permit).await.map_err(refuse)?;
        let options = json!({"preconditions": {"uid": uid}, "dryRun": self.subject.dry_run.then_some(["All"])});
        Ok(self.send(Method::DELETE, Some(&options), |head| with_query(head, Vec::clear)).await)
    }
}

fn asks_for_dry_run(options: &Value) -> bool {
    options["dryRun"].as_array().is_some_and(|modes| !modes.is_empty())
}

fn typed<T: serde::de::DeserializeOwned>(record: &Value) -> Result<T, Refusal> {
    T::deserialize(record).map_err(|error| Code::InvalidAction.because(format!("the record cannot be read: {error}")))
}
