//! What Chromium's events mean.

use serde_json::{Value, json};

use super::JPEG;
use super::devtools::{auto_attach, call};
use crate::link::{Link, text};
use crate::picture;

pub fn interpret(link: &Link, event: &Value) {
    let (params, session) = (&event["params"], text(&event["sessionId"]));
    let field = |name: &str| text(&params[name]);
    let tab = || link.read(|state| state.tabs.iter().find(|tab| tab.handle == session).map(|tab| tab.id.clone()));
    let send = |method, params| drop(call(link, session, method, params));
    // A tab's id is that of its top frame.
    match text(&event["method"]) {
        "Target.attachedToTarget" => attach(link, &params["targetInfo"], field("sessionId")),
        "Target.detachedFromTarget" => link.update(|state| {
            state.tab_closed(field("targetId"));
            state.frames.retain(|_, session| session != field("sessionId"));
        }),
        "Inspector.targetCrashed" => {
            link.update(|state| state.tabs.iter_mut().for_each(|tab| tab.has_crashed |= tab.handle == session));
        }
        "Page.frameRequestedNavigation" if field("disposition") == "currentTab" && field("url").starts_with("http") => {
            link.update(|state| state.load_began(field("frameId")));
        }
        "Page.frameStartedLoading" => link.update(|state| state.load_began(field("frameId"))),
        "Page.frameStoppedLoading" => link.update(|state| state.load_ended(field("frameId"))),
        "Page.frameNavigated" | "Runtime.executionContextsCleared" => {
            link.worlds.lock().unwrap().clear();
            if let Some(url) = params["frame"]["unreachableUrl"].as_str() {
                let id = text(&params["frame"]["id"]);
                if link.read(|state| state.tab(id).is_some_and(|tab| tab.failure.is_none())) {
                    link.update(|state| state.load_failed(id, &format!("{url} cannot be reached")));
                }
            }
        }
        "Page.javascriptDialogOpening" if field("type") == "beforeunload" => {
            send("Page.handleJavaScriptDialog", json!({"accept": true}));
        }
        "Page.javascriptDialogOpening" => {
            let tab = tab().unwrap_or_default();
            link.update(|state| state.dialog_opened(&tab, field("type"), field("message")));
        }
        "Page.javascriptDialogClosed" => link.update(|state| state.dialog = None),
        "Page.screencastFrame" => {
            send("Page.screencastFrameAck", json!({"sessionId": params["sessionId"].as_u64()}));
            let stop = || send("Page.stopScreencast", json!({}));
            if tab() != link.read(|state| Some(state.current.clone())) {
                return stop();
            }
            let frame = picture::checked(field("data").to_owned(), JPEG).ok();
            link.cast.send_modify(|cast| cast.push(frame, stop));
        }
        "Browser.downloadWillBegin" => link.update(|state| {
            state.download_began(field("guid"), field("suggestedFilename"));
            state.load_ended(field("frameId"));
        }),
        "Browser.downloadProgress" if field("state") != "inProgress" => {
            link.update(|it| {
                it.download_ended(field("guid"), field("state") == "completed", params["filePath"].as_str())
            });
        }
        "Runtime.consoleAPICalled" => {
            let values: Vec<_> = params["args"].as_array().into_iter().flatten().map(show).collect();
            link.logs.logged(field("type"), &values.join(" "));
        }
        "Runtime.exceptionThrown" => link.logs.logged("error", &show(&params["exceptionDetails"]["exception"])),
        "Network.requestWillBeSent" => {
            if let Some(status) = params["redirectResponse"]["status"].as_u64() {
                link.logs.answered(field("requestId"), &status.to_string());
            }
            link.logs.requested(
                field("requestId"),
                text(&params["request"]["method"]),
                text(&params["request"]["url"]),
            );
        }
        "Network.responseReceived" => link.logs.answered(field("requestId"), &params["response"]["status"].to_string()),
        "Network.loadingFailed" => link.logs.answered(field("requestId"), field("errorText")),
        _ => {}
    }
}

fn attach(link: &Link, target: &Value, session: &str) {
    let send = |method, params| drop(call(link, session, method, params));
    if target["type"] == "page" {
        link.update(|state| state.tab_opened(text(&target["targetId"]), session));
        send("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
    } else {
        link.update(|state| state.frame_attached(text(&target["targetId"]), session));
    }
    send("Page.enable", json!({}));
    send("Runtime.enable", json!({}));
    // No body is ever asked for.
    send("Network.enable", json!({"maxTotalBufferSize": 0, "maxResourceBufferSize": 0, "maxPostDataSize": 1}));
    send("Target.setAutoAttach", auto_attach("iframe"));
    send("Runtime.runIfWaitingForDebugger", json!({}));
}

/// A remote object, as a console would show it.
fn show(object: &Value) -> String {
    let is_array = object["subtype"] == "array";
    match (&object["value"], object["preview"]["properties"].as_array()) {
        (Value::String(text), _) => text.clone(),
        (_, Some(properties)) if is_array || object["subtype"].is_null() => {
            let name = |it: &Value| if is_array { String::new() } else { format!("{}: ", text(&it["name"])) };
            let shown: Vec<_> = properties.iter().map(|it| name(it) + text(&it["value"])).collect();
            if is_array { format!("[{}]", shown.join(", ")) } else { format!("{{{}}}", shown.join(", ")) }
        }
        _ if object["type"] == "undefined" => "undefined".to_owned(),
        (value, _) => object["description"].as_str().map_or_else(|| value.to_string(), String::from),
    }
}
