//! Talking to a simulator's WebDriverAgent, on its own port of the loopback.

use std::time::Duration;

use rigs_verbs::error::{Error, Fault, Result};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::program::LONGEST_OUTPUT;
use crate::tree::{Attributes, Element};

/// Typing takes a sixtieth of a second for each character.
const PATIENCE: Duration = Duration::from_secs(240);
const TIME_TO_ANSWER: Duration = Duration::from_secs(5);
const NO_SESSION: &str = "invalid session id";

pub struct Agent {
    port: u16,
    client: ureq::Agent,
    session: Mutex<Option<String>>,
}

impl Agent {
    pub fn on(port: u16) -> Self {
        let client = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false).build();
        Self { port, client: client.into(), session: Mutex::default() }
    }

    /// It serves one request at a time, so one that only takes the connection is busy, and not dead.
    pub async fn is_listening(&self) -> bool {
        let connecting = tokio::net::TcpStream::connect(("127.0.0.1", self.port));
        tokio::time::timeout(TIME_TO_ANSWER, connecting).await.is_ok_and(|it| it.is_ok())
    }

    /// With no body it is a GET. Returns the answer's `value`.
    pub async fn request(&self, path: &str, body: Option<&Value>) -> Result<Value> {
        let (client, url, body) =
            (self.client.clone(), format!("http://127.0.0.1:{}/{path}", self.port), body.map(Value::to_string));
        let exchange = move || {
            let mut answer = match body {
                Some(body) => client
                    .post(url)
                    .config()
                    .timeout_global(Some(PATIENCE))
                    .build()
                    .content_type("application/json")
                    .send(body),
                None => client.get(url).config().timeout_global(Some(PATIENCE)).build().call(),
            }?;
            answer.body_mut().with_config().limit(LONGEST_OUTPUT as u64).read_to_vec()
        };
        let answer = tokio::task::spawn_blocking(exchange).await.map_err(mute)?.map_err(mute)?;
        let value = serde_json::from_slice::<Value>(&answer)
            .map_err(mute)?
            .get_mut("value")
            .map(Value::take)
            .unwrap_or_default();
        match value["error"].as_str() {
            Some(error) => {
                Err(Fault::Failed.because("WebDriverAgent refused").quoting(&format!("{error}: {}", value["message"])))
            }
            None => Ok(value),
        }
    }

    /// A request that finds the session dead has done nothing, so it is made again in a new one.
    pub async fn in_session(&self, path: &str, body: Option<&Value>) -> Result<Value> {
        let mut session = self.session.lock().await;
        if let Some(id) = &*session {
            match self.request(&format!("session/{id}/{path}"), body).await {
                Err(error) if error.quoted.starts_with(NO_SESSION) => {}
                answer => return answer,
            }
        }
        let opened = self.request("session", Some(&json!({"capabilities": {"alwaysMatch": {}}}))).await?;
        let id =
            opened["sessionId"].as_str().filter(|id| id.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-'));
        let id = session.insert(id.ok_or_else(|| mute("it gave no session"))?.to_owned());
        self.request(&format!("session/{id}/{path}"), body).await
    }
}

pub fn mute(cause: impl ToString) -> Error {
    Fault::Failed.because("WebDriverAgent does not answer as it should").quoting(&cause.to_string())
}

const CONTROLS: &str = "button cell icon key link menuitem picker pickerwheel searchfield securetextfield slider stepper \
                        switch tab textfield textview toggle";
const SCROLLERS: [&str; 3] = ["collectionview", "scrollview", "table"];

/// An element of the agent's `source`.
pub fn element(node: &Attributes) -> Option<Element> {
    let [x, y, width, height] = ["x", "y", "width", "height"].map(|name| node.get(name).parse::<f64>().unwrap_or(0.0));
    let kind = node.get("type").trim_start_matches("XCUIElementType").to_lowercase();
    let (scrolls, is_secret) = (SCROLLERS.contains(&&*kind), kind == "securetextfield");
    let is_control = scrolls || CONTROLS.split_whitespace().any(|it| it == kind);
    let mut states = node.words(&[("focused", "true", "focused"), ("enabled", "false", "disabled")]);
    states.extend(scrolls.then_some("scrollable"));
    (node.get("visible") != "false" && width > 0.0 && height > 0.0).then(|| Element {
        role: if is_control { kind } else { String::new() },
        name: node.first(if is_control { &["label", "placeholderValue"] } else { &["label", "value"] }),
        id: node.first(&["name"]),
        value: if is_control && !is_secret { node.first(&["value"]) } else { String::new() },
        states,
        middle: [x + width / 2.0, y + height / 2.0].map(|it| it as u32),
        depth: 0,
    })
}
