//! The forms in which records are sent: whole, as metadata only, or as the rows of a table.

use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use rigs_crds::Kind;
use rigs_store::{Record, Revision};
use serde_json::{Value, json};

use crate::{ApiError, Result, events, table};

pub(crate) const META_VERSION: &str = "meta.k8s.io/v1";

#[derive(Clone, Copy)]
pub(crate) struct Presentation {
    kind: &'static Kind,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain(Extent),
    /// With this much of each record beside its cells.
    Table(Option<Extent>),
}

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Whole,
    Metadata,
}

impl Presentation {
    /// Takes the first form in the `Accept` header that can be served.
    pub fn negotiate(kind: &'static Kind, accept: &str, include_object: &str) -> Result<Self> {
        let beside_cells = match include_object {
            "None" => None,
            "Object" => Some(Extent::Whole),
            _ => Some(Extent::Metadata),
        };
        let form = accept.split(',').find_map(|offer| {
            let mut parts = offer.split(';').map(str::trim);
            let is_json = matches!(parts.next()?, "" | "*/*" | "application/*" | "application/json");
            let is_v1 = parts.clone().any(|part| part == "v=v1");
            match parts.find_map(|part| part.strip_prefix("as=")) {
                None if is_json => Some(Form::Plain(Extent::Whole)),
                Some("Table") if is_json && is_v1 => Some(Form::Table(beside_cells)),
                Some("PartialObjectMetadata" | "PartialObjectMetadataList") if is_json && is_v1 => {
                    Some(Form::Plain(Extent::Metadata))
                }
                _ => None,
            }
        });
        let refusal = || ApiError::new(StatusCode::NOT_ACCEPTABLE, "NotAcceptable", "only application/json is served");
        Ok(Self { kind, form: form.ok_or_else(refusal)? })
    }

    pub fn one(&self, record: &Record) -> Bytes {
        match self.form {
            Form::Plain(_) => self.item(record),
            Form::Table(_) => self.wrap(json!({"resourceVersion": record.revision.to_string()}), &[self.item(record)]),
        }
    }

    /// For a record that is not, or no longer, in the store.
    pub fn unstored(&self, record: Value) -> Bytes {
        let extent = if self.form == Form::Plain(Extent::Metadata) { Extent::Metadata } else { Extent::Whole };
        encode(&extent.of(record))
    }

    pub fn list(&self, records: &[Arc<Record>], revision: Revision, continue_token: Option<String>) -> Bytes {
        let metadata = json!({"resourceVersion": revision.to_string(), "continue": continue_token.unwrap_or_default()});
        self.wrap(metadata, &records.iter().map(|record| self.item(record)).collect::<Vec<_>>())
    }

    /// An object of this form that holds nothing but `metadata`.
    pub fn bookmark(&self, metadata: Value) -> Bytes {
        match self.form {
            Form::Table(_) => self.wrap(metadata, &[]),
            Form::Plain(_) => self
                .unstored(json!({"apiVersion": self.kind.api_version, "kind": self.kind.name, "metadata": metadata})),
        }
    }

    fn item(&self, record: &Record) -> Bytes {
        let value = || events::from_stored(self.kind, record.value());
        match self.form {
            Form::Plain(Extent::Whole) if !events::is_converted(self.kind) => record.json.clone(),
            Form::Plain(extent) => encode(&extent.of(value())),
            Form::Table(beside_cells) => {
                let value = value();
                let mut row = Value::from_iter([("cells", table::cells(self.kind, &value))]);
                row["object"] = beside_cells.map(|extent| extent.of(value)).into();
                encode(&row)
            }
        }
    }

    /// Joins encoded items without parsing them again.
    fn wrap(&self, metadata: Value, items: &[Bytes]) -> Bytes {
        let (version, kind, rest) = match self.form {
            Form::Plain(Extent::Whole) => {
                (self.kind.api_version, format!("{}List", self.kind.name), r#""items""#.into())
            }
            Form::Plain(Extent::Metadata) => (META_VERSION, "PartialObjectMetadataList".into(), r#""items""#.into()),
            Form::Table(_) => {
                (META_VERSION, "Table".into(), format!(r#""columnDefinitions":{},"rows""#, table::columns(self.kind)))
            }
        };
        let mut body =
            format!(r#"{{"apiVersion":"{version}","kind":"{kind}","metadata":{metadata},{rest}:["#).into_bytes();
        body.reserve_exact(items.iter().map(|item| item.len() + 1).sum::<usize>() + 2);
        for (index, item) in items.iter().enumerate() {
            body.extend((index > 0).then_some(b','));
            body.extend_from_slice(item);
        }
        body.extend_from_slice(b"]}");
        body.into()
    }
}

impl Extent {
    fn of(self, mut record: Value) -> Value {
        if self == Self::Whole {
            return record;
        }
        let mut partial = json!({"apiVersion": META_VERSION, "kind": "PartialObjectMetadata"});
        partial["metadata"] = record["metadata"].take();
        partial
    }
}

fn encode(value: &Value) -> Bytes {
    serde_json::to_vec(value).expect("a JSON value can be encoded").into()
}
