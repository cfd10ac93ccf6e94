//! The tools, as a model sees them. Every byte here is paid for in each of its requests.

use rigs_verbs::browser::Browser;
use rigs_verbs::computer::Computer;
use rigs_verbs::phone::{Android, Ios};
use rigs_verbs::terminal::Terminal;
use rigs_verbs::{AccessRequest, Verbs, fence, flat_fields, flat_schema};
use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Map, Value, json};

pub const LIST: &str = "rig_list";
pub const CLOSE: &str = "rig_close";
pub const REQUEST_ACCESS: &str = "rig_request_access";

pub fn instructions() -> String {
    format!("Rigs are disposable machines. A person can watch one and take it over. {}", fence::EXPLANATION)
}

fn tool(
    name: &'static str,
    description: String,
    properties: Map<String, Value>,
    required: &[&str],
    annotations: ToolAnnotations,
) -> Tool {
    let mut schema =
        Map::from_iter([("type".to_owned(), json!("object")), ("properties".to_owned(), properties.into())]);
    if !required.is_empty() {
        schema.insert("required".to_owned(), json!(required));
    }
    Tool::new(name, description, schema).with_annotations(annotations)
}

fn surface<V: Verbs>(what: &str, choices: &[&str]) -> Tool {
    let (verbs, mut properties) = flat_schema::<V>();
    properties.extend(choices.iter().chain(&["rig"]).map(|name| (name.to_string(), json!({"type": "string"}))));
    let description = format!("{what} It is opened on first use and then reused; rig names another.\n{verbs}");
    tool(
        V::TOOL,
        description,
        properties,
        &["action"],
        ToolAnnotations::new().read_only(false).destructive(true).open_world(true),
    )
}

pub fn all() -> Vec<Tool> {
    let closed_world = || ToolAnnotations::new().open_world(false);
    let rig = Map::from_iter([("rig".to_owned(), json!({"type": "string"}))]);
    vec![
        surface::<Terminal>("Use this conversation's Linux VM: by default Debian with git, gcc and Python; for more, sudo apt-get update and install. Its network reaches only allowed hosts.", &[]),
        surface::<Browser>(
            "Use this conversation's browser. engine: chromium (default), firefox or webkit. localhost is the terminal. \
             A target is a ref, a CSS selector or a screenshot's coordinate; it is awaited for timeout seconds.",
            &["engine"],
        ),
        surface::<Computer>(
            "Use this conversation's Linux desktop. localhost is the terminal. Actions return a screenshot, whose \
             pixels coordinate is in. text is the text or key, or for the mouse the keys to hold.",
            &[],
        ),
        surface::<Android>(
            "Use this conversation's Android device, which is not isolated from the host. device: an emulator or AVD. \
             Aim by ref or a screenshot's coordinate.",
            &["device"],
        ),
        surface::<Ios>(
            "Use this conversation's iOS simulator, which is not isolated from the host. device: such as iPhone 16. \
             Aim by ref or a screenshot's coordinate.",
            &["device"],
        ),
        tool(LIST, "List the workspace's rigs.".into(), Map::new(), &[], closed_world().read_only(true)),
        tool(
            CLOSE,
            "Destroy a rig and its files. rig may be left out if this conversation has only one.".into(),
            rig,
            &[],
            closed_world().destructive(true).idempotent(true),
        ),
        tool(
            REQUEST_ACCESS,
            "Ask a person to let a rig reach host (on port; default 80 and 443), or to serve its port as domain (name.test).".into(),
            flat_fields::<AccessRequest>(),
            &[],
            closed_world().destructive(false),
        ),
    ]
}

#[cfg(test)]
mod tests {
    /// Half of what Playwright MCP spends on a browser alone is the budget for all five surfaces.
    #[test]
    fn the_schemas_are_within_their_budget() {
        let sizes: Vec<_> = super::all().iter().map(|tool| serde_json::to_string(tool).unwrap().len()).collect();
        assert!(sizes.iter().sum::<usize>() + sizes.len() < 21_857 / 2, "{sizes:?}");
    }
}
