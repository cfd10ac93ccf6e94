//! `rigctl describe`.

use anyhow::Result;
use clap::Args;
use console::style;
use rigs_client::Query;
use rigs_crds::{Condition, IdleTimeout, Kind, Rig, RigSpec, Span, age};
use rigs_manifest::{LAST_APPLIED, SOURCE};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    events,
    get::cell_text,
    target::{Target, TargetParser},
    to_yaml,
};
use crate::{
    session::{Global, name_of},
    terminal::{self, Table},
};

#[derive(Args)]
pub struct Describe {
    /// A kind, or KIND/NAME
    #[arg(value_name = "KIND", value_parser = TargetParser)]
    target: Target,
    /// The record to show
    name: Option<String>,
}

impl Describe {
    pub async fn run(self, global: &Global) -> Result<()> {
        let (kind, name) = (self.target.kind, self.target.one_name(self.name)?);
        let session = global.connect().await?;
        let mut record: Value = session.get(kind, &name).await?;
        let uid = record["metadata"]["uid"].as_str().unwrap_or_default();
        let own_events = Query { fields: Some(format!("involvedObject.uid={uid}")), ..Query::default() };
        let workspace = record["metadata"]["namespace"].as_str();
        let (events, _) = events::list(&session.client.records(Kind::event(), workspace), &own_events).await?;

        let conditions = conditions(record["status"]["conditions"].take())?;
        let defaults = if kind == Kind::of::<Rig>() { rig_defaults(&record["spec"])? } else { Value::Null };
        let mut text = identity(&record).render();
        for (title, value) in [("Spec", &record["spec"]), ("Defaults", &defaults), ("Status", &record["status"])] {
            text += &section(title, &fields(value)?);
        }
        for (title, table) in [("Conditions", conditions), ("Events", events)] {
            text += &section(title, &if table.is_empty() { String::new() } else { table.indented().uncut().render() });
        }
        terminal::print(text)
    }
}

fn section(title: &str, body: &str) -> String {
    if body.is_empty() { String::new() } else { format!("\n{}\n{body}", style(format!("{title}:")).bold()) }
}

/// The fields that say something, as indented YAML.
fn fields(value: &Value) -> Result<String> {
    let mut said = value.as_object().cloned().unwrap_or_default();
    said.retain(|_, value| ![Value::Null, json!(""), json!([])].contains(value));
    if said.is_empty() {
        return Ok(String::new());
    }
    Ok(to_yaml(&said.into())?.lines().map(|line| format!("  {}\n", terminal::printable(line))).collect())
}

fn identity(record: &Value) -> Table {
    let metadata = &record["metadata"];
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let joined = |parts: Vec<String>| parts.join(", ");
    let pairs = |field: &str| {
        let own =
            metadata[field].as_object().into_iter().flatten().filter(|(key, _)| *key != LAST_APPLIED && *key != SOURCE);
        joined(own.map(|(key, value)| format!("{key}={}", text(value))).collect())
    };
    let items = |field: &str| metadata[field].as_array().into_iter().flatten();
    let owner = |owner: &Value| format!("{}/{}", text(&owner["kind"]).to_lowercase(), text(&owner["name"]));
    let when = |field: &str| {
        text(&metadata[field]).parse().map(|time| format!("{time} ({} ago)", age(time))).unwrap_or_default()
    };
    let source = text(&metadata["annotations"][SOURCE]).split_once(':').map(|(_, file)| file.into());
    let rows = [
        ("Name:", name_of(record).into()),
        ("Kind:", text(&record["kind"])),
        ("Workspace:", text(&metadata["namespace"])),
        ("Labels:", pairs("labels")),
        ("Annotations:", pairs("annotations")),
        ("Applied from:", source.unwrap_or_default()),
        ("Owned by:", joined(items("ownerReferences").map(owner).collect())),
        ("Finalizers:", joined(items("finalizers").map(text).collect())),
        ("Created:", when("creationTimestamp")),
        ("Deleted:", when("deletionTimestamp")),
    ];
    Table::of_fields(rows.into_iter().filter(|(_, value)| !value.is_empty()))
}

/// What applies where the spec is silent.
fn rig_defaults(written: &Value) -> Result<Value> {
    let spec = RigSpec::deserialize(written)?;
    let host_cpus = rigs_platform::host::cpus();
    let mut defaults = json!({
        "engine": spec.engine(),
        "display": spec.display(),
        "ttl": Span(spec.ttl()),
        "idleTimeout": spec.idle_timeout().map_or(IdleTimeout::Never, |idle| IdleTimeout::After(Span(idle))),
        "restartPolicy": spec.restart_policy(),
        "state": spec.state(),
    });
    let mut resources = json!({"memory": spec.memory(), "cpus": spec.cpus(host_cpus), "disk": spec.disk()});
    for (defaults, written) in [(&mut defaults, written), (&mut resources, &written["resources"])] {
        defaults.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, _| written.get(name).is_none()));
    }
    defaults["resources"] = Some(resources).filter(|resources| *resources != json!({})).into();
    Ok(defaults)
}

fn conditions(conditions: Value) -> Result<Table> {
    let mut table = Table::new(["Type", "Status", "Reason", "Age", "Message"]);
    for condition in serde_json::from_value::<Option<Vec<Condition>>>(conditions)?.unwrap_or_default() {
        let Condition { type_, status, reason, message, last_transition_time: since, .. } = condition;
        table.push([type_, status, reason, age(since.0), message].map(|cell| cell_text(cell.into())));
    }
    Ok(table)
}
