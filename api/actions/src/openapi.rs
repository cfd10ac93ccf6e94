//! The OpenAPI description of the routes outside the record API, made from the table of routes and the verbs' types.

use rigs_access::routes::ROUTES;
use rigs_verbs::browser::Browser;
use rigs_verbs::computer::Computer;
use rigs_verbs::phone::{Android, Ios};
use rigs_verbs::terminal::Terminal;
use rigs_verbs::{Verbs, verb_schemas};
use serde_json::{Value, json};

fn actions<V: Verbs>() -> Value {
    let tagged = |(verb, description, mut schema): (String, String, Value)| {
        let required = schema["required"].as_array().cloned().unwrap_or_default();
        schema["required"] = [json!("action")].into_iter().chain(required).collect();
        (schema["title"], schema["description"]) = (json!(verb), json!(description));
        schema["properties"]["action"] = json!({"const": verb});
        schema
    };
    json!({"oneOf": verb_schemas::<V>().into_iter().map(tagged).collect::<Vec<_>>()})
}

fn one_or_many(schemas: &[&str]) -> Value {
    let one = json!({"anyOf": schemas.iter().map(|it| json!({"$ref": format!("#/components/schemas/{it}")})).collect::<Value>()});
    json!({"application/json": {"schema": {"oneOf": [one, {"type": "array", "items": one, "maxItems": crate::verbs::BATCH_LIMIT}]}}})
}

pub fn description() -> Value {
    let mut paths = json!({});
    for route in ROUTES {
        let names = route.path.split('/').filter_map(|segment| segment.strip_circumfix('{', '}'));
        let parameters: Vec<_> = names
            .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
            .collect();
        let least_role = route.least_role.map_or("owner".to_owned(), |role| role.to_string());
        let responses = json!({"200": {"description": "Done"}, "default": {"description": "Refused, with the reason"}});
        let mut operation = json!({"summary": route.summary, "parameters": parameters, "responses": responses, "x-least-role": least_role});
        if route.path.ends_with("/actions") {
            let schemas: &[_] = match route.path.rsplit('/').nth(1) {
                Some("terminal") => &["TerminalAction"],
                Some("browser") => &["BrowserAction"],
                Some("computer") => &["ComputerAction"],
                Some("android") => &["AndroidAction"],
                Some("ios") => &["IosAction"],
                _ => &["TerminalAction", "BrowserAction", "ComputerAction", "AndroidAction", "IosAction"],
            };
            operation["requestBody"] = json!({"required": true, "content": one_or_many(schemas)});
            ["200", "default"]
                .into_iter()
                .for_each(|status| operation["responses"][status]["content"] = one_or_many(&["Result"]));
        } else if route.path.ends_with("/requests") {
            operation["requestBody"] = json!({"required": true, "content": {"application/json": {"schema": schemars::schema_for!(rigs_verbs::AccessRequest)}}});
        }
        paths[route.path][route.method.to_lowercase()] = operation;
    }
    let text = json!({"type": "string"});
    let result = json!({
        "type": "object",
        "required": ["ok"],
        "description": "With the verb's own fields beside these.",
        "properties": {
            "ok": {"type": "boolean"},
            "seq": {"type": "integer", "description": "The action's row in the rig's audit log."},
            "rig": text,
            "text": {"type": "string", "description": "The result for a model, with what came from the rig fenced."},
            "error": {"type": "object", "required": ["code", "message"], "properties": {"code": text, "message": text}},
        },
    });
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Rigs actions", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": {
                "TerminalAction": actions::<Terminal>(),
                "BrowserAction": actions::<Browser>(),
                "ComputerAction": actions::<Computer>(),
                "AndroidAction": actions::<Android>(),
                "IosAction": actions::<Ios>(),
                "Result": result,
            },
        },
    })
}
