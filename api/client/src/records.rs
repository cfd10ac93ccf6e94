//! The verbs of the record API, for typed records and plain JSON alike.

use bytes::Bytes;
use http::{
    Method, Request,
    header::{ACCEPT, CONTENT_TYPE},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rigs_crds::Kind;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{Client, Error, Result, Watch, full};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
const JSON: &str = "application/json";
const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";

/// The records of one kind, in one workspace or in all.
#[derive(Clone)]
pub struct Collection {
    client: Client,
    path: String,
    dry_run: bool,
}

/// Which records to list or watch, and in what form.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub labels: Option<String>,
    pub fields: Option<String>,
    /// For a watch, the resource version to go on from. Without it, every record first arrives as added.
    pub after: Option<String>,
    /// Asks for a Kubernetes `Table` whose rows hold this much of each record: `None`, `Metadata` or `Object`.
    pub table: Option<&'static str>,
}

impl Query {
    pub fn named(name: &str) -> Self {
        Self { fields: Some(format!("metadata.name={name}")), ..Self::default() }
    }
}

/// The path of one of a rig's routes outside the record API, such as `exec`.
pub fn rig_path(workspace: &str, rig: &str, route: &str) -> String {
    route_path(workspace, "rigs", rig, route)
}

pub fn conversation_path(workspace: &str, conversation: &str, route: &str) -> String {
    route_path(workspace, "conversations", conversation, route)
}

fn route_path(workspace: &str, plural: &str, name: &str, route: &str) -> String {
    let [workspace, name] = [workspace, name].map(|name| utf8_percent_encode(name, SEGMENT));
    format!("/v1/workspaces/{workspace}/{plural}/{name}/{route}")
}

impl Client {
    pub fn records(&self, kind: &Kind, workspace: Option<&str>) -> Collection {
        let workspace = workspace.map(|name| utf8_percent_encode(name, SEGMENT).to_string());
        Collection { client: self.clone(), path: kind.collection_path(workspace.as_deref()), dry_run: false }
    }
}

impl Collection {
    /// Has the server check writes and answer as usual, but store nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.call(self.request(Method::GET, Some(name), &[], JSON, Bytes::new())).await
    }

    pub async fn find<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        match self.get(name).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => found.map(Some),
        }
    }

    /// The whole answer to a list: a list object, or a table.
    pub async fn list<T: DeserializeOwned>(&self, query: &Query) -> Result<T> {
        self.call(self.read_request(query, None)).await
    }

    pub async fn items<T: DeserializeOwned>(&self, query: &Query) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Vec<T>,
        }
        self.list(query).await.map(|list: List<T>| list.items)
    }

    pub async fn watch(&self, query: &Query) -> Result<Watch> {
        let mut retries = 0..crate::connection::RATE_LIMIT_RETRIES;
        loop {
            match self.client.stream(self.read_request(query, Some("true"))?.map(full)).await {
                // A cluster also says this while its caches fill.
                Err(error)
                    if error.status() == Some(http::StatusCode::TOO_MANY_REQUESTS) && retries.next().is_some() =>
                {
                    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                }
                response => return Ok(Watch::new(response?.into_body())),
            }
        }
    }

    pub async fn create<T: Serialize + DeserializeOwned>(&self, record: &T) -> Result<T> {
        self.write(Method::POST, None, JSON, record).await
    }

    /// Applies a JSON merge patch.
    pub async fn patch<T: DeserializeOwned>(&self, name: &str, patch: &Value) -> Result<T> {
        self.write(Method::PATCH, Some(name), "application/merge-patch+json", patch).await
    }

    /// Starts the deletion, of the record with this `uid` only if one is given. Returns the record if it is still held.
    pub async fn delete(&self, name: &str, uid: Option<&str>) -> Result<Option<Value>> {
        let options = json!({"preconditions": {"uid": uid}, "dryRun": self.dry_run.then_some(["All"])});
        let answer: Value = self.write(Method::DELETE, Some(name), JSON, &options).await?;
        Ok((answer["kind"] != "Status").then_some(answer))
    }

    async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        name: Option<&str>,
        content_type: &'static str,
        body: &impl Serialize,
    ) -> Result<T> {
        let parameters = [("fieldValidation", Some("Strict")), ("dryRun", self.dry_run.then_some("All"))];
        self.call(self.request(method, name, &parameters, content_type, serde_json::to_vec(body)?.into())).await
    }

    async fn call<T: DeserializeOwned>(&self, request: Result<Request<Bytes>>) -> Result<T> {
        Ok(serde_json::from_slice(&self.client.call(request?).await?)?)
    }

    fn read_request(&self, query: &Query, watch: Option<&str>) -> Result<Request<Bytes>> {
        let parameters = [
            ("watch", watch),
            ("labelSelector", query.labels.as_deref()),
            ("fieldSelector", query.fields.as_deref()),
            ("resourceVersion", query.after.as_deref()),
            ("includeObject", query.table),
        ];
        self.request(Method::GET, None, &parameters, query.table.map_or(JSON, |_| TABLE), Bytes::new())
    }

    /// `media_type` is what a read accepts, or what a write sends.
    fn request(
        &self,
        method: Method,
        name: Option<&str>,
        parameters: &[(&str, Option<&str>)],
        media_type: &'static str,
        body: Bytes,
    ) -> Result<Request<Bytes>> {
        // An empty name must not come to mean the whole collection.
        let name = name.map(|name| if name.is_empty() { " " } else { name });
        let name = name.map(|name| format!("/{}", utf8_percent_encode(name, SEGMENT))).unwrap_or_default();
        let given = parameters.iter().filter_map(|(name, value)| Some((name, (*value)?)));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
        let header = if method == Method::GET { ACCEPT } else { CONTENT_TYPE };
        let request = Request::builder().method(method).uri(format!("{}{name}?{query}", self.path));
        request.header(header, media_type).body(body).map_err(Error::Request)
    }
}
