//! What takes a store that no client could set up quickly, or at all. The rest is in the conformance suite.

use axum::{
    body::Body,
    extract::{Request, State},
    response::IntoResponse,
};
use rigs_store::{Key, Retention, Store};
use serde_json::{Value, json};

use crate::{limits, write::MERGE_PATCH};

const FORWARDS: &str = "/apis/rigs.dev/v1alpha1/namespaces/default/portforwards";

/// A store with the default workspace, and these PortForwards named by their position.
async fn store_of(forwards: impl Iterator<Item = Value> + Send + 'static) -> (Store, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder.path().join("store.db"), Retention::default()).unwrap();
    let fill = store.write(|transaction| {
        transaction.put(&Key::new("namespaces", "", "default"), json!({}))?;
        forwards.enumerate().try_for_each(|(index, forward)| {
            transaction.put(&Key::new("portforwards", "default", &index.to_string()), forward).map(drop)
        })
    });
    fill.await.unwrap();
    (store, folder)
}

async fn call(store: &Store, method: &str, name: &str, body: Value) -> (u16, String) {
    let content_type = if method == "PATCH" { MERGE_PATCH } else { "application/json" };
    let request =
        Request::builder().method(method).uri(format!("{FORWARDS}/{name}")).header("content-type", content_type);
    let request = request.body(Body::from(body.to_string())).unwrap();
    let (head, body) = crate::serve(State(store.clone()), request).await.into_response().into_parts();
    (head.status.as_u16(), String::from_utf8_lossy(&axum::body::to_bytes(body, usize::MAX).await.unwrap()).into())
}

#[tokio::test]
async fn a_full_store_refuses_a_new_record_until_one_is_deleted() {
    let (store, _folder) = store_of((1..limits::RECORDS).map(|_| json!({}))).await;
    let new = json!({"metadata": {"name": "web"}, "spec": {"rig": "dev", "port": 80}});

    let (code, refusal) = call(&store, "POST", "", new.clone()).await;

    assert!(code == 403 && refusal.contains("limit of 100000 records"), "{refusal}");
    assert_eq!(call(&store, "DELETE", "0", json!({})).await.0, 200);
    assert_eq!(call(&store, "POST", "", new).await.0, 201);
}

#[tokio::test]
async fn a_chain_of_owners_deeper_than_the_stack_is_deleted() {
    let link = |index: i32| {
        let before = (index - 1).to_string();
        let owner = json!({"apiVersion": "rigs.dev/v1alpha1", "kind": "PortForward", "name": before, "uid": before});
        json!({"metadata": {"uid": index.to_string(), "ownerReferences": [owner]}})
    };
    let (store, _folder) = store_of((0..10_000).map(link)).await;
    assert_eq!(call(&store, "DELETE", "0", json!({})).await.0, 200);
    assert_eq!(call(&store, "GET", "9999", json!({})).await.0, 404);
}

#[tokio::test]
async fn a_record_that_a_newer_rule_would_refuse_can_still_report_its_status() {
    let (store, _folder) =
        store_of([json!({"metadata": {"name": "0"}, "spec": {"rig": "dev", "port": 0}})].into_iter()).await;
    assert_eq!(call(&store, "PATCH", "0/status", json!({"status": {"hostPort": 1}})).await.0, 200);
    assert_eq!(call(&store, "PATCH", "0", json!({"spec": {"port": -1}})).await.0, 422);
}
