//! Requests to one repository of a registry, through the host's proxy and under its certificate authorities.

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use ureq::config::{ConfigBuilder, RedirectAuthHeaders};
use ureq::http::{Response, StatusCode, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, Body, Proxy, ResponseExt};

use crate::Reference;
use crate::auth::{Credentials, Login};

/// For a connection, and then for each read.
const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));
const LONGEST_COMPLAINT: usize = 200;

pub struct Registry {
    pub(crate) image: Reference,
    agent: Agent,
    origin: String,
    credentials: Credentials,
    login: OnceLock<Login>,
    authorization: Mutex<Option<String>>,
}

/// An answer that asking again would not change.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

/// The settings of any download: the host's proxy and certificate authorities, and a limit to its patience.
pub fn client() -> ConfigBuilder<AgentScope> {
    let authorities = rustls_native_certs::load_native_certs().certs;
    let authorities = RootCerts::from(authorities.iter().map(|der| Certificate::from_der(der).to_owned()));
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(rigs_platform::crypto::provider().into());
    Agent::config_builder()
        .tls_config(tls.root_certs(authorities).build())
        .timeout_connect(PATIENCE)
        .timeout_per_read(PATIENCE)
        .user_agent(concat!("rigs/", env!("CARGO_PKG_VERSION")))
}

impl Registry {
    /// Only a registry on the loopback may speak plain HTTP.
    pub fn of(image: Reference, credentials: Credentials) -> Self {
        let settings = client()
            .https_only(!image.is_loopback())
            .proxy(Proxy::try_from_env().filter(|_| !image.is_loopback()))
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .http_status_as_error(false);
        let agent = settings.build().new_agent();
        let probe = || agent.get(format!("http://{}/v2/", image.registry)).call();
        let is_plain = image.is_loopback() && probe().is_ok_and(|it| matches!(it.status().as_u16(), 200 | 401));
        let origin = format!("{}://{}", if is_plain { "http" } else { "https" }, image.registry);
        Self { image, agent, origin, credentials, login: OnceLock::new(), authorization: Mutex::default() }
    }

    /// `path` is below the repository. Logs in when it is challenged, which is also how a token is renewed.
    pub(crate) fn get(&self, path: &str, header: (&str, &str)) -> Result<Response<Body>> {
        let url: Uri = format!("{}/v2/{}/{path}", self.origin, self.image.repository).parse()?;
        let send = || {
            let mut request = self.agent.get(&url).header(header.0, header.1);
            if let Some(authorization) = &*self.authorization.lock().unwrap() {
                request = request.header("authorization", authorization);
            }
            request.call().with_context(|| format!("cannot reach {}", self.image.registry))
        };
        let mut response = send()?;
        // A host that the registry redirects to gets no credentials, and cannot ask for them.
        if response.status() == StatusCode::UNAUTHORIZED && response.get_uri().authority() == url.authority() {
            let challenge = response.headers().get("www-authenticate").and_then(|it| it.to_str().ok());
            let answer = self.login().answer(&self.agent, challenge.unwrap_or_default())?;
            *self.authorization.lock().unwrap() = answer;
            response = send()?;
        }
        if response.status().is_success() { Ok(response) } else { Err(self.explain(response)) }
    }

    fn login(&self) -> &Login {
        self.login.get_or_init(|| Login::to(&self.image, self.credentials))
    }

    fn explain(&self, mut response: Response<Body>) -> anyhow::Error {
        let (registry, status) = (&self.image.registry, response.status());
        let body = response.body_mut().with_config().limit(1 << 16).read_to_vec().unwrap_or_default();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let words = body["errors"][0]["message"].as_str().unwrap_or_default().chars().filter(|it| !it.is_control());
        let words: String = words.take(LONGEST_COMPLAINT).collect();
        let answered = format!("{registry} answered {status}{}{words}", if words.is_empty() { "" } else { ": " });
        anyhow::Error::msg(Refusal(match status.as_u16() {
            401 | 403 => format!("{answered}. {}", self.login().advice),
            404 => format!("{answered}; check the image's name and tag"),
            429 | 500.. => return anyhow::Error::msg(answered),
            _ => answered,
        }))
    }
}
