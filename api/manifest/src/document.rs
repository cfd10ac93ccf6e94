//! One record of a manifest: what its author declares, checked, with the way back to its lines.

use std::{
    path::{Component, Path, PathBuf},
    rc::Rc,
};

use rigs_crds::{FieldPath, GROUP, Kind, Problem, closest};
use serde_json::Value;

use crate::{
    Fault, LAST_APPLIED, SOURCE, limits, typing,
    yaml::{self, Content, Node},
};

/// Metadata that is in a file only if that is an export.
pub const SERVER_METADATA: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

/// Where some text came from.
#[derive(Debug)]
pub(crate) struct Origin {
    /// As the user would name it.
    pub shown: String,
    /// Absolute; `None` for standard input.
    pub path: Option<PathBuf>,
    /// What relative paths in the text start from.
    pub folder: PathBuf,
}

#[derive(Debug)]
pub struct Document {
    pub kind: &'static Kind,
    /// Valid, and without status or anything else that the server owns.
    pub record: Value,
    /// Whether it is the output of `get`, rather than something that a person wrote.
    pub exported: bool,
    origin: Rc<Origin>,
    node: Rc<Node>,
}

impl Origin {
    pub fn fault(&self, line: impl Into<Option<usize>>, message: impl Into<String>) -> Fault {
        Fault { file: self.shown.clone(), line: line.into(), message: message.into() }
    }
}

/// Such as the name that a shell gives to `<(command)`: it lies in no folder, and means something else next time.
pub(crate) fn is_stream(path: &Path) -> bool {
    ["/dev/stdin", "/dev/fd", "/proc"].iter().any(|place| path.starts_with(place))
}

/// Returns the valid records in `text`, and adds the faults of the others, in the order of their lines.
pub(crate) fn read_all(text: &str, origin: Origin, faults: &mut Vec<Fault>) -> Vec<Document> {
    let origin = Rc::new(origin);
    let (roots, flaws) = yaml::parse(text);
    let mut own_faults: Vec<_> = flaws.into_iter().map(|(line, message)| origin.fault(line, message)).collect();
    let mut nodes = Vec::new();
    roots.iter().for_each(|root| unwrap_lists(root, &mut nodes));
    let read = nodes.into_iter().map(|node| Document::read(node, &origin));
    let documents = read.filter_map(|document| document.map_err(|found| own_faults.extend(found)).ok()).collect();
    own_faults.sort_by_key(|fault| fault.line);
    faults.append(&mut own_faults);
    documents
}

/// A `List`, a `RigList` and a bare array all stand for their items.
fn unwrap_lists(node: &Rc<Node>, records: &mut Vec<Rc<Node>>) {
    let is_list = node.get("kind").and_then(|kind| kind.value.text()).is_some_and(|kind| kind.ends_with("List"));
    match (&node.content, node.get("items")) {
        _ if node.is_null() => {}
        (Content::List(items), _) => items.iter().for_each(|item| unwrap_lists(item, records)),
        (_, Some(items)) if is_list => unwrap_lists(&items.value, records),
        _ => records.push(node.clone()),
    }
}

impl Document {
    fn read(node: Rc<Node>, origin: &Rc<Origin>) -> Result<Self, Vec<Fault>> {
        let mut faults = Vec::new();
        let Some(kind) = identify(&node, origin, &mut faults) else { return Err(faults) };
        let mut record = typing::to_json(&node, Some(kind.schema()));
        let exported = record["metadata"]["uid"].is_string();
        keep_only_what_is_declared(kind, &mut record);
        if let Some(Value::String(path)) = record.pointer_mut("/spec/worktree/path") {
            *path = resolve(path, &origin.folder);
        }
        let bytes = record.to_string().len();
        if bytes > limits::RECORD_BYTES {
            let message = format!("the record takes {} KiB; the limit is {}", bytes >> 10, limits::RECORD_BYTES >> 10);
            return Err(vec![origin.fault(node.line, message + " KiB")]);
        }
        let found = kind.check(&mut record);
        let document = Self { kind, record, exported, origin: origin.clone(), node };
        faults.extend(
            found.iter().filter(|fault| fault.problem != Problem::Misspelt).map(|fault| document.locate(fault)),
        );
        if faults.is_empty() { Ok(document) } else { Err(faults) }
    }

    pub fn name(&self) -> &str {
        self.record["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// `None` for a kind that is in no workspace.
    pub fn workspace(&self) -> Option<&str> {
        self.record["metadata"]["namespace"].as_str().filter(|name| !name.is_empty())
    }

    /// The absolute path of its file; `None` for standard input and other streams.
    pub fn file(&self) -> Option<&Path> {
        self.origin.path.as_deref().filter(|path| !is_stream(path))
    }

    /// Gives a fault of the record its file and line.
    pub fn locate(&self, fault: &rigs_crds::Fault) -> Fault {
        self.origin.fault(self.node.line_of(&fault.path), fault.to_string())
    }

    pub(crate) fn position(&self) -> String {
        format!("{}:{}", self.origin.shown, self.node.line)
    }
}

/// Finds the kind. A wrong `apiVersion` is a fault, but does not keep the other fields from being checked.
fn identify(node: &Node, origin: &Origin, faults: &mut Vec<Fault>) -> Option<&'static Kind> {
    if !matches!(node.content, Content::Mapping(_)) {
        faults.push(origin.fault(node.line, "this is not a record; one starts with `apiVersion:` and `kind:`"));
        return None;
    }
    let text = |field| node.get(field).and_then(|entry| entry.value.text());
    let mut report = |field: &str, message: String| {
        faults.push(origin.fault(node.line_of(&FieldPath::default().join(field)), format!("{field}: {message}")));
    };
    let known = || Kind::custom().chain([Kind::namespace()]);
    let Some(kind) = known().find(|kind| text("kind") == Some(kind.name)) else {
        let names: Vec<_> = known().map(|kind| kind.name).collect();
        let meant = |typed| closest(typed, names.iter().copied()).or(Kind::named(typed).ok().map(|kind| kind.name));
        let way_out = match text("kind").and_then(meant).filter(|meant| names.contains(meant)) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("use one of {}", names.join(", ")),
        };
        let what = text("kind").map_or("is required".into(), |typed| format!("{typed:?} is not supported"));
        report("kind", format!("{what}; {way_out}"));
        return None;
    };
    if text("apiVersion") != Some(kind.api_version) {
        report("apiVersion", format!("must be `{}` for a {}", kind.api_version, kind.name));
    }
    Some(kind)
}

fn keep_only_what_is_declared(kind: &Kind, record: &mut Value) {
    let mut remove = |parent: &str, fields: &[&str]| {
        if let Some(Value::Object(parent)) = record.pointer_mut(parent) {
            parent.retain(|field, _| !fields.contains(&field.as_str()));
        }
    };
    remove("", &["status"]);
    remove("/metadata", &SERVER_METADATA);
    remove("/metadata/annotations", &[LAST_APPLIED, SOURCE]);
    if !kind.namespaced {
        remove("/metadata", &["namespace"]);
    }
    if kind == Kind::namespace() {
        remove("/spec", &["finalizers"]);
    }
    if let Some(Value::Array(finalizers)) = record.pointer_mut("/metadata/finalizers") {
        finalizers.retain(|name| !is_our_finalizer(name));
    }
    if let Some(fields) = record.as_object_mut() {
        fields.entry("metadata").or_insert_with(|| serde_json::json!({}));
    }
}

/// The finalizers of our controllers are theirs alone: a manifest neither adds nor removes one.
pub(crate) fn is_our_finalizer(name: &Value) -> bool {
    name.as_str().and_then(|name| name.split_once('/')).is_some_and(|(domain, _)| domain == GROUP)
}

/// Makes a path absolute without asking the file system, so that a manifest means the same before its folder exists.
fn resolve(path: &str, folder: &Path) -> String {
    let joined = match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
        _ if path.is_empty() || path.starts_with('/') => return path.into(),
        (Ok(below), Some(home)) => home.join(below),
        _ => folder.join(path),
    };
    let mut resolved = PathBuf::new();
    for component in joined.components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            other => resolved.push(other),
        }
    }
    resolved.to_string_lossy().into()
}
