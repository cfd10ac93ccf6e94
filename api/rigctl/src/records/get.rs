//! `rigctl get`.

use anyhow::Result;
use clap::{Args, ValueEnum};
use rigs_client::{Collection, Event, Query};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    target::{Target, TargetParser, label, usage},
    to_yaml,
};
use crate::{
    session::{Global, Session, name_of},
    terminal::{self, Table},
};

#[derive(Args)]
pub struct Get {
    /// A kind, or KIND/NAME
    #[arg(value_name = "KIND", value_parser = TargetParser)]
    target: Target,
    /// Only this record
    name: Option<String>,
    /// The form of the output [default: a table]
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// Only records with these labels, such as app=shop,tier!=test
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Only records with these fields, such as status.phase=ready
    #[arg(long, value_name = "SELECTOR")]
    field_selector: Option<String>,
    /// List the records of every workspace
    #[arg(short = 'A', long, alias = "all-namespaces")]
    all_workspaces: bool,
    /// Go on to print each change
    #[arg(short, long)]
    watch: bool,
    /// Leave out the table's header
    #[arg(long)]
    no_headers: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Json,
    Yaml,
    Wide,
    Name,
}

/// The server's `Table`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rows {
    metadata: Value,
    column_definitions: Vec<Column>,
    rows: Vec<Row>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
    priority: u8,
}

#[derive(Deserialize)]
struct Row {
    cells: Vec<Value>,
    #[serde(default)]
    object: Value,
}

impl Get {
    /// The plain table of one kind.
    pub fn table_of(target: Target) -> Self {
        let (selector, field_selector) = (None, None);
        Self {
            target,
            name: None,
            output: None,
            selector,
            field_selector,
            all_workspaces: false,
            watch: false,
            no_headers: false,
        }
    }

    pub async fn run(mut self, global: &Global) -> Result<()> {
        if self.target.name.is_some() {
            self.name = Some(self.target.one_name(self.name)?);
        }
        if self.name.is_some() && (self.selector.is_some() || self.field_selector.is_some() || self.all_workspaces) {
            usage("a name cannot be combined with a selector or with -A");
        }
        let (session, kind) = (global.connect().await?, self.target.kind);
        self.all_workspaces &= kind.namespaced;
        let records = session.client.records(kind, (!self.all_workspaces).then_some(&session.workspace));
        let query = match &self.name {
            Some(name) => Query::named(name),
            None => Query { labels: self.selector.clone(), fields: self.field_selector.clone(), ..Query::default() },
        };
        if let (Some(name), false) = (&self.name, self.watch) {
            let record = session.get(kind, name).await?;
            if let Some(format) = self.output.filter(|format| *format != Format::Wide) {
                return self.print_record(format, record);
            }
        }
        match self.output {
            None | Some(Format::Wide) => self.print_table(&session, &records, query).await,
            Some(format) => self.print_records(format, &records, query).await,
        }
    }

    async fn print_records(&self, format: Format, records: &Collection, query: Query) -> Result<()> {
        if self.watch {
            let mut watch = records.watch(&query).await?;
            loop {
                let (Event::Applied(record) | Event::Deleted(record)) = watch.next().await?;
                terminal::print(if format == Format::Yaml { "---\n" } else { "" })?;
                self.print_record(format, record)?;
            }
        }
        let items: Vec<Value> = records.items(&query).await?;
        if format == Format::Name {
            return items.into_iter().try_for_each(|record| self.print_record(format, record));
        }
        let mut list = json!({"apiVersion": "v1", "kind": "List"});
        list["items"] = items.into();
        self.print_record(format, list)
    }

    fn print_record(&self, format: Format, record: Value) -> Result<()> {
        terminal::print(match format {
            Format::Json => serde_json::to_string_pretty(&without_managers(record))? + "\n",
            Format::Yaml => to_yaml(&without_managers(record))?,
            Format::Name | Format::Wide => {
                format!("{}\n", terminal::printable(&label(self.target.kind, name_of(&record))))
            }
        })
    }

    async fn print_table(&self, session: &Session, records: &Collection, mut query: Query) -> Result<()> {
        query.table = Some(if self.all_workspaces { "Metadata" } else { "None" });
        let Rows { metadata, column_definitions: columns, rows } = records.list(&query).await?;
        let mut shown: Vec<_> =
            (0..columns.len()).filter(|at| columns[*at].priority == 0 || self.output.is_some()).collect();
        // Free text goes last, where it keeps the other columns easy to read and to cut.
        shown.sort_by_key(|at| columns[*at].name == "Message");
        let titles =
            self.all_workspaces.then_some("Workspace").into_iter().chain(shown.iter().map(|at| &*columns[*at].name));
        let mut table = Table::new(titles).with_header(!self.no_headers);
        if self.output == Some(Format::Wide) {
            table = table.uncut();
        }
        let cells = |mut row: Row| {
            let workspace = self.all_workspaces.then(|| row.object["metadata"]["namespace"].take());
            let own = shown.iter().map(move |at| row.cells.get_mut(*at).map(Value::take).unwrap_or_default());
            workspace.into_iter().chain(own).map(cell_text)
        };
        rows.into_iter().for_each(|row| table.push(cells(row)));

        if table.is_empty() && !self.watch {
            let place = if self.all_workspaces { String::new() } else { session.place(self.target.kind) };
            terminal::note(format_args!("No {} found{place}.", self.target.kind.plural));
            return Ok(());
        }
        if !table.is_empty() {
            terminal::print(table.render())?;
        }
        if !self.watch {
            return Ok(());
        }
        query.after = metadata["resourceVersion"].as_str().map(String::from);
        let mut watch = records.watch(&query).await?;
        loop {
            let (Rows { rows, .. }, remark) = match watch.next().await? {
                Event::Applied(changed) => (changed, "\n"),
                Event::Deleted(gone) => (gone, "   (deleted)\n"),
            };
            rows.into_iter().for_each(|row| table.push(cells(row)));
            terminal::print(format_args!("{}{remark}", table.render().trim_end()))?;
        }
    }
}

/// An empty cell is a dash, so that a script can count columns.
pub fn cell_text(cell: Value) -> String {
    match cell {
        Value::String(text) if !text.is_empty() => text,
        Value::String(_) | Value::Null => "-".into(),
        other => other.to_string(),
    }
}

/// A cluster notes who wrote each field. `kubectl` hides that too.
fn without_managers(mut record_or_list: Value) -> Value {
    let hide = |record: &mut Value| {
        if let Some(Value::Object(metadata)) = record.get_mut("metadata") {
            metadata.retain(|name, _| name != "managedFields");
        }
    };
    hide(&mut record_or_list);
    record_or_list.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten().for_each(hide);
    record_or_list
}
