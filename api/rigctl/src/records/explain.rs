//! `rigctl explain`. It reads the types in this binary, so it needs no daemon.

use anyhow::{Result, anyhow};
use clap::Args;
use console::style;
use rigs_crds::{Kind, Schema, closest};

use crate::terminal;

const WIDEST_TEXT: usize = 100;

#[derive(Args)]
pub struct Explain {
    /// Such as rig, or rig.spec.resources [default: list the kinds]
    #[arg(value_name = "KIND[.FIELD]")]
    path: Option<String>,
    /// List all the fields below, without their descriptions
    #[arg(long)]
    recursive: bool,
}

impl Explain {
    pub fn run(self) -> Result<()> {
        let Some(path) = &self.path else {
            let entry =
                |kind: &Kind| format!("{}\n{}", style(kind.name).bold(), wrapped(&kind.schema().description, 2));
            return terminal::print(Kind::custom().map(entry).collect::<Vec<_>>().join("\n"));
        };
        let (kind, fields) = path.split_once('.').unwrap_or((path, ""));
        let kind = Kind::named(kind).map_err(|why| anyhow!(why))?;
        let fields: Vec<_> = fields.split_terminator('.').collect();
        let schema = fields.iter().try_fold(kind.schema(), |schema, name| field(schema, name))?;

        let mut text = format!("KIND:    {}\nVERSION: {}\n", kind.name, kind.api_version);
        if !fields.is_empty() {
            text += &format!("FIELD:   {} <{}>\n", fields.join("."), schema.type_name());
        }
        text += &format!("\n{}", about(kind, &fields, schema, 0));
        if !schema.element().properties.is_empty() {
            text += &format!("\n{}\n", style("FIELDS:").bold());
            self.list_fields(&mut text, kind, &fields, schema.element(), 2);
        }
        terminal::print(format_args!("{}\n", text.trim_end()))
    }

    fn list_fields(&self, text: &mut String, kind: &Kind, path: &[&str], schema: &Schema, indent: usize) {
        for (name, field) in &schema.properties {
            let required = if schema.required.contains(name) { " required" } else { "" };
            *text += &format!("{:indent$}{} <{}>{required}\n", "", style(name).bold(), field.type_name());
            let path = [path, &[name]].concat();
            if self.recursive {
                self.list_fields(text, kind, &path, field.element(), indent + 2);
            } else {
                *text += &format!("{}\n", about(kind, &path, field, indent + 2));
            }
        }
    }
}

fn field<'a>(schema: &'a Schema, name: &str) -> Result<&'a Schema> {
    let fields = &schema.element().properties;
    fields.get(name).ok_or_else(|| {
        let names: Vec<_> = fields.keys().map(String::as_str).collect();
        let in_spec = fields.get("spec").is_some_and(|spec| spec.properties.contains_key(name));
        match closest(name, names.iter().copied()) {
            _ if in_spec => anyhow!("there is no field {name:?} here; did you mean `spec.{name}`?"),
            Some(meant) => anyhow!("there is no field {name:?}; did you mean `{meant}`?"),
            None if names.is_empty() => anyhow!("there is no field {name:?}: a {} has none", schema.type_name()),
            None => anyhow!("there is no field {name:?}; the fields here are {}", names.join(", ")),
        }
    })
}

fn about(kind: &Kind, path: &[&str], schema: &Schema, indent: usize) -> String {
    let fixed = matches!(path, ["spec", field, ..] if kind.fixed_fields().contains(field));
    let constraint = schema.constraint().map(|constraint| format!("Takes {constraint}.")).unwrap_or_default();
    wrapped(&[schema.description.as_str(), &constraint, if fixed { "Cannot change." } else { "" }].join(" "), indent)
}

fn wrapped(text: &str, indent: usize) -> String {
    let room = terminal::width().unwrap_or(WIDEST_TEXT).min(WIDEST_TEXT).saturating_sub(indent);
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + 1 + word.len() <= room => *line += &format!(" {word}"),
            _ => lines.push(word.into()),
        }
    }
    lines.iter().map(|line| format!("{:indent$}{line}\n", "")).collect()
}
