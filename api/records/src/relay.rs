//! Passes a request for records on to a cluster.
//!
//! The guard has judged the request as this crate reads it, and Kubernetes reads some differently: it takes the first
//! of two parameters, and ignores `watch` and selectors on a single record. So the request is written anew.

use std::collections::BTreeMap;

use axum::{
    body::Body,
    extract::{Request, State},
    response::Response,
};
use http::{
    HeaderValue, Method, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, WARNING},
    request::Parts,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rigs_crds::{Kind, WORKSPACE_LABEL};

use crate::{ApiError, Result, request::Call, write};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

pub(crate) async fn relay(State(cluster): State<kube::Client>, request: Request) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    let call = Call::parse(&head)?;
    let body = if head.method == Method::POST && call.kind == Kind::namespace() {
        head.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        as_workspace(write::read_record(&call, body).await?).to_string().into()
    } else {
        write::read_body(body).await?
    };
    let mut onward = http::Request::builder().method(&head.method).uri(target(&call, &head)?);
    for (name, value) in
        [ACCEPT, CONTENT_TYPE].into_iter().filter_map(|name| Some((name.clone(), head.headers.get(name)?)))
    {
        onward = onward.header(name, value);
    }
    let onward = onward.body(body.into()).map_err(|error| ApiError::bad_request(error.to_string()))?;
    let unavailable = |why: String| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable", why);
    let answer =
        cluster.send(onward).await.map_err(|error| unavailable(format!("cannot reach the cluster: {error}")))?;
    if answer.status() == StatusCode::UNAUTHORIZED {
        return Err(unavailable("the cluster refuses the daemon's credential; renew it in its kubeconfig".to_owned()));
    }
    let (answer, body) = answer.into_parts();
    let mut response = Response::new(Body::new(body));
    *response.status_mut() = answer.status;
    for name in [CONTENT_TYPE, RETRY_AFTER, WARNING] {
        response.headers_mut().extend(answer.headers.get_all(&name).iter().map(|value| (name.clone(), value.clone())));
    }
    Ok(response)
}

/// What is malformed is left for the cluster to refuse.
fn as_workspace(mut namespace: serde_json::Value) -> serde_json::Value {
    if namespace["metadata"].is_object() {
        json_patch::merge(&mut namespace, &serde_json::json!({"metadata": {"labels": {WORKSPACE_LABEL: "true"}}}));
    }
    namespace
}

fn target(call: &Call, head: &Parts) -> Result<String> {
    let given = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned();
    let mut query: BTreeMap<_, _> = given.filter(|(name, value)| name != "watch" && !value.is_empty()).collect();
    let mut name = call.name.as_deref();
    if [name, call.namespace.as_deref()].iter().flatten().any(|segment| [".", ".."].contains(segment)) {
        return Err(ApiError::no_such_path());
    }
    if head.method != Method::GET {
        query.entry("fieldValidation".to_owned()).or_insert("Strict".to_owned());
    } else if call.options.watch {
        query.insert("watch".to_owned(), "true".to_owned());
        let terms =
            query.remove("fieldSelector").into_iter().chain(name.take().map(|it| format!("metadata.name={it}")));
        query.insert("fieldSelector".to_owned(), terms.collect::<Vec<_>>().join(","));
    }
    let encode = |segment| utf8_percent_encode(segment, SEGMENT).to_string();
    let mut path = call.kind.collection_path(call.namespace.as_deref().map(encode).as_deref());
    if let Some(name) = name {
        path += &format!("/{}{}", encode(name), if call.status { "/status" } else { "" });
    }
    Ok(form_urlencoded::Serializer::for_suffix(format!("{path}?"), path.len() + 1).extend_pairs(query).finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    const RIGS: &str = "/apis/rigs.dev/v1alpha1/namespaces/team/rigs";

    fn relayed(uri: &str) -> Option<String> {
        let (head, ()) = http::Request::get(uri).body(()).unwrap().into_parts();
        Call::parse(&head).and_then(|call| target(&call, &head)).ok()
    }

    #[test]
    fn a_watch_of_one_record_keeps_its_selector_however_it_is_spelt() {
        let asked = format!("{RIGS}/dev?watch=false&watch=1&fieldSelector=spec.conversation%3Dmine");
        let selector = "spec.conversation%3Dmine%2Cmetadata.name%3Ddev";
        assert_eq!(relayed(&asked), Some(format!("{RIGS}?fieldSelector={selector}&watch=true")));
    }

    #[test]
    fn no_path_leads_to_another_kind_or_workspace() {
        for path in
            ["/api/v1/namespaces/team/secrets", "/api/v1/nodes", &format!("{RIGS}/%2e%2e"), &format!("{RIGS}/a%2fb")]
        {
            assert_eq!(relayed(path), None, "{path}");
        }
        assert_eq!(relayed(&format!("{RIGS}/a%3Fb%252f")), Some(format!("{RIGS}/a%3Fb%252f?")));
    }
}
