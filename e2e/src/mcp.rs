//! A bare client of `rigctl mcp`: JSON-RPC, a line each way. The official SDK's client has a test of its own.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

/// Dropping it closes the server's input, and waits for it to end.
pub struct Mcp {
    pub server: Child,
    answers: Lines<BufReader<ChildStdout>>,
    last_id: u64,
    pub notifications: Vec<Value>,
}

impl Mcp {
    pub fn start(command: &mut Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut client = Self { server, answers, last_id: 0, notifications: Vec::new() };
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        client.request("initialize", hello);
        client.notify("notifications/initialized", json!({}));
        client
    }

    fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.server.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({"method": method, "params": params}));
    }

    /// Returns the request's id, without waiting for its answer.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    /// The next message of any kind.
    pub fn receive(&mut self) -> Value {
        serde_json::from_str(&self.answers.next().expect("the server is there").unwrap()).unwrap()
    }

    pub fn next_answer(&mut self) -> Value {
        loop {
            match self.receive() {
                answer if answer.get("id").is_some() => return answer,
                notification => self.notifications.push(notification),
            }
        }
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        std::iter::repeat_with(|| self.next_answer()).find(|answer| answer["id"] == id).unwrap()
    }

    /// The result's text, as an error if the tool says that it failed.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<String, String> {
        let answer = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        let text = answer["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{answer}")).to_owned();
        if answer["result"]["isError"] == true { Err(text) } else { Ok(text) }
    }

    pub fn exec(&mut self, command: &str) -> Result<String, String> {
        self.call("terminal_use", json!({"action": "exec", "command": command}))
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        let _ = self.server.wait();
    }
}
