//! Short-lived tokens for one repository, from a GitHub App.

use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, Method, Request, StatusCode};
use rigs_crds::GithubApp;
use rigs_gate::{Gate, Host, Route};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use serde_json::{Value, json};
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use crate::http::{empty, full, read, send};

/// GitHub's last an hour.
const USABLE_FOR: Duration = Duration::from_secs(50 * 60);
const LARGEST_ANSWER: usize = 1 << 20;

#[derive(Clone)]
struct Api {
    url: String,
    gate: Gate,
}

impl Api {
    /// `None` for a 404.
    async fn call(&self, method: Method, path: &str, bearer: &str, body: Option<Value>) -> Result<Option<Value>> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request =
            request.header(AUTHORIZATION, format!("Bearer {bearer}")).header(ACCEPT, "application/vnd.github+json");
        let request = request
            .header(CONTENT_TYPE, "application/json")
            .body(body.map_or_else(empty, |body| full(body.to_string())))?;
        // The host's owner has named it, and the rig has no say in what is sent.
        let anywhere = |_: &Host, _| Ok(Route::Found { private: true });
        let (head, body) = send(&self.gate, &anywhere, request).await?.into_parts();
        let answer: Value = serde_json::from_slice(&read(body, LARGEST_ANSWER).await?).unwrap_or_default();
        match head.status {
            StatusCode::NOT_FOUND => Ok(None),
            status if status.is_success() => Ok(Some(answer)),
            status => bail!("GitHub answered {status}: {}", answer["message"].as_str().unwrap_or_default()),
        }
    }
}

/// An app, as installed for one repository.
pub struct Installation {
    api: Api,
    proof: String,
    id: u64,
    /// `OWNER/NAME`.
    repository: String,
}

/// Dropping it revokes it.
pub struct Token {
    api: Api,
    secret: String,
    repository: String,
    made: Instant,
}

impl Installation {
    /// `None` if the app is not installed there.
    pub async fn find(app: &GithubApp, gate: &Gate, path: &str) -> Result<Option<Self>> {
        let repository = path.trim_matches('/');
        let repository = repository.trim_suffix(".git").to_owned();
        let proof = proof(app).with_context(|| format!("cannot use the GitHub App's key, {}", app.private_key_file))?;
        let api = Api { url: app.api_url(), gate: gate.clone() };
        let found = api.call(Method::GET, &format!("/repos/{repository}/installation"), &proof, None).await?;
        Ok(found.and_then(|found| found["id"].as_u64()).map(|id| Self { api, proof, id, repository }))
    }

    pub async fn token(self, may_write: bool) -> Result<Token> {
        let Self { api, proof, id, repository } = self;
        let permissions = json!({"contents": if may_write { "write" } else { "read" }});
        let wish = json!({"repositories": [repository.rsplit('/').next()], "permissions": permissions});
        let answer =
            api.call(Method::POST, &format!("/app/installations/{id}/access_tokens"), &proof, Some(wish)).await?;
        let secret = answer.as_ref().and_then(|answer| answer["token"].as_str()).context("GitHub gave no token")?;
        Ok(Token { api, secret: secret.to_owned(), repository, made: Instant::now() })
    }
}

/// A JSON Web Token. It is dated a minute back, in case the clocks differ.
fn proof(app: &GithubApp) -> Result<String> {
    let key = match PrivateKeyDer::from_pem_file(&app.private_key_file)? {
        PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()),
        key => RsaKeyPair::from_pkcs8(key.secret_der()),
    };
    let (key, now) = (key.map_err(|why| anyhow!("it is no RSA key ({why})"))?, UNIX_EPOCH.elapsed()?.as_secs());
    let parts =
        [json!({"alg": "RS256", "typ": "JWT"}), json!({"iat": now - 60, "exp": now + 8 * 60, "iss": app.client_id})];
    let message = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &ring::rand::SystemRandom::new(), message.as_bytes(), &mut signature)
        .map_err(|_| anyhow!("it does not sign"))?;
    Ok(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}

impl Token {
    pub fn is_usable(&self) -> bool {
        self.made.elapsed() < USABLE_FOR
    }

    pub fn headers(&self) -> HeaderMap {
        crate::own::basic("x-access-token", &self.secret)
    }

    /// The token has the app's access, so the person's own is asked for.
    pub async fn check_writer(&self, login: &str) -> Result<()> {
        let path = format!("/repos/{}/collaborators/{login}/permission", self.repository);
        let answer = self.api.call(Method::GET, &path, &self.secret, None).await?.unwrap_or_default();
        ensure!(
            matches!(answer["permission"].as_str(), Some("admin" | "write")),
            "{login} may not write to {}",
            self.repository
        );
        Ok(())
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        let (api, secret) = (self.api.clone(), std::mem::take(&mut self.secret));
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { api.call(Method::DELETE, "/installation/token", &secret, None).await });
        }
    }
}
