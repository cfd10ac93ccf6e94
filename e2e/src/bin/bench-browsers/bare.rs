//! An engine's own protocol, spoken straight to a guest that no daemon holds.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;

use rigs_protocol::browser::{AUTOMATION_PORTS, END};
use rigs_protocol::handshake::{Nonce, greet};
use rigs_protocol::{Request, frame, mux};
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufStream};
use tokio::net::UnixStream;
use tokio::runtime::Runtime;
use tokio_util::io::SyncIoBridge;

use crate::PAGE;

const MIDDLE: &str = "JSON.stringify((({x, y, width, height}) => [x + width / 2 | 0, y + height / 2 | 0])\
                      (document.querySelector('h1').getBoundingClientRect()))";

type Line = BufReader<SyncIoBridge<mux::Stream>>;

pub struct Bare {
    engine: &'static str,
    messages: Line,
    webdriver: Option<Line>,
    /// What the daemon left in the guest: the ids of the session and of its tab.
    memo: Value,
    last_id: u32,
    _runtime: Runtime,
}

fn next(line: &mut Line) -> Vec<u8> {
    line.split(END).next().unwrap().unwrap()
}

impl Bare {
    pub fn attach(folder: &Path, engine: &'static str) -> Self {
        let runtime = Runtime::new().unwrap();
        let opener = runtime.block_on(async {
            let mut channel = BufStream::new(UnixStream::connect(folder.join("session.sock")).await.unwrap());
            let mut bell = UnixStream::connect(folder.join("bell.sock")).await.unwrap();
            loop {
                let nonce = Nonce::new(std::array::from_fn(|_| fastrand::u8(..)));
                bell.write_all(nonce.as_bytes()).await.unwrap();
                if tokio::time::timeout(std::time::Duration::from_secs(3), greet(&mut channel, nonce)).await.is_ok() {
                    break;
                }
            }
            let (opener, pump) = mux::host(channel);
            let held = opener.clone();
            tokio::spawn(async move { (pump.await, bell, held) });
            opener
        });
        let open = |request| {
            let mut stream = runtime.block_on(opener.open()).unwrap();
            runtime.block_on(frame::send(&mut stream, &request)).unwrap();
            BufReader::new(SyncIoBridge::new_with_handle(stream, runtime.handle().clone()))
        };
        let mut messages = open(Request::AttachBrowser);
        let memo = serde_json::from_slice(&next(&mut messages)[1..]).unwrap();
        let mut webdriver = (engine == "webkit").then(|| open(Request::Dial(AUTOMATION_PORTS[0])));
        webdriver.iter_mut().for_each(|line| line.read_exact(&mut [0]).unwrap());
        Self { engine, messages, webdriver, memo, last_id: 0, _runtime: runtime }
    }

    fn send(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": params});
        if self.engine == "chromium" {
            command["sessionId"] = self.memo["tabs"][0]["handle"].clone();
        }
        self.messages.get_mut().write_all(format!("{command}\0").as_bytes()).unwrap();
    }

    fn until(&mut self, field: &str, wanted: Value) -> Value {
        let mut messages =
            std::iter::repeat_with(|| serde_json::from_slice::<Value>(&next(&mut self.messages)).unwrap());
        let mut found = messages.find(|message| message[field] == wanted).unwrap();
        assert!(found["error"].is_null(), "{found}");
        found["result"].take()
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        self.until("id", self.last_id.into())
    }

    fn http(&mut self, path: &str, body: Option<Value>) -> Value {
        let (method, body) = body.map_or(("GET", String::new()), |body| ("POST", body.to_string()));
        let (line, session) = (self.webdriver.as_mut().unwrap(), self.memo["session"].as_str().unwrap());
        let head =
            format!("{method} /session/{session}/{path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {}", body.len());
        line.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        let head = rigs_e2e::network::read_head(line).unwrap();
        assert!(head.contains(" 200 "), "{head}");
        let length = rigs_e2e::network::header(&head, "content-length").unwrap().parse().unwrap();
        serde_json::from_reader::<_, Value>(line.take(length)).unwrap()["value"].take()
    }

    fn evaluate(&mut self, expression: &str) -> String {
        let in_firefox =
            json!({"expression": expression, "awaitPromise": false, "target": {"context": self.memo["current"]}});
        let value = match self.engine {
            "chromium" => self.call("Runtime.evaluate", json!({"expression": expression}))["result"]["value"].take(),
            "firefox" => self.call("script.evaluate", in_firefox)["result"]["value"].take(),
            _ => self.http("execute/sync", Some(json!({"script": format!("return {expression}"), "args": []}))),
        };
        value.as_str().unwrap().to_owned()
    }

    fn click(&mut self) -> Value {
        let [x, y]: [i64; 2] = serde_json::from_str(&self.evaluate(MIDDLE)).unwrap();
        let steps = json!([{"type": "pointerMove", "x": x, "y": y}, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]);
        let actions = json!({"context": self.memo["current"], "actions": [{"type": "pointer", "id": "pointer", "actions": steps}]});
        let mouse = |kind, button| json!({"type": kind, "x": x, "y": y, "button": button, "clickCount": 1});
        match self.engine {
            "chromium" => {
                self.send("Input.dispatchMouseEvent", mouse("mouseMoved", "none"));
                self.send("Input.dispatchMouseEvent", mouse("mousePressed", "left"));
                self.call("Input.dispatchMouseEvent", mouse("mouseReleased", "left"))
            }
            "firefox" => self.call("input.performActions", actions),
            _ => self.http("actions", Some(actions)),
        }
    }

    pub fn act(&mut self, verb: &str) {
        let tab = self.memo["current"].clone();
        match (verb, self.engine) {
            ("navigate", "chromium") => {
                self.send("Page.navigate", json!({"url": PAGE}));
                self.until("method", json!("Page.loadEventFired"))
            }
            ("navigate", "firefox") => {
                self.call("browsingContext.navigate", json!({"context": tab, "url": PAGE, "wait": "complete"}))
            }
            // This session's WebDriver waits for no load, so the window says when it is over.
            ("navigate", _) => {
                self.send("go", json!({"tab": tab, "url": PAGE}));
                self.until("method", json!("loaded"))
            }
            ("click", _) => self.click(),
            ("extract", _) => self.evaluate("document.body.innerText").into(),
            (_, "chromium") => self.call("Page.captureScreenshot", json!({"format": "jpeg", "quality": 75})),
            (_, "firefox") => self.call(
                "browsingContext.captureScreenshot",
                json!({"context": tab, "format": {"type": "image/jpeg", "quality": 0.75}}),
            ),
            _ => self.http("screenshot", None),
        };
    }
}
