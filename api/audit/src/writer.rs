//! The one thread that writes the log. Numbers are given out inside the transaction, so a failed one leaves no gap.

use std::sync::mpsc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use rusqlite::{Connection, Result, Transaction, params};
use serde_json::json;
use tokio::sync::{oneshot, watch};

use crate::Row;

pub enum Job {
    Append(Row, oneshot::Sender<Result<u64, String>>),
    Forget { older_than: Duration, live: Vec<String> },
}

pub fn run(mut connection: Connection, inbox: &mpsc::Receiver<Job>, committed: &watch::Sender<()>) {
    while let Ok(first) = inbox.recv() {
        let jobs: Vec<_> = [first].into_iter().chain(inbox.try_iter()).collect();
        let numbers = commit(&mut connection, &jobs);
        committed.send_replace(());
        for (index, job) in jobs.into_iter().enumerate() {
            if let Job::Append(_, reply) = job {
                let _ = reply.send(numbers.as_ref().map(|numbers| numbers[index]).map_err(ToString::to_string));
            }
        }
    }
}

fn commit(connection: &mut Connection, jobs: &[Job]) -> Result<Vec<u64>> {
    let (transaction, now) = (connection.transaction()?, Timestamp::now());
    let numbers = jobs.iter().map(|job| match job {
        Job::Append(row, _) => append(&transaction, row, now),
        Job::Forget { older_than, live } => forget(&transaction, *older_than, live, now).map(|()| 0),
    });
    let numbers = numbers.collect::<Result<_>>()?;
    transaction.commit().map(|()| numbers)
}

fn append(transaction: &Transaction, row: &Row, now: Timestamp) -> Result<u64> {
    let Row { id, workspace, rig, principal, role, token, action, outcome, detail } = row;
    let next = "INSERT INTO rigs VALUES (?, ?, ?, 1, ?)
        ON CONFLICT (id) DO UPDATE SET last_seq = last_seq + 1, last_time = excluded.last_time RETURNING last_seq";
    let seq: i64 = transaction
        .prepare_cached(next)?
        .query_row(params![id, workspace, rig, now.as_microsecond()], |row| row.get(0))?;
    let time = format!("{now:.3}");
    let line = json!({"seq": seq, "time": time, "rig": rig, "id": id, "principal": principal, "role": role, "token": token, "action": action, "outcome": outcome, "detail": detail});
    transaction.prepare_cached("INSERT INTO rows VALUES (?, ?, ?)")?.execute(params![id, seq, line.to_string()])?;
    Ok(seq as u64)
}

fn forget(transaction: &Transaction, older_than: Duration, live: &[String], now: Timestamp) -> Result<()> {
    let parameters = (
        now.as_microsecond().saturating_sub(older_than.as_micros().try_into().unwrap_or(i64::MAX)),
        json!(live).to_string(),
    );
    let old = "last_time <= ?1 AND id NOT IN (SELECT value FROM json_each(?2))";
    transaction
        .execute(&format!("DELETE FROM rows WHERE rig IN (SELECT id FROM rigs WHERE {old})"), parameters.clone())?;
    transaction.execute(&format!("DELETE FROM rigs WHERE {old}"), parameters).map(drop)
}
