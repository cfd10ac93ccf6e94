//! Logging a browser in. A one-time link is exchanged for a session: the person's token, sealed, with an end.
//!
//! A session is no cookie, since every port of localhost gets those, a guest's dev server too. The page keeps it in
//! its origin's storage and sends it as a token.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use axum::Json;
use axum::extract::State;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::{HeaderMap, StatusCode};
use rigs_access::{Tokens, digest};
use rigs_platform::crypto::random;
use rigs_records::ApiError;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde_json::{Value, json};

use crate::Web;

pub const PREFIX: &str = "ui1_";
const LINK_LASTS: Duration = Duration::from_secs(5 * 60);
const SESSION_LASTS: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const MOST_LINKS: usize = 1000;

pub struct Sessions {
    origin: String,
    key: LessSafeKey,
    /// By the hash of each unused link's code: its token, and its end.
    links: Mutex<HashMap<String, (String, Instant)>>,
}

impl Sessions {
    pub fn new(address: SocketAddr, secret: &str) -> Self {
        let origin = match address.ip() {
            any if any.is_unspecified() => format!("http://{}:{}", Ipv4Addr::LOCALHOST, address.port()),
            own if own.is_loopback() => format!("http://{address}"),
            _ => format!("https://{address}"),
        };
        let key = ring::digest::digest(&ring::digest::SHA256, secret.as_bytes());
        let key = LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, key.as_ref()).expect("it has 256 bits"));
        Self { origin, key, links: Mutex::default() }
    }

    fn seal(&self, token: &str, now: SystemTime) -> String {
        let (nonce, mut sealed) = (random(), json!([token, now + SESSION_LASTS]).to_string().into_bytes());
        self.key
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed)
            .expect("it is short");
        format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &sealed].concat()))
    }

    pub fn token_of(&self, session: &str, now: SystemTime) -> Option<String> {
        let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(session.strip_prefix(PREFIX)?).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let opened = self.key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed).ok()?;
        let (token, end): (String, SystemTime) = serde_json::from_slice(opened).ok()?;
        (now < end).then_some(token)
    }
}

pub async fn invite(State(web): State<Web>, headers: HeaderMap) -> Result<Json<Value>, ApiError> {
    let (code, now, mut links) = (hex::encode(random::<24>()), Instant::now(), web.sessions.links.lock().unwrap());
    links.retain(|_, (_, end)| now < *end);
    if links.len() >= MOST_LINKS {
        return Err(ApiError::too_many_requests(format!("{MOST_LINKS} links are unused; wait until they lapse")));
    }
    links.insert(digest(&code), (Tokens::bearer(&headers).unwrap_or_default().to_owned(), now + LINK_LASTS));
    // A fragment reaches no server and no log.
    Ok(Json(json!({"url": format!("{}/#login={code}", web.sessions.origin)})))
}

pub async fn log_in(State(web): State<Web>, code: String) -> Result<String, ApiError> {
    let link = web.sessions.links.lock().unwrap().remove(&digest(&code)).filter(|(_, end)| Instant::now() < *end);
    let message = "this link has been used, or is over five minutes old; run `rigctl ui` for a new one";
    let (token, _) = link.ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, "Unauthorized", message))?;
    Ok(web.sessions.seal(&token, SystemTime::now()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_opens_only_whole_in_time_and_under_its_own_key() {
        let [ours, other] = ["a", "b"].map(|secret| Sessions::new(([127, 0, 0, 1], 1).into(), secret));
        let (now, session) = (SystemTime::UNIX_EPOCH, ours.seal("rig_secret", SystemTime::UNIX_EPOCH));
        assert_eq!(ours.token_of(&session, now + SESSION_LASTS / 2).as_deref(), Some("rig_secret"));
        assert_eq!([ours.token_of(&session, now + SESSION_LASTS), other.token_of(&session, now)], [None, None]);
        assert!((0..session.len()).all(|length| ours.token_of(&session[..length], now).is_none()));
    }

    #[test]
    fn a_link_is_plain_only_on_loopback() {
        let origin = |address: &str| Sessions::new(address.parse().unwrap(), "").origin;
        assert_eq!(
            ["[::1]:1", "0.0.0.0:1", "192.0.2.7:1"].map(origin),
            ["http://[::1]:1", "http://127.0.0.1:1", "https://192.0.2.7:1"]
        );
    }
}
