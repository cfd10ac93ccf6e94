//! `rigctl events`.

use anyhow::Result;
use clap::Args;
use k8s_openapi::{api::core::v1::Event, jiff::Timestamp};
use rigs_client::{Collection, Query};
use rigs_crds::{Kind, age};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    session::Global,
    terminal::{self, Table},
};

#[derive(Args)]
pub struct Events {
    /// Only the events of rigs with this name, past ones included
    rig: Option<String>,
    /// Go on to print each new event
    #[arg(short, long)]
    watch: bool,
}

impl Events {
    pub async fn run(self, global: &Global) -> Result<()> {
        let session = global.connect().await?;
        let records = session.records(Kind::event());
        let fields = self.rig.map(|rig| format!("involvedObject.kind=Rig,involvedObject.name={rig}"));
        let mut query = Query { fields, ..Query::default() };
        let mut table;
        (table, query.after) = list(&records, &query).await?;
        match (table.is_empty(), self.watch) {
            (false, _) => terminal::print(table.render())?,
            (true, false) => terminal::note(format_args!("No events found{}.", session.place(Kind::event()))),
            (true, true) => {}
        }
        if !self.watch {
            return Ok(());
        }
        let mut watch = records.watch(&query).await?;
        loop {
            if let rigs_client::Event::Applied(event) = watch.next().await? {
                table.push(cells(event));
                terminal::print(table.render())?;
            }
        }
    }
}

/// The events, oldest first, and the resource version of the list.
pub async fn list(records: &Collection, query: &Query) -> Result<(Table, Option<String>)> {
    let list: Value = records.list(query).await?;
    let mut events = Vec::<Event>::deserialize(&list["items"])?;
    events.sort_by_key(last_seen);
    let mut table = Table::new(["Age", "Type", "Reason", "Object", "Message"]);
    events.into_iter().for_each(|event| table.push(cells(event)));
    Ok((table, list["metadata"]["resourceVersion"].as_str().map(String::from)))
}

fn last_seen(event: &Event) -> Option<Timestamp> {
    let precise =
        event.series.as_ref().and_then(|series| series.last_observed_time.as_ref()).or(event.event_time.as_ref());
    let coarse = event.last_timestamp.as_ref().or(event.metadata.creation_timestamp.as_ref());
    precise.map(|time| time.0).or(coarse.map(|time| time.0))
}

fn cells(event: Event) -> [String; 5] {
    let seen = last_seen(&event).map(age);
    let subject = event.involved_object;
    let subject = format!("{}/{}", subject.kind.unwrap_or_default().to_lowercase(), subject.name.unwrap_or_default());
    let count = event.series.and_then(|series| series.count).or(event.count).filter(|count| *count > 1);
    let message =
        event.message.map(|message| message + &count.map(|count| format!(" ({count} times)")).unwrap_or_default());
    [seen, event.type_, event.reason, Some(subject), message].map(|cell| cell.unwrap_or("-".into()))
}
