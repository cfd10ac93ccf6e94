//! Git's smart HTTP protocol. Each request is made anew, from a remote that the host knows and a few named headers.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::TryStreamExt;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, Method, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use rigs_forge::packets::Commands;
use rigs_forge::{Body, empty, full};
use rigs_git::{Remote, Scheme, Served};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio_util::io::{ReaderStream, StreamReader};

use super::rules::Operation;
use super::{Broker, Standing, failed};
use crate::refusal::{Code, Refusal};

/// A fetch or a push is one request for the refs and then some more. Beyond these it counts as another.
const REQUESTS_OF_A_FETCH: u32 = 64;
const LONGEST_EXCHANGE: Duration = Duration::from_secs(10 * 60);
const REDIRECTS: usize = 5;
const ASKED: [HeaderName; 3] = [ACCEPT, CONTENT_TYPE, HeaderName::from_static("git-protocol")];

pub type Exchanges = Mutex<HashMap<(Remote, Operation), Exchange>>;

#[derive(Clone)]
pub struct Exchange {
    /// After the forge's redirects.
    url: String,
    credentials: HeaderMap,
    began: Instant,
    requests_left: u32,
}

pub fn only(headers: &HeaderMap, names: &[HeaderName]) -> HeaderMap {
    names.iter().filter_map(|name| Some((name.clone(), headers.get(name)?.clone()))).collect()
}

pub fn request(method: Method, url: &str, headers: HeaderMap, body: Body) -> Result<Request<Body>, Refusal> {
    let mut request = Request::builder()
        .method(method)
        .uri(url)
        .body(body)
        .map_err(|_| Code::Failed.because("the forge named a URL that is not valid"))?;
    *request.headers_mut() = headers;
    Ok(request)
}

pub fn has_same_origin(one: &str, other: &str) -> bool {
    let origin = |url: &str| url.parse::<Uri>().ok().map(|uri| (uri.scheme().cloned(), uri.authority().cloned()));
    origin(one).is_some_and(|one| Some(one) == origin(other))
}

/// The forge's answer as the guest may see it. Of a failure that is the status alone.
pub fn relayed<B>(answer: Response<B>, remote: &Remote) -> Result<Response<Body>, Refusal>
where
    B: hyper::body::Body<Data = bytes::Bytes, Error: Into<axum::BoxError>> + Send + 'static,
{
    match answer.status() {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(Code::Denied.because(format!(
            "{} refused the host's credentials ({}); check that git can do this on the host",
            remote.host,
            answer.status()
        ))),
        StatusCode::TOO_MANY_REQUESTS => Err(Code::OverTheRate.because(format!("{} asks for a pause", remote.host))),
        status if !status.is_success() => Err(Code::Failed.because(format!("{} answered {status}", remote.host))),
        _ => {
            let headers = only(answer.headers(), &[CONTENT_TYPE, CONTENT_ENCODING, CONTENT_LENGTH]);
            let mut response = Response::new(answer.into_body().map_err(Into::into).boxed_unsync());
            *response.headers_mut() = headers;
            Ok(response)
        }
    }
}

pub fn response(status: StatusCode, content_type: &str, body: impl Into<bytes::Bytes>) -> Response<Body> {
    Response::builder().status(status).header(CONTENT_TYPE, content_type).body(full(body)).expect("the type is our own")
}

fn refused(Refusal { code, message, .. }: Refusal, is_lfs: bool) -> Response<Body> {
    let status = match code {
        Code::NotFound => StatusCode::NOT_FOUND,
        // git-lfs then waits and tries again. git would only hide the message.
        Code::OverTheRate if is_lfs => StatusCode::TOO_MANY_REQUESTS,
        _ => StatusCode::FORBIDDEN,
    };
    let mut refusal = match is_lfs {
        true => {
            response(status, super::lfs::TYPE, serde_json::json!({"message": format!("rigs: {message}")}).to_string())
        }
        false => response(status, "text/plain", format!("rigs: {message}\n")),
    };
    refusal.headers_mut().extend((code == Code::OverTheRate).then(|| (http::header::RETRY_AFTER, 30.into())));
    refusal
}

fn password(headers: &HeaderMap) -> Option<String> {
    let login = BASE64_STANDARD.decode(headers.get(AUTHORIZATION)?.to_str().ok()?.strip_prefix("Basic ")?).ok()?;
    Some(String::from_utf8(login).ok()?.split_once(':')?.1.to_owned())
}

impl Broker {
    pub(super) async fn serve_http(self: Arc<Self>, stream: UnixStream) {
        let answer = hyper::service::service_fn(|request| {
            let broker = self.clone();
            async move { Ok::<_, !>(broker.answer(request).await) }
        });
        let _ = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), answer).await;
    }

    async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        if !password(request.headers()).is_some_and(|secret| self.is_its_secret(&secret)) {
            let mut challenge =
                response(StatusCode::UNAUTHORIZED, "text/plain", "rigs: the broker takes this rig's own secret\n");
            challenge.headers_mut().insert(WWW_AUTHENTICATE, http::HeaderValue::from_static("Basic realm=\"rigs\""));
            return challenge;
        }
        let is_lfs = request.uri().path().contains("/info/lfs/");
        self.route(request).await.unwrap_or_else(|refusal| refused(refusal, is_lfs))
    }

    async fn route(&self, request: Request<Incoming>) -> Result<Response<Body>, Refusal> {
        let (standing, uri) = (self.standing().await?, request.uri().clone());
        let mut remotes: Vec<_> = standing.remotes.iter().collect();
        remotes.sort_by_key(|served| served.remote.scheme == Scheme::Ssh);
        for served in remotes {
            let Some(rest) =
                uri.path().strip_prefix(&served.remote.broker_path()).and_then(|rest| rest.strip_prefix('/'))
            else {
                continue;
            };
            let named = uri.query().and_then(|query| query.strip_prefix("service="));
            match (request.method(), rest, named.and_then(Operation::of_service), Operation::of_service(rest)) {
                (&Method::GET, "info/refs", Some(operation), _) => {
                    return self
                        .list_refs(
                            &standing,
                            served,
                            operation,
                            &format!("/info/refs?service={}", named.unwrap_or_default()),
                            request.headers(),
                        )
                        .await;
                }
                (&Method::POST, _, _, Some(operation)) => {
                    return self.call_service(&standing, served, operation, rest, request).await;
                }
                (&Method::POST, "info/lfs/objects/batch", ..) => {
                    return self.lfs_batch(&standing, served, request).await;
                }
                _ if let Some(ticket) = rest.strip_prefix(super::lfs::TRANSFERS) => {
                    return self.lfs_transfer(&standing, ticket, request).await;
                }
                _ => {}
            }
        }
        Err(Code::NotFound.because(
            "the broker only fetches from and pushes to the worktree's own remotes; add one on the host, and sync",
        ))
    }

    async fn begin(&self, standing: &Standing, served: &Served, operation: Operation) -> Result<Exchange, Refusal> {
        let remote = served.remote.over_http();
        let credentials =
            self.admit(standing, operation, &remote, self.credentials(standing, operation, served)).await?;
        // Before a large push, git sends an empty one to see whether it may.
        let requests_left = if operation.writes() { 2 } else { REQUESTS_OF_A_FETCH };
        Ok(Exchange { url: remote.to_string(), credentials, began: Instant::now(), requests_left })
    }

    /// Follows redirects, and returns where they led. `headers` go to the first origin alone.
    pub(super) async fn get(
        &self,
        standing: &Standing,
        remote: &Remote,
        first: &str,
        headers: HeaderMap,
    ) -> Result<(String, Response<Incoming>), Refusal> {
        let mut url = first.to_owned();
        for _ in 0..=REDIRECTS {
            let headers = if has_same_origin(first, &url) { headers.clone() } else { only(&headers, &ASKED) };
            let reach = standing.reach(remote, &self.owner);
            let answer = rigs_forge::send(&standing.gate, &reach, request(Method::GET, &url, headers, empty())?)
                .await
                .map_err(failed)?;
            url = match answer
                .headers()
                .get(LOCATION)
                .and_then(|it| it.to_str().ok())
                .filter(|_| answer.status().is_redirection())
            {
                Some(path) if path.starts_with('/') => url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/") + path,
                Some(elsewhere) => elsewhere.to_owned(),
                None => return Ok((url, answer)),
            };
        }
        Err(Code::Failed.because(format!("{} redirects without end", remote.host)))
    }

    async fn list_refs(
        &self,
        standing: &Standing,
        served: &Served,
        operation: Operation,
        path: &str,
        asked: &HeaderMap,
    ) -> Result<Response<Body>, Refusal> {
        let (mut exchange, mut headers) = (self.begin(standing, served, operation).await?, only(asked, &ASKED));
        headers.extend(exchange.credentials.clone());
        let (reached, answer) = self.get(standing, &served.remote, &format!("{}{path}", exchange.url), headers).await?;
        if !has_same_origin(&reached, &exchange.url) {
            exchange.credentials.clear();
        }
        exchange.url = reached.strip_suffix(path).map_or(exchange.url, String::from);
        self.exchanges.lock().unwrap().insert((served.remote.clone(), operation), exchange);
        relayed(answer, &served.remote)
    }

    async fn call_service(
        &self,
        standing: &Standing,
        served: &Served,
        operation: Operation,
        service: &str,
        sent: Request<Incoming>,
    ) -> Result<Response<Body>, Refusal> {
        let go_on = |exchange: &mut Exchange| {
            exchange.requests_left =
                exchange.requests_left.checked_sub(1).filter(|_| exchange.began.elapsed() < LONGEST_EXCHANGE)?;
            Some(exchange.clone())
        };
        let under_way = self.exchanges.lock().unwrap().get_mut(&(served.remote.clone(), operation)).and_then(go_on);
        let exchange = match under_way {
            Some(exchange) => exchange,
            None => self.begin(standing, served, operation).await?,
        };
        let (mut headers, (head, body)) = (only(sent.headers(), &ASKED), sent.into_parts());
        // A push is read here, so it may not be in any encoding.
        let described = if operation.writes() { &[CONTENT_LENGTH][..] } else { &[CONTENT_LENGTH, CONTENT_ENCODING] };
        headers.extend(only(&head.headers, described));
        headers.extend(exchange.credentials);

        let (mut body, mut start) = (StreamReader::new(body.into_data_stream().map_err(io::Error::other)), Vec::new());
        if operation.writes() {
            let commands = Commands::read(&mut body).await.map_err(failed)?;
            if let Err(refusal) = self.admit_push(standing, &served.remote, &commands).await {
                // Git reads no answer before it has sent all.
                let _ = tokio::io::copy(&mut body, &mut tokio::io::sink()).await;
                return Ok(response(
                    StatusCode::OK,
                    "application/x-git-receive-pack-result",
                    commands.refusal(&refusal.message),
                ));
            }
            start = commands.bytes;
        }
        let chunks = ReaderStream::with_capacity(io::Cursor::new(start).chain(body), 64 << 10);
        let body = StreamBody::new(chunks.map_ok(Frame::data).err_into()).boxed_unsync();
        let onward = request(Method::POST, &format!("{}/{service}", exchange.url), headers, body)?;
        let answer = rigs_forge::send(&standing.gate, &standing.reach(&served.remote, &self.owner), onward).await;
        relayed(answer.map_err(failed)?, &served.remote)
    }

    pub(super) async fn admit_push(
        &self,
        standing: &Standing,
        remote: &Remote,
        commands: &Commands,
    ) -> Result<(), Refusal> {
        if commands.updates.is_empty() {
            return Ok(());
        }
        let exact = format!("{:?} {:?}", commands.updates, commands.options);
        self.admit_change(standing, "git_update_refs", remote, commands.describe(), &exact).await
    }
}

#[cfg(test)]
mod tests {
    use http::header::RETRY_AFTER;

    use super::*;

    fn answer_to_the_guest(from_the_forge: StatusCode, is_lfs: bool) -> Response<Body> {
        let (remote, _) = Remote::parse("https://forge.example/shop.git").unwrap();
        refused(relayed(response(from_the_forge, "text/plain", "no"), &remote).unwrap_err(), is_lfs)
    }

    #[test]
    fn only_git_lfs_is_told_to_wait_and_only_at_a_rate_limit() {
        let wait = answer_to_the_guest(StatusCode::TOO_MANY_REQUESTS, true);
        assert_eq!(wait.status(), StatusCode::TOO_MANY_REQUESTS);
        assert_eq!(wait.headers()[RETRY_AFTER], "30");
        assert_eq!(wait.headers()[CONTENT_TYPE], crate::broker::lfs::TYPE);

        assert_eq!(answer_to_the_guest(StatusCode::TOO_MANY_REQUESTS, false).status(), StatusCode::FORBIDDEN);
        let denial = answer_to_the_guest(StatusCode::UNAUTHORIZED, true);
        assert_eq!((denial.status(), denial.headers().get(RETRY_AFTER)), (StatusCode::FORBIDDEN, None));
    }
}
