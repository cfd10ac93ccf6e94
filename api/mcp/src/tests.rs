//! The server as a client meets it, for what needs no daemon.

use rmcp::ServiceExt;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};

use crate::server::Server;

async fn ask(line: &mut BufReader<DuplexStream>, method: &str, params: Value) -> Value {
    let request = json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
    line.write_all(format!("{request}\n").as_bytes()).await.unwrap();
    let mut answer = String::new();
    line.read_line(&mut answer).await.unwrap();
    serde_json::from_str(&answer).unwrap()
}

#[tokio::test]
async fn a_client_that_is_offered_logging_can_set_its_level() {
    let (ours, theirs) = duplex(1 << 16);
    tokio::spawn(async move { Server(None).serve(theirs).await.unwrap().waiting().await });
    let mut line = BufReader::new(ours);

    let client = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let welcome = ask(&mut line, "initialize", hello).await;
    assert!(welcome["result"]["capabilities"]["logging"].is_object(), "{welcome}");

    let answer = ask(&mut line, "logging/setLevel", json!({"level": "info"})).await;
    assert!(answer["result"].is_object(), "{answer}");
}
