//! The router of dev domains: one port for HTTP and one for HTTPS, on the host's loopback, shared by all of them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use bytes::Bytes;
use http::header::HOST;
use http::uri::Authority as HostAndPort;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rigs_platform::crypto::provider;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::rustls::ServerConfig;

use crate::authority::{Authority, Leaf, is_due_for_renewal};
use crate::listener::{Listener, Reach};
use crate::page::page;
use crate::upstream::{self, Pool};
use crate::{DialError, Door, Line};

const USUAL_PORTS: [u16; 2] = [41080, 41443];
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Route {
    /// Such as `port 3000 of the rig dev`.
    pub label: String,
    pub workspace: String,
    pub port: u16,
    /// The machine's id and its door, or why there is none.
    pub machine: Result<(String, Arc<dyn Door>), String>,
}

struct Site {
    route: Route,
    pool: Pool,
    /// With when its leaf was issued.
    tls: Option<(SystemTime, Arc<ServerConfig>)>,
}

struct Sites {
    authority: Authority,
    by_domain: Mutex<HashMap<String, Site>>,
}

pub struct Router {
    sites: Arc<Sites>,
    listeners: [Listener; 2],
}

/// The router as a browser rig meets it: with no port of the host, and only its own workspace's domains.
#[derive(Clone)]
pub struct Portal(Arc<Sites>);

/// The one workspace whose domains a client gets, or with `None` all of them.
type Scope = Option<Arc<str>>;

impl Site {
    fn is_in(&self, scope: &Scope) -> bool {
        scope.as_deref().is_none_or(|workspace| workspace == self.route.workspace)
    }
}

impl Portal {
    pub fn serves(&self, workspace: &str, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.0
            .by_domain
            .lock()
            .unwrap()
            .iter()
            .any(|(domain, site)| site.route.workspace == workspace && is_wanted(domain))
    }

    pub async fn serve(self, client: impl Line + 'static, is_tls: bool, workspace: String) {
        let scope = Some(workspace.into());
        if is_tls { self.0.serve_tls(client, scope).await } else { self.0.serve(client, "http", scope).await }
    }
}

impl Router {
    /// `last_ports` are those for HTTP and HTTPS that it had before, if it had any.
    pub async fn start(authority: Authority, last_ports: Option<[u16; 2]>) -> Result<Self> {
        let sites = Arc::new(Sites { authority, by_domain: Mutex::default() });
        let ([http, https], plain, secure) = (last_ports.unwrap_or(USUAL_PORTS), sites.clone(), sites.clone());
        let listeners = [
            Listener::start(Reach::Loopback, [http], move |client| plain.clone().serve(client, "http", None)).await?,
            Listener::start(Reach::Loopback, [https], move |client| secure.clone().serve_tls(client, None)).await?,
        ];
        Ok(Self { sites, listeners })
    }

    pub fn portal(&self) -> Portal {
        Portal(self.sites.clone())
    }

    /// For HTTP and HTTPS.
    pub fn ports(&self) -> [u16; 2] {
        self.listeners.each_ref().map(|listener| listener.port)
    }

    /// Serves these domains from now on, and no others.
    pub fn serve(&self, routes: HashMap<String, Route>) {
        let mut sites = self.sites.by_domain.lock().unwrap();
        let mut before = std::mem::take(&mut *sites);
        let target = |route: &Route| (route.port, route.machine.as_ref().ok().map(|(id, _)| id.clone()));
        for (domain, route) in routes {
            let same = before.remove(&domain).filter(|site| target(&site.route) == target(&route));
            let (pool, tls) = same.map(|site| (site.pool, site.tls)).unwrap_or_default();
            sites.insert(domain, Site { route, pool, tls });
        }
    }
}

impl Sites {
    /// Only a domain that is served gets a certificate.
    fn tls_for(&self, domain: &str, scope: &Scope) -> Option<Arc<ServerConfig>> {
        let (mut sites, now) = (self.by_domain.lock().unwrap(), SystemTime::now());
        let tls = &mut sites.get_mut(domain).filter(|site| site.is_in(scope))?.tls;
        if tls.as_ref().is_none_or(|(issued, _)| is_due_for_renewal(*issued, now)) {
            let made = self.authority.issue(domain, now).and_then(tls_config);
            *tls = Some((now, made.inspect_err(|error| tracing::warn!(domain, "no certificate: {error:#}")).ok()?));
        }
        tls.as_ref().map(|(_, config)| config.clone())
    }

    async fn serve_tls(self: Arc<Self>, client: impl Line + 'static, scope: Scope) {
        let handshake = async {
            let start = LazyConfigAcceptor::new(Default::default(), client).await.ok()?;
            let config = self.tls_for(start.client_hello().server_name()?, &scope)?;
            start.into_stream(config).await.ok()
        };
        if let Ok(Some(client)) = tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await {
            self.serve(client, "https", scope).await;
        }
    }

    async fn serve(self: Arc<Self>, client: impl Line + 'static, scheme: &'static str, scope: Scope) {
        let service = service_fn(move |request| self.clone().respond(request, scheme, scope.clone()));
        let server = auto::Builder::new(TokioExecutor::new());
        let _ = server.serve_connection_with_upgrades(TokioIo::new(client), service).await;
    }

    async fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
        scheme: &'static str,
        scope: Scope,
    ) -> Result<Response<Either<Incoming, Full<Bytes>>>, !> {
        Ok(match self.pass(request, scheme, &scope).await {
            Ok(answer) => answer.map(Either::Left),
            Err((status, title, advice)) => page(status, &title, &advice).map(Either::Right),
        })
    }

    async fn pass(
        &self,
        mut request: Request<Incoming>,
        scheme: &'static str,
        scope: &Scope,
    ) -> Result<Response<Incoming>, (StatusCode, String, String)> {
        let from_header = || HostAndPort::try_from(request.headers().get(HOST)?.as_bytes()).ok();
        let asked = request.uri().authority().cloned().or_else(from_header);
        let domain = asked.as_ref().map(|it| it.host().trim_end_matches('.').to_lowercase()).unwrap_or_default();
        let visible = |site: &Site| site.is_in(scope).then(|| (site.route.clone(), site.pool.clone()));
        let site = self.by_domain.lock().unwrap().get(&domain).and_then(visible);
        let host = asked.and_then(|asked| HeaderValue::from_str(asked.as_str()).ok());
        let Some(((Route { label, port, machine, .. }, pool), host)) = site.zip(host) else {
            let advice = "`rigctl get domains` lists those that are, and `rigctl forward RIG PORT --domain NAME.test` \
                          adds one.";
            return Err((StatusCode::NOT_FOUND, format!("{domain} is not a dev domain"), advice.to_owned()));
        };
        upstream::prepare(&mut request, host, scheme);
        let answer = match machine {
            Ok((_, door)) => pool.pass(&*door, port, request).await,
            Err(cause) => Err(DialError::Unavailable(cause)),
        };
        answer.map_err(|error| {
            let way_out = if let DialError::NotListening = error { " Start the server, and reload." } else { "" };
            let advice = format!("It leads to {label}, but {error}.{way_out}");
            (StatusCode::BAD_GATEWAY, format!("{domain} does not answer"), advice)
        })
    }
}

fn tls_config(Leaf { certificate, key }: Leaf) -> Result<Arc<ServerConfig>> {
    let versions = ServerConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
    let mut config = versions.with_no_client_auth().with_single_cert(vec![certificate], key.into())?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config))
}
