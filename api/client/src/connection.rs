//! Authenticated HTTP/1.1 over the daemon's Unix socket.

use std::{
    env, fs, io,
    os::unix::net::UnixStream,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Request, Response, StatusCode,
    header::{AUTHORIZATION, HOST},
};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, client::conn::http1};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::{
    AGENT_HEADER, CONVERSATION_HEADER, Error, Home, Result, TokenName, WORKSPACE_HEADER, WORKTREE_HEADER, launch,
};

/// How often a request that met the rate limit is sent again, a second apart.
pub(crate) const RATE_LIMIT_RETRIES: usize = 10;

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

pub fn empty() -> Body {
    full(Bytes::new())
}

struct Connection {
    sender: http1::SendRequest<Body>,
    /// hyper learns of a hang-up only when its task next runs, which may be after a request has been lost to it.
    socket: UnixStream,
}

/// A cheap handle to a daemon. It keeps connections open, and opens another when they are all busy.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    home: Home,
    /// The token, and whom it acts as.
    headers: HeaderMap,
    /// Whether it is meant to outlast a daemon, and so starts the next.
    starts_daemons: bool,
    idle: Mutex<Vec<Connection>>,
}

impl Client {
    /// Connects to the daemon of `home`, starting it if there is none.
    pub async fn connect(home: &Home) -> Result<Self> {
        Self::over(launch::dial_or_start(home)?, home).await
    }

    pub async fn connect_if_running(home: &Home) -> Result<Option<Self>> {
        match launch::dial(home)? {
            Some(stream) => Self::over(stream, home).await.map(Some),
            None => Ok(None),
        }
    }

    async fn over(stream: UnixStream, home: &Home) -> Result<Self> {
        // A RIG_TOKEN that is set but empty is a wrong token, never a way to the admin's.
        let token = match env::var_os("RIG_TOKEN") {
            Some(token) => token.into_string().map_err(|_| Error::MalformedToken)?,
            None => fs::read_to_string(home.admin_token_file()).map_err(Error::file(home.admin_token_file()))?,
        };
        let mut authorization =
            HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(|_| Error::MalformedToken)?;
        authorization.set_sensitive(true);
        let (client, connection) = (
            Self::with_headers(home, HeaderMap::from_iter([(AUTHORIZATION, authorization)])),
            handshake(stream).await?,
        );
        client.idle().push(connection);
        Ok(client)
    }

    /// For a daemon that is known to run.
    pub fn with_headers(home: &Home, headers: HeaderMap) -> Self {
        Self(Arc::new(Shared { home: home.clone(), headers, starts_daemons: false, idle: Mutex::default() }))
    }

    /// A client for a whole session of an agent's.
    pub fn as_agent(&self, name: &str, conversation: &str, workspace: &str, worktree: Option<&str>) -> Result<Self> {
        let (mut headers, worktree) =
            (self.0.headers.clone(), worktree.map(|path| utf8_percent_encode(path, NON_ALPHANUMERIC).to_string()));
        let named = [(AGENT_HEADER, name), (CONVERSATION_HEADER, conversation), (WORKSPACE_HEADER, workspace)];
        for (header, value) in named.into_iter().chain(worktree.as_deref().map(|path| (WORKTREE_HEADER, path))) {
            headers.insert(header, HeaderValue::try_from(value).map_err(|cause| Error::Request(cause.into()))?);
        }
        Ok(Self(Arc::new(Shared { home: self.home().clone(), headers, starts_daemons: true, idle: Mutex::default() })))
    }

    pub fn without_starting(&self) -> Self {
        Self::with_headers(self.home(), self.0.headers.clone())
    }

    /// The one workspace of its token. The daemon's owner has none.
    pub fn token_workspace(&self) -> Option<&str> {
        TokenName::of(self.0.headers.get(AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ")?)
            .map(|token| token.workspace)
    }

    pub fn home(&self) -> &Home {
        &self.0.home
    }

    /// Sends any request, whose URI is a path, and returns the answer whatever its status. The connection is given
    /// over to it, so the answer can stream or be upgraded with `hyper::upgrade::on`.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>> {
        self.exchange(request).await.map(|(response, _)| response)
    }

    /// Like [`Self::send`], but an answer of 400 or above becomes [`Error::Refused`].
    pub async fn stream(&self, request: Request<Body>) -> Result<Response<Incoming>> {
        let response = self.send(request).await?;
        match response.status() {
            status if status.as_u16() < 400 => Ok(response),
            status => Err(Error::refused(status, &response.collect().await?.to_bytes())),
        }
    }

    /// Sends a request and returns the whole body of a successful answer. The connection is used again.
    pub async fn call(&self, request: Request<Bytes>) -> Result<Bytes> {
        let mut retries = 0..RATE_LIMIT_RETRIES;
        loop {
            let (response, connection) = self.exchange(request.clone().map(full)).await?;
            let status = response.status();
            let body = response.collect().await?.to_bytes();
            self.idle().push(connection);
            if status.is_success() {
                return Ok(body);
            }
            if status != StatusCode::TOO_MANY_REQUESTS || retries.next().is_none() {
                return Err(Error::refused(status, &body));
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub async fn get(&self, path: &str) -> Result<Bytes> {
        self.call(Request::get(path).body(Bytes::new()).map_err(Error::Request)?).await
    }

    /// With no body.
    pub async fn post(&self, path: &str) -> Result<Bytes> {
        self.call(Request::post(path).body(Bytes::new()).map_err(Error::Request)?).await
    }

    /// Posts an action. A refusal comes back as its answer, `{"ok": false, …}`, whichever layer refused.
    pub async fn act(&self, path: &str, action: Bytes) -> Result<Value> {
        let (response, connection) =
            self.exchange(Request::post(path).body(full(action)).map_err(Error::Request)?).await?;
        let (status, body) = (response.status(), response.collect().await?.to_bytes());
        self.idle().push(connection);
        let answer =
            serde_json::from_slice(&body).ok().filter(|answer: &Value| answer.is_array() || answer["ok"].is_boolean());
        Ok(answer.unwrap_or_else(|| {
            let code = if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
                "denied"
            } else {
                "unavailable"
            };
            json!({"ok": false, "error": {"code": code, "message": Error::refused(status, &body).to_string()}})
        }))
    }

    async fn exchange(&self, mut request: Request<Body>) -> Result<(Response<Incoming>, Connection)> {
        request.headers_mut().extend(self.0.headers.clone());
        request.headers_mut().insert(HOST, HeaderValue::from_static("localhost"));
        let mut connection = self.ready_connection().await?;
        Ok((connection.sender.send_request(request).await?, connection))
    }

    async fn ready_connection(&self) -> Result<Connection> {
        loop {
            let Some(mut connection) = self.idle().pop() else { break };
            if !rigs_platform::socket::peer_has_gone(&connection.socket) && connection.sender.ready().await.is_ok() {
                return Ok(connection);
            }
        }
        if self.0.starts_daemons {
            return handshake(launch::dial_or_start(self.home())?).await;
        }
        // Only a new command starts a daemon; one that is under way must not undo a `rigctl stop`.
        handshake(launch::dial(self.home())?.ok_or(Error::Connection("it has stopped".into()))?).await
    }

    fn idle(&self) -> std::sync::MutexGuard<'_, Vec<Connection>> {
        self.0.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn handshake(socket: UnixStream) -> Result<Connection> {
    let stream = socket.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(socket.try_clone()?));
    let stream = stream.map_err(|cause| Error::Connection(cause.to_string()))?;
    let (sender, driver) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(driver.with_upgrades());
    Ok(Connection { sender, socket })
}
