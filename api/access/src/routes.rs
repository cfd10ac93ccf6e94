//! Every route outside the record API, and who may call it. One that is not listed is the daemon's owner's alone.

use rigs_crds::Role;

use crate::Principal;

pub struct Route {
    pub method: &'static str,
    pub path: &'static str,
    /// `None` for the daemon's owner alone.
    pub least_role: Option<Role>,
    pub summary: &'static str,
}

const fn route(method: &'static str, path: &'static str, least_role: Option<Role>, summary: &'static str) -> Route {
    Route { method, path, least_role, summary }
}

const ANYONE: Option<Role> = Some(Role::Agent);
const PEOPLE: Option<Role> = Some(Role::Member);
const OWNER: Option<Role> = None;

#[rustfmt::skip]
pub const ROUTES: &[Route] = &[
    route("GET", "/v1/openapi.json", ANYONE, "This description"),
    route("GET", "/v1/whoami", ANYONE, "The caller's name, role, workspace and conversation"),
    route("GET", "/v1/workspaces/{workspace}/rigs", ANYONE, "The workspace's live rigs: surface, phase, display and controller"),
    route("POST", "/v1/workspaces/{workspace}/rigs/{rig}/actions", ANYONE, "Take an action, or a batch of them"),
    route("POST", "/v1/workspaces/{workspace}/conversations/{conversation}/terminal/actions", ANYONE, "The same on the conversation's terminal, which is opened if need be"),
    route("POST", "/v1/workspaces/{workspace}/conversations/{conversation}/browser/actions", ANYONE, "The same on the conversation's browser; ?engine= is chromium, firefox or webkit"),
    route("POST", "/v1/workspaces/{workspace}/conversations/{conversation}/computer/actions", ANYONE, "The same on the conversation's desktop"),
    route("POST", "/v1/workspaces/{workspace}/conversations/{conversation}/android/actions", ANYONE, "The same on its Android device; ?device= is an emulator's serial or an AVD"),
    route("POST", "/v1/workspaces/{workspace}/conversations/{conversation}/ios/actions", ANYONE, "The same on its iOS simulator; ?device= is a device type"),
    route("POST", "/v1/workspaces/{workspace}/conversations/{conversation}/requests", ANYONE, "Ask a person for a host or a dev domain"),
    route("POST", "/v1/workspaces/{workspace}/rigs/{rig}/exec", ANYONE, "Stream a command over an upgraded connection, for rigctl"),
    route("POST", "/v1/workspaces/{workspace}/rigs/{rig}/touch", ANYONE, "Count as use, which wakes the rig"),
    route("GET", "/v1/workspaces/{workspace}/rigs/{rig}/log", ANYONE, "The console, and the output of set-up and services"),
    route("GET", "/v1/workspaces/{workspace}/rigs/{rig}/frames", PEOPLE, "The screen, live, as multipart/x-mixed-replace; ?width= and ?height= bound it"),
    route("POST", "/v1/workspaces/{workspace}/rigs/{rig}/take", PEOPLE, "Take control"),
    route("POST", "/v1/workspaces/{workspace}/rigs/{rig}/release", PEOPLE, "Release control"),
    route("GET", "/v1/workspaces/{workspace}/rigs/{rig}/audit", PEOPLE, "The audit log, one JSON object a line; ?follow=true goes on"),
    route("GET", "/v1/workspaces/{workspace}/rigs/{rig}/view", PEOPLE, "A WebSocket: the screen and its sound one way, and a person's input the other"),
    route("GET", "/v1/workspaces/{workspace}/rigs/{rig}/shell", PEOPLE, "A WebSocket to a login shell; ?columns= and ?rows= size it"),
    route("POST", "/v1/workspaces/{workspace}/rigs/{rig}/grants", PEOPLE, "A short-lived grant for the two routes below; ?scope= is watch or write"),
    route("GET", "/rig/clipboard/{id}", PEOPLE, "The rig's clipboard, or with ?dragged=true what is being dragged"),
    route("PUT", "/rig/clipboard/{id}", PEOPLE, "Put text, a PNG or a JPEG on the rig's clipboard"),
    route("GET", "/rig/files/{id}", PEOPLE, "Download the file at ?path="),
    route("POST", "/rig/files/{id}", PEOPLE, "Drop files: one ?file=SIZE:NAME for each, and their bytes in a row"),
    route("POST", "/v1/workspaces/{workspace}/manifests/plan", PEOPLE, "What applying some YAML would change, with the requests that would do it"),
    route("POST", "/v1/workspaces/{workspace}/manifests/yaml", PEOPLE, "A record as a person would write it"),
    route("GET", "/v1/host/images", PEOPLE, "The built-in images and WebDriverAgent, with the progress of their builds"),
    route("POST", "/v1/host/images/{name}", OWNER, "Start building one of them"),
    route("POST", "/v1/workspaces/{workspace}/images", OWNER, "Import the image in the body; takes ?name= and ?sha256="),
    route("POST", "/daemon/logins", PEOPLE, "A link that logs one browser in, once"),
    route("POST", "/mcp", ANYONE, "MCP over streamable HTTP"),
    route("POST", "/daemon/tethers/{token}", ANYONE, "Keep the rigs that carry this token open while the request lasts"),
    route("GET", "/daemon/info", ANYONE, "The daemon's pid, URL and version"),
    route("GET", "/daemon/kubeconfig", PEOPLE, "A kubeconfig with the caller's own token"),
    route("POST", "/daemon/stop", OWNER, "Stop the daemon"),
    route("GET", "/metrics", OWNER, "Prometheus metrics"),
];

/// `path` is the route's pattern, and `workspace` what stands for `{workspace}` in it.
pub fn check(who: &Principal, method: &str, path: &str, workspace: Option<&str>) -> Result<(), String> {
    if workspace.is_some_and(|workspace| !who.belongs_to(workspace)) {
        return Err(who.refusal_elsewhere());
    }
    // A method that the route lacks is refused by the route itself.
    let listed = || ROUTES.iter().filter(|route| route.path == path);
    match listed().find(|route| route.method == method).or(listed().next()).and_then(|route| route.least_role) {
        _ if who.is_owner() => Ok(()),
        Some(least) if who.role >= least => Ok(()),
        Some(_) => Err(format!("the agent {} may not do this; it needs a person", who.name)),
        None => Err("only the daemon's owner may do this".to_owned()),
    }
}
