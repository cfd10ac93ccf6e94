//! `kubectl create namespace` sends protobuf, and has no fallback. This decodes that one message.
//!
//! The field numbers are those of `generated.proto` in `k8s.io/apimachinery` and `k8s.io/api`.

use std::collections::BTreeMap;

use prost::Message;
use serde_json::{Value, json};

use crate::{ApiError, Result};

pub(super) const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";

#[derive(Message)]
struct Envelope {
    #[prost(message, required, tag = 2)]
    raw: Namespace,
}

#[derive(Message)]
struct Namespace {
    #[prost(message, required, tag = 1)]
    metadata: Metadata,
}

#[derive(Message)]
struct Metadata {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, tag = 2)]
    generate_name: String,
    #[prost(btree_map = "string, string", tag = 11)]
    labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = 12)]
    annotations: BTreeMap<String, String>,
    #[prost(bytes, repeated, tag = 13)]
    owner_references: Vec<Vec<u8>>,
    #[prost(string, repeated, tag = 14)]
    finalizers: Vec<String>,
}

pub(super) fn decode_new_namespace(bytes: &[u8]) -> Result<Value> {
    let envelope = bytes.strip_prefix(MAGIC).and_then(|message| Envelope::decode(message).ok());
    let envelope = envelope.ok_or_else(|| ApiError::bad_request("the body is not a Namespace in protobuf"))?;
    let Metadata { name, generate_name, labels, annotations, owner_references, finalizers } = envelope.raw.metadata;
    if !owner_references.is_empty() {
        return Err(ApiError::unsupported_media("owner references are not read from protobuf; send application/json"));
    }
    Ok(json!({"metadata": {
        "name": name,
        "generateName": generate_name,
        "labels": labels,
        "annotations": annotations,
        "finalizers": finalizers,
    }}))
}
