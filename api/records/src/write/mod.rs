//! Create, replace, patch and delete. Each is one transaction, with whatever it sets off.

mod admission;
mod body;
mod cascade;
mod deletion;
mod lifecycle;
mod patch;
mod protobuf;

use axum::{body::Body, response::Response};
pub use body::read as read_body;
pub(crate) use body::read_record;
use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode, header::WARNING};
pub(crate) use patch::{JSON_PATCH, MERGE_PATCH};
use rigs_crds::{DEFAULT_WORKSPACE, Kind};
use rigs_store::{Key, Record, Store, Transaction};
use serde_json::{Value, json};

use self::{admission::Admitted, deletion::DeleteOptions, patch::Patch};
use crate::{ApiError, Result, error, events, json_response, limits, request::Call};

pub(crate) async fn create(store: &Store, call: Call, body: Body) -> Result<Response> {
    let Admitted { record, warnings } = admission::admit_new(&call, read_record(&call, body).await?)?;
    let answer = transact(store, call, move |transaction, call| {
        let name = record["metadata"]["name"].as_str().unwrap_or_default();
        let key = Key::new(call.kind.plural, call.namespace(), name);
        check_workspace(transaction, call, name)?;
        if transaction.get(&key).is_some() {
            return Err(ApiError::already_exists(call.kind, name));
        }
        if call.kind.plural == Kind::event().plural {
            events::make_room(transaction)?;
        }
        if transaction.total_count() >= limits::RECORDS {
            let why = format_args!("the store holds its limit of {} records; delete some", limits::RECORDS);
            return Err(ApiError::forbidden(call.kind, name, why));
        }
        save(transaction, call, &key, record)
    });
    Ok(respond(StatusCode::CREATED, answer.await?, &warnings))
}

pub(crate) async fn replace(store: &Store, call: Call, body: Body) -> Result<Response> {
    let record = read_record(&call, body).await?;
    update(store, call, Method::PUT, move |_| Ok(record)).await
}

pub(crate) async fn patch(store: &Store, call: Call, body: Body) -> Result<Response> {
    let patch = Patch::read(&call, body).await?;
    update(store, call, Method::PATCH, move |old| patch.apply(old.clone())).await
}

async fn update(
    store: &Store,
    call: Call,
    method: Method,
    propose: impl FnOnce(&Value) -> Result<Value> + Send + 'static,
) -> Result<Response> {
    let updated = transact(store, call, move |transaction, call| {
        let stored = existing(transaction, call)?;
        let old = events::from_stored(call.kind, stored.value());
        let Admitted { record, warnings } = admission::admit_change(call, &method, &old, propose(&old)?)?;
        let answer = if record == old {
            call.presentation.one(&stored)
        } else if lifecycle::is_released(transaction, &stored.key, &record) {
            cascade::remove(transaction, &stored)?;
            call.presentation.unstored(record)
        } else {
            let answer = save(transaction, call, &stored.key, record)?;
            cascade::review_owners(transaction, &stored.key, &old)?;
            answer
        };
        Ok((answer, warnings))
    });
    let (answer, warnings) = updated.await?;
    Ok(respond(StatusCode::OK, answer, &warnings))
}

pub(crate) async fn delete(store: &Store, mut call: Call, body: Body) -> Result<Response> {
    let options = DeleteOptions::read(&mut call, body).await?;
    if call.kind == Kind::namespace() && call.name() == DEFAULT_WORKSPACE {
        return Err(ApiError::forbidden(call.kind, call.name(), "the default workspace cannot be deleted"));
    }
    if let Some(gone) = deletion::just_went_with_its_workspace(&store.read(), &call.key()) {
        return Ok(json_response(StatusCode::OK, deleted(&call, &gone)));
    }
    let answer = transact(store, call, move |transaction, call| {
        let stored = existing(transaction, call)?;
        let marked = deletion::delete(transaction, call.kind, &stored, &options)?;
        Ok(marked.map_or_else(|| deleted(call, &stored), |marked| call.presentation.one(&marked)))
    });
    Ok(json_response(StatusCode::OK, answer.await?))
}

fn deleted(call: &Call, record: &Record) -> Bytes {
    let mut details = error::details(call.kind, call.name());
    details["uid"] = record.value()["metadata"]["uid"].take();
    let status = json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success", "details": details});
    status.to_string().into()
}

pub(crate) async fn delete_collection(store: &Store, mut call: Call, body: Body) -> Result<Response> {
    if call.kind == Kind::namespace() {
        return Err(ApiError::method_not_allowed(&Method::DELETE));
    }
    let options = DeleteOptions::read(&mut call, body).await?;
    let revision = store.read().revision();
    let answer = transact(store, call, move |transaction, call| {
        let chosen: Vec<_> =
            transaction.list(&call.prefix()).filter(|record| call.selector.matches(record)).cloned().collect();
        for record in &chosen {
            // An earlier one may have owned it.
            if let Some(record) = transaction.get(&record.key) {
                deletion::delete(transaction, call.kind, &record, &options)?;
            }
        }
        Ok(call.presentation.list(&chosen, revision, None))
    });
    Ok(json_response(StatusCode::OK, answer.await?))
}

async fn transact<T: Send + 'static>(
    store: &Store,
    call: Call,
    work: impl FnOnce(&mut Transaction, &Call) -> Result<T> + Send + 'static,
) -> Result<T> {
    let transact = move |transaction: &mut Transaction| {
        let answer = work(transaction, &call);
        if call.options.dry_run {
            transaction.roll_back();
        }
        answer
    };
    store.write(transact).await
}

fn existing(transaction: &Transaction, call: &Call) -> Result<std::sync::Arc<Record>> {
    transaction.get(&call.key()).ok_or_else(|| ApiError::not_found(call.kind, call.name()))
}

fn check_workspace(transaction: &Transaction, call: &Call, name: &str) -> Result<()> {
    let Some(workspace) = &call.namespace else { return Ok(()) };
    match transaction.get(&lifecycle::workspace_key(workspace)) {
        None => Err(ApiError::not_found(Kind::namespace(), workspace)),
        Some(record) if lifecycle::is_deleting(&record.value()) => {
            Err(ApiError::forbidden(call.kind, name, format_args!("the workspace {workspace} is being deleted")))
        }
        Some(_) => Ok(()),
    }
}

/// Stores an admitted record, and returns the answer to its writer.
fn save(transaction: &mut Transaction, call: &Call, key: &Key, record: Value) -> Result<Bytes> {
    // A dry run must not show a resource version that will be given to another write.
    let dry_answer = call.options.dry_run.then(|| call.presentation.unstored(record.clone()));
    let needs_review = lifecycle::needs_review(&record);
    let bytes_before = transaction.total_bytes();
    let stored = transaction.put(key, events::to_stored(call.kind, record))?;
    if stored.json.len() > limits::RECORD_BYTES {
        return Err(body::too_large());
    }
    // A full store still lets controllers report, so that what fills it can be closed and deleted.
    if transaction.total_bytes() > bytes_before.max(limits::STORE_BYTES) && !call.status {
        let why = format_args!("the store holds its limit of {} MiB; delete some records", limits::STORE_BYTES >> 20);
        return Err(ApiError::forbidden(call.kind, key.name(), why));
    }
    if needs_review {
        cascade::review(transaction, [key.clone()])?;
    }
    Ok(dry_answer.unwrap_or_else(|| call.presentation.one(&stored)))
}

fn respond(status: StatusCode, body: Bytes, warnings: &[String]) -> Response {
    let mut response = json_response(status, body);
    for warning in warnings {
        if let Ok(value) = HeaderValue::try_from(format!("299 - {warning:?}")) {
            response.headers_mut().append(WARNING, value);
        }
    }
    response
}
