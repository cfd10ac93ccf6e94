//! Requests to a WebDriver server in the guest.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::header::HOST;
use http::{Method, Request};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rigs_protocol::browser::AUTOMATION_PORTS;
use rigs_verbs::error::{Error, Result};
use serde_json::Value;

use crate::Guest;
use crate::link::{LONGEST_MESSAGE, take, text};

pub struct Client {
    guest: Arc<dyn Guest>,
    idle: Mutex<Option<SendRequest<Full<Bytes>>>>,
}

impl Client {
    pub fn new(guest: Arc<dyn Guest>) -> Self {
        Self { guest, idle: Mutex::default() }
    }

    /// With no body it is a GET.
    pub async fn request(&self, path: &str, body: Option<Value>) -> Result<Value> {
        let request = Request::builder().method(if body.is_some() { Method::POST } else { Method::GET });
        let body = Full::from(body.map(|body| body.to_string()).unwrap_or_default());
        let request = request.uri(path).header(HOST, "127.0.0.1").body(body);
        let exchange = async {
            let idle = self.idle.lock().unwrap().take();
            let mut sender = match idle {
                Some(mut sender) if !sender.is_closed() => sender.ready().await.ok().map(|()| sender)?,
                _ => self.connect().await?,
            };
            let response = sender.send_request(request.ok()?).await.ok()?;
            let is_success = response.status().is_success();
            let body = Limited::new(response.into_body(), LONGEST_MESSAGE).collect().await.ok()?.to_bytes();
            *self.idle.lock().unwrap() = Some(sender);
            Some((is_success, take(serde_json::from_slice(&body).ok()?, "/value")))
        };
        match exchange.await.ok_or_else(|| Error::of_browser("its driver does not answer"))? {
            (true, value) => Ok(value),
            (false, fault) => {
                Err(Error::of_browser(&format!("{}: {}", text(&fault["error"]), text(&fault["message"]))))
            }
        }
    }

    async fn connect(&self) -> Option<SendRequest<Full<Bytes>>> {
        let (sender, connection) =
            http1::handshake(TokioIo::new(self.guest.dial(AUTOMATION_PORTS[0]).await?)).await.ok()?;
        tokio::spawn(connection);
        Some(sender)
    }
}
