//! Get and list. The pages of a list all show the store as it was at the first.

use axum::response::Response;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::StatusCode;
use rigs_store::{Key, Revision, Store};

use crate::{ApiError, Result, json_response, request::Call};

pub(crate) fn get(store: &Store, call: &Call) -> Result<Response> {
    let record = store.read().get(&call.key()).ok_or_else(|| ApiError::not_found(call.kind, call.name()))?;
    Ok(json_response(StatusCode::OK, call.presentation.one(&record)))
}

pub(crate) fn list(store: &Store, call: &Call) -> Result<Response> {
    let options = &call.options;
    let resumed = options.continue_token.as_deref().map(|token| decode_token(call, token)).transpose()?;
    let view = store.read();
    let asked = resumed.as_ref().map(|(revision, _)| *revision).or(options.revision);
    if let Some(asked) = asked.filter(|asked| *asked > view.revision()) {
        return Err(ApiError::from_the_future(asked, view.revision()));
    }
    let revision = asked.filter(|_| resumed.is_some() || options.exact_revision).unwrap_or(view.revision());
    let (after, limit) = (resumed.as_ref().map(|(_, key)| key), options.limit.unwrap_or(usize::MAX));
    let page = view.list(&call.prefix(), revision, after, limit, |record| call.selector.matches(record))?;
    drop(view);

    let token = page.records.last().filter(|_| page.more).map(|last| encode_token(revision, &last.key));
    Ok(json_response(StatusCode::OK, call.presentation.list(&page.records, revision, token)))
}

fn encode_token(revision: Revision, last: &Key) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(format!("{revision}/{}/{}", last.namespace(), last.name()))
}

fn decode_token(call: &Call, token: &str) -> Result<(Revision, Key)> {
    let decode = || {
        let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
        let (revision, rest) = text.split_once('/')?;
        let (namespace, name) = rest.split_once('/')?;
        Some((revision.parse().ok()?, Key::new(call.kind.plural, namespace, name)))
    };
    decode()
        .filter(|(_, key)| call.prefix().covers(key))
        .ok_or_else(|| ApiError::bad_request("the continue token is not one of this list; list again without it"))
}
