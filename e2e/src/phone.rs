//! Every verb of a phone, through MCP. It asserts only what holds on real devices too, so `check-phone` runs it on them.

use serde_json::{Value, json};

use crate::mcp::Mcp;
use crate::{Home, assert_mentions};

/// It would be harmless on the host, and would not come back the same.
pub const HOSTILE: [&str; 4] = ["#a ~/b 5%s \"q\" $x;", "'; echo $(echo) `echo` '", "-n *", "\\ & | >"];

pub struct Phone {
    pub mcp: Mcp,
    tool: &'static str,
    device: Option<String>,
}

impl Phone {
    /// An agent whose worktree is this folder.
    pub fn of(home: &Home, surface: &str, device: Option<&str>, worktree: &str) -> Self {
        let mcp = Mcp::start(&mut home.command(&["mcp", "--conversation", "talk", "--worktree", worktree]));
        Self { mcp, tool: if surface == "ios" { "ios_use" } else { "mobile_use" }, device: device.map(String::from) }
    }

    pub fn try_act(&mut self, verb: &str, mut fields: Value) -> Result<String, String> {
        (fields["action"], fields["device"]) = (json!(verb), json!(self.device));
        self.mcp.call(self.tool, fields)
    }

    #[track_caller]
    pub fn act(&mut self, verb: &str, fields: Value) -> String {
        let text = self.try_act(verb, fields).unwrap_or_else(|refusal| panic!("{verb}: {refusal}"));
        println!("ok {verb}");
        text
    }

    /// The app at `package` should open with the focus in a text field. It is uninstalled at the end.
    pub fn use_every_verb(&mut self, package: &str, app: &str) {
        let is_ios = self.tool == "ios_use";
        self.act(if is_ios { "install_app" } else { "install_apk" }, json!({"path": package}));
        self.act("start_app", json!({"app": app}));
        self.act("wait", json!({"duration": 0.5}));
        self.act("type", json!({"text": HOSTILE[0]}));
        self.act("key", json!({"text": "backspace"}));
        let picture = self.act("screenshot", json!({}));
        let size: Vec<u32> = picture.split([' ', 'x', ',']).filter_map(|word| word.parse().ok()).collect();
        let middle = [size[0] / 2, size[1] / 2];
        let dump = self.act("ui_dump", json!({}));
        let control = dump.lines().skip(1).find_map(|line| line.split_once("](")?.1.split(' ').next());
        self.act("tap", json!({"ref": control.expect("the app has a control")}));
        self.act("tap", json!({"coordinate": middle}));
        self.act("long_press", json!({"coordinate": middle}));
        self.act("swipe", json!({"start_coordinate": middle, "coordinate": [middle[0], 100], "duration_ms": 120}));
        self.act("open_url", json!({"url": "https://127.0.0.1/?a=1&b='2'"}));
        let echo = if is_ios { "/bin/echo" } else { "echo" };
        let argv = json!({"argv": [echo, HOSTILE[0], HOSTILE[1], HOSTILE[2]]});
        assert_mentions(
            &self.act(if is_ios { "spawn" } else { "shell" }, argv),
            &["Exit code 0", &HOSTILE[..3].join(" ")],
        );
        if is_ios {
            self.act("clipboard_write", json!({"text": "é ß 日本語 🙂"}));
            assert_mentions(&self.act("clipboard_read", json!({})), &["é ß 日本語 🙂"]);
            ["home", "lock", "unlock"].into_iter().for_each(|verb| drop(self.act(verb, json!({}))));
        } else {
            self.act("rotate", json!({"orientation": "landscape"}));
            self.act("rotate", json!({"orientation": "portrait"}));
            self.act("clear_app_data", json!({"app": app}));
        }
        self.act("stop_app", json!({"app": app}));
        self.act("uninstall_app", json!({"app": app}));
        assert!(self.try_act("start_app", json!({"app": app})).is_err(), "it started after it was uninstalled");
    }
}

impl Home {
    pub fn allow_host_access(&self) {
        let guardrails = json!({"guardrails": [{"class": "hostAccess", "decision": "allow"}]});
        self.apply(&crate::api::record("RigPolicy", "phones", guardrails).to_string()).ok();
    }
}
