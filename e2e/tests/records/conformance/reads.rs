//! Get, list, the forms of an answer, and discovery.

use rigs_e2e::{
    api::{JSON, collection, name_of},
    eventually,
};
use serde_json::{Value, json};

use super::{Space, names};

pub fn what_is_missing_is_a_404_status(space: &Space) {
    let status = space.api.get(&space.path("web")).expect(404);
    assert_eq!(status["message"], r#"portforwards.rigs.dev "web" not found"#);
    assert_eq!(json!([status["kind"], status["reason"], status["code"]]), json!(["Status", "NotFound", 404]));
    assert_eq!(status["details"], json!({"group": "rigs.dev", "kind": "portforwards", "name": "web"}));
    space.api.get(&collection(&space.name, "unicorns")).expect(404);
    space.api.get(&collection(&space.name, "righosts")).expect(404);
    assert!(names(&space.api.get(&collection("nowhere", "portforwards")).expect(200)).is_empty());
}

pub fn lists_are_sorted_and_keep_to_their_workspace(space: &Space) {
    let other = Space::new(&space.api);
    other.create("elsewhere");
    for name in ["b", "a-1", "a"] {
        space.create(name);
    }

    let list = space.api.get(&space.forwards).expect(200);
    assert_eq!(list["kind"], "PortForwardList");
    assert_eq!(names(&list), ["a", "a-1", "b"]);
    let everywhere = names(&space.api.get("/apis/rigs.dev/v1alpha1/portforwards").expect(200));
    assert!(["a-1", "elsewhere"].iter().all(|name| everywhere.contains(&name.to_string())));
}

pub fn label_selectors_choose(space: &Space) {
    space.create_with("a", json!({"labels": {"app": "shop", "tier": "1"}}));
    space.create_with("b", json!({"labels": {"app": "blog", "tier": "5", "example.com/empty": ""}}));
    space.create("c");
    let cases = [
        ("app%3Dshop", "a"),
        ("app%3D%3Dshop", "a"),
        ("app!%3Dshop", "bc"),
        ("app", "ab"),
        ("!app", "c"),
        ("app+in+(shop,+blog),tier!%3D1", "b"),
        ("app+notin+(shop)", "bc"),
        ("example.com/empty%3D", "b"),
        ("tier%3E2", "b"),
        ("tier%3C2", "a"),
        ("", "abc"),
    ];
    for (selector, expected) in cases {
        assert_eq!(space.names(&format!("labelSelector={selector}")).concat(), expected, "{selector}");
    }
    for malformed in ["app+in+shop", "%3Dshop", "app%3Da%3Db", "app,"] {
        space.api.get(&format!("{}?labelSelector={malformed}", space.forwards)).expect(400);
    }
}

pub fn field_selectors_choose(space: &Space) {
    for name in ["a", "b"] {
        space.create(name);
    }
    space.api.merge(&space.path("b"), &json!({"spec": {"rig": "other"}})).expect(200);
    assert_eq!(space.names("fieldSelector=metadata.name%3Da"), ["a"]);
    assert_eq!(space.names("fieldSelector=metadata.name!%3Da"), ["b"]);
    assert_eq!(space.names(&format!("fieldSelector=spec.rig%3D%3Dother,metadata.namespace%3D{}", space.name)), ["b"]);
    space.api.get(&format!("{}?fieldSelector=spec.port%3D1", space.forwards)).expect(400);
}

pub fn pages_show_one_moment(space: &Space) {
    for name in ["a", "b", "c", "d", "e"] {
        space.create(name);
    }
    let page = |token: &Value| {
        space
            .api
            .get(&format!("{}?limit=2&continue={}", space.forwards, token.as_str().unwrap_or_default()))
            .expect(200)
    };
    let first = page(&Value::Null);
    space.api.delete(&space.path("c")).expect(200);
    space.api.merge(&space.path("d"), &json!({"spec": {"port": 1}})).expect(200);
    space.create("bb");

    let second = page(&first["metadata"]["continue"]);
    let third = page(&second["metadata"]["continue"]);
    assert_eq!([&first, &second, &third].map(|page| names(page).concat()), ["ab", "cd", "e"]);
    assert_eq!((&second["items"][1]["spec"]["port"], &third["metadata"]["continue"]), (&json!(3000), &json!("")));
    let version = first["metadata"]["resourceVersion"].as_str().unwrap();
    assert_eq!(third["metadata"]["resourceVersion"], version);
    assert_eq!(space.names(&format!("resourceVersion={version}&resourceVersionMatch=Exact")).concat(), "abcde");
    space.api.get(&format!("{}?limit=2&continue=nonsense", space.forwards)).expect(400);
}

pub fn tables_have_the_declared_columns(space: &Space) {
    space.create("web");
    let ready = json!({"type": "Ready", "status": "True", "reason": "Up", "message": "", "lastTransitionTime": "2027-01-02T20:00:00Z"});
    space.api.merge(&space.path("web/status"), &json!({"status": {"hostPort": 80, "conditions": [ready]}})).expect(200);
    for path in [space.forwards.clone(), space.path("web")] {
        let table =
            space.api.call("GET", &path, "application/json;as=Table;v=v1;g=meta.k8s.io", &Value::Null).expect(200);
        let columns = table["columnDefinitions"].as_array().unwrap().iter();
        let columns: Vec<_> =
            columns.map(|column| format!("{}:{}", column["name"].as_str().unwrap(), column["priority"])).collect();
        assert_eq!(columns, ["Name:0", "Rig:0", "Port:0", "Host-Port:0", "LAN-Port:1", "Ready:0", "Age:0"]);
        let row = &table["rows"][0];
        assert_eq!(json!(row["cells"].as_array().unwrap()[..6]), json!(["web", "dev", 3000, 80, null, "True"]));
        assert_eq!((name_of(&row["object"]), row["object"].get("spec")), ("web", None));
    }
}

pub fn metadata_can_be_had_alone(space: &Space) {
    space.create("web");
    let accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
    let list = space.api.call("GET", &space.forwards, accept, &Value::Null).expect(200);
    let item = &list["items"][0];
    assert_eq!(json!([list["kind"], item["kind"]]), json!(["PartialObjectMetadataList", "PartialObjectMetadata"]));
    assert_eq!((name_of(item), item.get("spec")), ("web", None));
    space.api.call("GET", &space.forwards, "text/html", &Value::Null).expect(406);
}

pub fn discovery_lists_every_kind(space: &Space) {
    let groups = space.api.get("/apis").expect(200)["groups"].take();
    let ours = groups.as_array().unwrap().iter().find(|group| group["name"] == "rigs.dev").unwrap();
    assert_eq!(ours["preferredVersion"]["groupVersion"], "rigs.dev/v1alpha1");

    let resources = space.api.get("/apis/rigs.dev/v1alpha1").expect(200)["resources"].take();
    let resource = |name: &str| resources.as_array().unwrap().iter().find(|each| each["name"] == name).expect(name);
    let in_a_workspace =
        "rigs egressallowlists portforwards devdomains rigimages rigsnapshots conversations rigpolicies";
    for plural in in_a_workspace.split(' ') {
        assert_eq!(resource(plural)["namespaced"], true);
        assert_eq!(resource(&format!("{plural}/status"))["verbs"], json!(["get", "patch", "update"]));
    }
    assert_eq!(resource("righosts")["namespaced"], false);
    assert_eq!(space.api.get("/api").expect(200)["versions"], json!(["v1"]));
    assert_eq!(space.api.get("/version").expect(200)["minor"], "34");
}

pub fn openapi_describes_the_fields(space: &Space) {
    let rig = eventually("the schema was published", || {
        let index = space.api.get("/openapi/v3").expect(200);
        let mut document = space.api.get(index["paths"]["apis/rigs.dev/v1alpha1"]["serverRelativeURL"].as_str()?).body;
        document.pointer_mut("/components/schemas/dev.rigs.v1alpha1.Rig").map(Value::take)
    });
    let surfaces = &rig["properties"]["spec"]["properties"]["surface"]["enum"];
    assert_eq!(*surfaces, json!(["terminal", "browser", "computer", "android", "ios"]));
    assert_eq!(space.api.send("GET", "/openapi/v2", JSON, &[]).unwrap().status(), 200);
}

pub fn nothing_is_served_without_the_token(space: &Space) {
    let mut stranger = space.api.clone();
    stranger.token.push('x');
    for path in [&*space.forwards, "/api", "/version", "/healthz", "/openapi/v3", "/no/such/path"] {
        assert_eq!(stranger.get(path).expect(401)["reason"], "Unauthorized");
    }
}
