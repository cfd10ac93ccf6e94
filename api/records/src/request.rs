//! Reads a request's path, query and headers into a [`Call`].

use std::str::FromStr;

use http::{
    header::{ACCEPT, CONTENT_TYPE},
    request::Parts,
};
use percent_encoding::percent_decode_str;
use rigs_crds::Kind;
use rigs_store::{Key, Prefix, Revision};

use crate::{ApiError, Result, presentation::Presentation, selector::Selector};

/// What a request is about, and how it wants to be answered.
pub(crate) struct Call {
    pub kind: &'static Kind,
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// Whether it is for the status subresource.
    pub status: bool,
    pub options: Options,
    pub selector: Selector,
    pub presentation: Presentation,
    /// Without parameters.
    pub content_type: String,
}

/// What a request is about, for whoever must decide on it before it gets here. It is read by the same code.
pub struct Subject {
    pub kind: &'static Kind,
    pub workspace: Option<String>,
    pub name: Option<String>,
    pub status: bool,
    pub watch: bool,
    pub dry_run: bool,
}

impl Subject {
    /// `None` if the path is about no kind.
    pub fn of(head: &Parts) -> Result<Option<Self>> {
        let Some((kind, workspace, name, status)) = parse_path(head.uri.path()) else { return Ok(None) };
        let Options { watch, dry_run, .. } = Options::parse(head.uri.query().unwrap_or_default())?;
        Ok(Some(Self { kind, workspace, name, status, watch: watch && head.method == http::Method::GET, dry_run }))
    }
}

#[derive(Default)]
pub(crate) struct Options {
    pub watch: bool,
    pub bookmarks: bool,
    pub send_initial_events: Option<bool>,
    /// `None` for the newest, which `0` also asks for.
    pub revision: Option<Revision>,
    pub exact_revision: bool,
    pub timeout_seconds: Option<u32>,
    pub limit: Option<usize>,
    pub continue_token: Option<String>,
    pub dry_run: bool,
    pub unknown_fields: UnknownFields,
    pub propagation_policy: Option<String>,
    pub include_object: String,
    label_selector: String,
    field_selector: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum UnknownFields {
    #[default]
    Refuse,
    Warn,
    Ignore,
}

impl Call {
    pub fn parse(head: &Parts) -> Result<Self> {
        let (kind, namespace, name, status) = parse_path(head.uri.path()).ok_or_else(ApiError::no_such_path)?;
        let options = Options::parse(head.uri.query().unwrap_or_default())?;
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        Ok(Self {
            selector: Selector::parse(kind, &options.label_selector, &options.field_selector, name.as_deref())?,
            presentation: Presentation::negotiate(kind, header(ACCEPT), &options.include_object)?,
            content_type: header(CONTENT_TYPE).split(';').next().unwrap_or_default().trim().to_ascii_lowercase(),
            kind,
            namespace,
            name,
            status,
            options,
        })
    }

    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    pub fn key(&self) -> Key {
        Key::new(self.kind.plural, self.namespace(), self.name())
    }

    pub fn prefix(&self) -> Prefix {
        Prefix::new(self.kind.plural, self.namespace.as_deref())
    }
}

fn parse_path(path: &str) -> Option<(&'static Kind, Option<String>, Option<String>, bool)> {
    let segments: Vec<_> = path.trim_matches('/').split('/').collect();
    let (group, version, rest) = match segments.as_slice() {
        ["api", version, rest @ ..] => ("", *version, rest),
        ["apis", group, version, rest @ ..] if !group.is_empty() => (*group, *version, rest),
        _ => return None,
    };
    let (namespace, rest) = match rest {
        ["namespaces", namespace, rest @ ..] if !matches!(rest, [] | ["status"]) => (Some(segment(namespace)?), rest),
        _ => (None, rest),
    };
    let (plural, name, status) = match rest {
        [plural] => (plural, None, false),
        [plural, name] => (plural, Some(segment(name)?), false),
        [plural, name, "status"] => (plural, Some(segment(name)?), true),
        _ => return None,
    };
    let kind =
        Kind::all().iter().find(|kind| (kind.plural, kind.group(), kind.version()) == (plural, group, version))?;
    let scope_fits = if kind.namespaced { namespace.is_some() || name.is_none() } else { namespace.is_none() };
    (scope_fits && (!status || kind.has_status())).then_some((kind, namespace, name, status))
}

/// A slash inside a segment would reach into another part of a key.
fn segment(encoded: &str) -> Option<String> {
    let text = percent_decode_str(encoded).decode_utf8().ok()?;
    (!text.is_empty() && !text.contains('/')).then(|| text.into_owned())
}

impl Options {
    fn parse(query: &str) -> Result<Self> {
        let mut options = Self::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty()) {
            let yes = !matches!(&*value, "0" | "false" | "False");
            match (&*name, &*value) {
                ("watch", _) => options.watch = yes,
                ("allowWatchBookmarks", _) => options.bookmarks = yes,
                ("sendInitialEvents", _) => options.send_initial_events = Some(yes),
                ("resourceVersion", _) => options.revision = positive(&name, &value)?,
                ("timeoutSeconds", _) => options.timeout_seconds = positive(&name, &value)?,
                ("limit", _) => options.limit = positive(&name, &value)?,
                ("continue", _) => options.continue_token = Some(value.into()),
                ("labelSelector", _) => options.label_selector = value.into(),
                ("fieldSelector", _) => options.field_selector = value.into(),
                ("includeObject", _) => options.include_object = value.into(),
                ("propagationPolicy", _) => options.propagation_policy = Some(value.into()),
                ("resourceVersionMatch", "Exact") => options.exact_revision = true,
                ("resourceVersionMatch", "NotOlderThan") => {}
                ("dryRun", "All") => options.dry_run = true,
                ("fieldValidation", "Strict") => options.unknown_fields = UnknownFields::Refuse,
                ("fieldValidation", "Warn") => options.unknown_fields = UnknownFields::Warn,
                ("fieldValidation", "Ignore") => options.unknown_fields = UnknownFields::Ignore,
                ("resourceVersionMatch" | "dryRun" | "fieldValidation", _) => {
                    return Err(ApiError::unprocessable(format!("{name} cannot be {value:?}")));
                }
                _ => {}
            }
        }
        Ok(options)
    }
}

/// Zero means the same as leaving the parameter out.
fn positive<T: FromStr + Default + PartialEq>(name: &str, value: &str) -> Result<Option<T>> {
    let number: T =
        value.parse().map_err(|_| ApiError::bad_request(format!("{name} must be a number, not {value:?}")))?;
    Ok((number != T::default()).then_some(number))
}
