//! Every kind that the API serves, as plain data: its names, scope, table columns, schema and rules.

use std::sync::OnceLock;

use k8s_openapi::api::{core::v1 as core, events::v1 as events};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    API_VERSION, Conversation, DevDomain, EgressAllowlist, GROUP, PortForward, Rig, RigApproval, RigHost, RigImage,
    RigPolicy, RigSnapshot, RigToken, Schema, closest,
    kinds::{egress_allowlist, rig, rig_approval, rig_image, rig_policy, rig_snapshot, rig_token},
    schema::of_record,
    validation::Rules,
};

/// A kind of record.
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub singular: &'static str,
    pub plural: &'static str,
    pub short_names: &'static [&'static str],
    pub namespaced: bool,
    /// The columns of its table, between the name and the age.
    pub columns: &'static [Column],
    /// The fields that a field selector may name, beside the name and the namespace.
    pub selectable: &'static [&'static str],
    pub(crate) rules: Rules,
    openapi: fn() -> Value,
    schema: OnceLock<Schema>,
}

pub struct Column {
    pub name: &'static str,
    /// The OpenAPI type of the cells.
    pub type_: &'static str,
    /// A JSONPath without its leading dot.
    pub path: &'static str,
    /// Shown only with `-o wide`.
    pub wide: bool,
}

impl Column {
    /// The path of the status of the `Ready` condition; the only one here with a filter.
    pub const READY_PATH: &str = r#"status.conditions[?(@.type=="Ready")].status"#;

    const fn wide(self) -> Self {
        Self { wide: true, ..self }
    }
}

const fn text(name: &'static str, path: &'static str) -> Column {
    Column { name, type_: "string", path, wide: false }
}

const fn number(name: &'static str, path: &'static str) -> Column {
    Column { type_: "integer", ..text(name, path) }
}

const READY: Column = text("Ready", Column::READY_PATH);
const RIG: Column = text("Rig", "spec.rig");

/// A kind of the rigs.dev group in a workspace, for the table below to fill in.
const fn kind(name: &'static str, singular: &'static str, plural: &'static str, openapi: fn() -> Value) -> Kind {
    Kind {
        api_version: API_VERSION,
        name,
        singular,
        plural,
        short_names: &[],
        namespaced: true,
        columns: &[READY],
        selectable: &[],
        rules: Rules::NONE,
        openapi,
        schema: OnceLock::new(),
    }
}

/// Struct update syntax would drop the rest of the base, which a constant may not do.
macro_rules! with {
    ($base:expr, { $($field:ident: $value:expr),+ $(,)? }) => {{
        let mut kind = $base;
        $(kind.$field = const { $value };)+
        kind
    }};
}

static KINDS: [Kind; 14] = [
    with!(kind("Namespace", "namespace", "namespaces", of_record::<core::Namespace>), {
        api_version: "v1",
        short_names: &["ns", "workspace", "workspaces"],
        namespaced: false,
        columns: &[text("Status", "status.phase")],
        selectable: &["status.phase"],
    }),
    with!(kind("Event", "event", "events", of_record::<core::Event>), {
        api_version: "v1",
        short_names: &["ev"],
        columns: &[
            text("Type", "type"),
            text("Reason", "reason"),
            text("Object", "involvedObject.name"),
            text("Message", "message"),
        ],
        selectable: &[
            "involvedObject.apiVersion",
            "involvedObject.fieldPath",
            "involvedObject.kind",
            "involvedObject.name",
            "involvedObject.namespace",
            "involvedObject.resourceVersion",
            "involvedObject.uid",
            "reason",
            "reportingComponent",
            "type",
        ],
    }),
    with!(kind("Rig", "rig", "rigs", of_record::<Rig>), {
        columns: &[
            text("Surface", "spec.surface"),
            text("Phase", "status.phase"),
            text("Backend", "status.backend"),
            text("Host", "status.host").wide(),
            text("ID", "status.id").wide(),
            text("Image", "status.image").wide(),
            number("Restarts", "status.restarts").wide(),
            text("Expires", "status.expiresAt").wide(),
            text("Message", "status.message"),
        ],
        selectable: &["spec.surface", "spec.conversation", "status.phase", "status.host", "status.id"],
        rules: rig::RULES,
    }),
    with!(kind("RigHost", "righost", "righosts", of_record::<RigHost>), {
        short_names: &["host", "hosts"],
        namespaced: false,
        columns: &[
            text("Backend", "status.backend"),
            READY,
            text("Address", "status.peer.address").wide(),
            Column { type_: "boolean", ..text("Unschedulable", "spec.unschedulable") }.wide(),
        ],
    }),
    with!(kind("RigImage", "rigimage", "rigimages", of_record::<RigImage>), {
        short_names: &["image", "images"],
        columns: &[text("From", "spec.from"), READY, text("Digest", "status.digest").wide()],
        rules: rig_image::RULES,
    }),
    with!(kind("RigSnapshot", "rigsnapshot", "rigsnapshots", of_record::<RigSnapshot>), {
        short_names: &["snapshot", "snapshots"],
        columns: &[RIG, READY],
        selectable: &["spec.rig"],
        rules: rig_snapshot::RULES,
    }),
    with!(kind("RigPolicy", "rigpolicy", "rigpolicies", of_record::<RigPolicy>), {
        short_names: &["policy", "policies"],
        rules: rig_policy::RULES,
    }),
    with!(kind("RigToken", "rigtoken", "rigtokens", of_record::<RigToken>), {
        short_names: &["token", "tokens"],
        columns: &[text("Role", "spec.role"), text("Conversation", "spec.conversation")],
        rules: rig_token::RULES,
    }),
    with!(kind("RigApproval", "rigapproval", "rigapprovals", of_record::<RigApproval>), {
        short_names: &["approval", "approvals"],
        columns: &[text("Agent", "spec.agent"), RIG, text("Phase", "status.phase"), text("Request", "spec.request")],
        selectable: &["spec.conversation"],
        rules: rig_approval::RULES,
    }),
    kind("Conversation", "conversation", "conversations", of_record::<Conversation>),
    with!(kind("EgressAllowlist", "egressallowlist", "egressallowlists", of_record::<EgressAllowlist>), {
        short_names: &["allowlist", "allowlists"],
        columns: &[RIG, READY],
        selectable: &["spec.rig"],
        rules: egress_allowlist::RULES,
    }),
    with!(kind("PortForward", "portforward", "portforwards", of_record::<PortForward>), {
        short_names: &["forward", "forwards"],
        columns: &[
            RIG,
            number("Port", "spec.port"),
            number("Host-Port", "status.hostPort"),
            number("LAN-Port", "status.lanPort").wide(),
            READY,
        ],
        selectable: &["spec.rig"],
    }),
    with!(kind("DevDomain", "devdomain", "devdomains", of_record::<DevDomain>), {
        short_names: &["domain", "domains"],
        columns: &[text("Domain", "spec.domain"), RIG, number("Port", "spec.port"), text("URL", "status.httpsUrl")],
        selectable: &["spec.rig"],
    }),
    with!(kind("Event", "event", "events", of_record::<events::Event>), {
        api_version: "events.k8s.io/v1",
        short_names: &["ev"],
        columns: &[text("Type", "type"), text("Reason", "reason"), text("Object", "regarding.name"), text("Note", "note")],
        selectable: &[
            "regarding.apiVersion",
            "regarding.fieldPath",
            "regarding.kind",
            "regarding.name",
            "regarding.namespace",
            "regarding.resourceVersion",
            "regarding.uid",
            "reason",
            "reportingController",
            "type",
        ],
    }),
];

impl Kind {
    /// Our own kinds, and the namespaces and events of Kubernetes.
    pub fn all() -> &'static [Self] {
        &KINDS
    }

    /// The kinds of the rigs.dev group.
    pub fn custom() -> impl Iterator<Item = &'static Self> {
        KINDS.iter().filter(|kind| kind.is_custom())
    }

    pub fn namespace() -> &'static Self {
        &KINDS[0]
    }

    /// The core form of an event, in which events of both groups are stored.
    pub fn event() -> &'static Self {
        &KINDS[1]
    }

    /// The entry for a Rust type. Panics for a type that the API does not serve.
    pub fn of<K: kube::Resource<DynamicType = ()>>() -> &'static Self {
        Self::find(&K::api_version(&()), &K::kind(&())).expect("every record type is in the catalog")
    }

    pub fn find(api_version: &str, name: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.name == name && kind.api_version == api_version)
    }

    /// Finds a kind by any name that a person might type, or says which was probably meant.
    pub fn named(typed: &str) -> Result<&'static Self, String> {
        let lower = typed.to_lowercase();
        let name = lower.trim_suffix(".rigs.dev");
        KINDS.iter().find(|kind| kind.names().any(|known| known == name)).ok_or_else(|| {
            let way_out = match closest(name, KINDS.iter().flat_map(Self::names)) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("use one of {}", Self::custom().map(|kind| kind.plural).collect::<Vec<_>>().join(", ")),
            };
            format!("there is no kind {typed:?}; {way_out}")
        })
    }

    fn names(&self) -> impl Iterator<Item = &'static str> {
        [self.singular, self.plural].into_iter().chain(self.short_names.iter().copied())
    }

    /// What `rigctl` calls one record of this kind, and several.
    pub fn nouns(&self) -> (&'static str, &'static str) {
        if self == Self::namespace() { ("workspace", "workspaces") } else { (self.singular, self.plural) }
    }

    pub fn is_custom(&self) -> bool {
        self.api_version == API_VERSION
    }

    /// Empty for the core group.
    pub fn group(&self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn version(&self) -> &'static str {
        self.api_version.split_once('/').map_or(self.api_version, |(_, version)| version)
    }

    pub fn has_status(&self) -> bool {
        self.name != "Event"
    }

    /// The URL path of the kind's group and version.
    pub fn group_path(&self) -> String {
        format!("/{}/{}", if self.group().is_empty() { "api" } else { "apis" }, self.api_version)
    }

    /// The URL path of the kind's records in one workspace, or in all.
    pub fn collection_path(&self, namespace: Option<&str>) -> String {
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => format!("{}/namespaces/{namespace}/{}", self.group_path(), self.plural),
            None => format!("{}/{}", self.group_path(), self.plural),
        }
    }

    pub fn schema(&self) -> &Schema {
        self.schema.get_or_init(|| Schema::deserialize((self.openapi)()).expect("the schemas are tested"))
    }

    /// The OpenAPI schema of a whole record, with its rules in CEL.
    pub fn openapi(&self) -> Value {
        let mut schema = (self.openapi)();
        self.rules.add_to_schema(self, &mut schema);
        schema
    }

    /// The CustomResourceDefinition that teaches a cluster this kind.
    pub fn definition(&self) -> Value {
        let mut schema = self.openapi();
        schema["properties"]["metadata"] = json!({"type": "object"});
        let age = Column { type_: "date", ..text("Age", "metadata.creationTimestamp") };
        let columns = self.columns.iter().chain([&age]).map(|Column { name, type_, path, wide }| {
            json!({"name": name, "type": type_, "jsonPath": format!(".{path}"), "priority": u8::from(*wide)})
        });
        let selectable = self.selectable.iter().map(|path| json!({"jsonPath": format!(".{path}")}));
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{}.{GROUP}", self.plural)},
            "spec": {
                "group": GROUP,
                "names": {"kind": self.name, "singular": self.singular, "plural": self.plural, "shortNames": self.short_names},
                "scope": if self.namespaced { "Namespaced" } else { "Cluster" },
                "versions": [{
                    "name": self.version(),
                    "served": true,
                    "storage": true,
                    "schema": {"openAPIV3Schema": schema},
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns.collect::<Vec<_>>(),
                    "selectableFields": selectable.collect::<Vec<_>>(),
                }],
            },
        })
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Kind {}

impl std::fmt::Debug for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}
