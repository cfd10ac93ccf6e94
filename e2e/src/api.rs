//! A plain HTTPS client of the Kubernetes API, the same for the daemon and for a real API server.

use std::io::{BufRead, BufReader, Lines};

use serde_json::Value;
use ureq::{
    Agent, Body, BodyReader,
    http::{HeaderMap, Request, Response},
    tls::{PemItem, RootCerts, TlsConfig, parse_pem},
};

pub const JSON: &str = "application/json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const JSON_PATCH: &str = "application/json-patch+json";

/// Keeps its connections open.
#[derive(Clone)]
pub struct Api {
    agent: Agent,
    pub url: String,
    pub token: String,
}

#[derive(Debug)]
pub struct Answer {
    pub code: u16,
    pub headers: HeaderMap,
    /// Null if it is not JSON.
    pub body: Value,
}

impl Answer {
    /// Asserts the status code, and returns the body.
    #[track_caller]
    pub fn expect(self, code: u16) -> Value {
        assert_eq!(self.code, code, "{}", self.body);
        self.body
    }
}

impl Api {
    pub fn new(url: &str, trusted_pem: &str, token: &str) -> Self {
        let certificates = parse_pem(trusted_pem.as_bytes()).filter_map(|item| match item {
            Ok(PemItem::Certificate(certificate)) => Some(certificate),
            _ => None,
        });
        #[allow(deprecated, reason = "it is what the product uses")]
        let provider = tokio_rustls::rustls::crypto::ring::default_provider().into();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider)
            .root_certs(RootCerts::from(certificates))
            .build();
        let config = Agent::config_builder().tls_config(tls).proxy(None).http_status_as_error(false);
        Self { agent: config.max_idle_connections_per_host(10).build().into(), url: url.into(), token: token.into() }
    }

    /// `media_type` is what a GET accepts, or what any other method sends.
    pub fn send(&self, method: &str, path: &str, media_type: &str, body: &[u8]) -> Result<Response<Body>, ureq::Error> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = request.header("authorization", format!("Bearer {}", self.token));
        match method {
            "GET" => self.agent.run(request.header("accept", media_type).body(())?),
            _ => self.agent.run(request.header("content-type", media_type).body(body)?),
        }
    }

    /// Fails only if the connection does.
    pub fn try_call(&self, method: &str, path: &str, media_type: &str, body: &[u8]) -> Result<Answer, ureq::Error> {
        let (head, body) = self.send(method, path, media_type, body)?.into_parts();
        let body = serde_json::from_slice(&body.into_with_config().read_to_vec()?).unwrap_or_default();
        Ok(Answer { code: head.status.as_u16(), headers: head.headers, body })
    }

    #[track_caller]
    pub fn call(&self, method: &str, path: &str, media_type: &str, body: &Value) -> Answer {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.try_call(method, path, media_type, body.as_bytes()).expect("the server answers")
    }

    pub fn get(&self, path: &str) -> Answer {
        self.call("GET", path, JSON, &Value::Null)
    }

    pub fn post(&self, path: &str, record: &Value) -> Answer {
        self.call("POST", path, JSON, record)
    }

    pub fn put(&self, path: &str, record: &Value) -> Answer {
        self.call("PUT", path, JSON, record)
    }

    pub fn merge(&self, path: &str, patch: &Value) -> Answer {
        self.call("PATCH", path, MERGE_PATCH, patch)
    }

    pub fn delete(&self, path: &str) -> Answer {
        self.call("DELETE", path, JSON, &Value::Null)
    }

    /// The events of a watch, until its connection ends. `query` goes on after `?watch=true&`.
    pub fn try_watch(&self, collection: &str, query: &str) -> Result<Events, ureq::Error> {
        let response = self.send("GET", &format!("{collection}?watch=true&{query}"), JSON, &[])?;
        assert_eq!(response.status(), 200, "{:?}", response.into_body().read_to_string());
        Ok(Events(BufReader::new(response.into_body().into_reader()).lines()))
    }

    /// A watch that the server ends in time, so that a missing event fails a test rather than hanging it.
    pub fn watch(&self, collection: &str, query: &str) -> Events {
        self.try_watch(collection, &format!("{query}&timeoutSeconds={}", crate::PATIENCE.as_secs())).unwrap()
    }
}

pub struct Events(pub Lines<BufReader<BodyReader<'static>>>);

impl Iterator for Events {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        // A connection that breaks can leave half a line.
        serde_json::from_str(&self.0.next()?.ok()?).ok()
    }
}

/// The URL path of the records of one of our kinds in a workspace.
pub fn collection(workspace: &str, plural: &str) -> String {
    format!("/apis/rigs.dev/v1alpha1/namespaces/{workspace}/{plural}")
}

pub fn record(kind: &str, name: &str, spec: Value) -> Value {
    serde_json::json!({"apiVersion": "rigs.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn name_of(record: &Value) -> &str {
    record["metadata"]["name"].as_str().unwrap_or_default()
}

#[track_caller]
pub fn version_of(record: &Value) -> u64 {
    record["metadata"]["resourceVersion"].as_str().and_then(|version| version.parse().ok()).expect("a resource version")
}
