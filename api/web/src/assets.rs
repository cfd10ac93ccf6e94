//! The page's files, from the binary. They are the same for everyone, and all that is served without a token.

use std::sync::LazyLock;

use axum::Router;
use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::IF_NONE_MATCH;
use http::{HeaderMap, StatusCode};
use rigs_records::ApiError;
use ring::digest::{SHA256, digest};

#[derive(rust_embed::Embed)]
#[folder = "page"]
struct Page;

const INDEX: &str = "index.html";
/// The addresses that the page itself tells apart.
const VIEWS: [&str; 3] = ["/", "/workspaces/{*view}", "/settings/{*view}"];

/// The import map is the one inline script. xterm.js writes style sheets, which can load nothing.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let index = String::from_utf8_lossy(&Page::get(INDEX).expect("it is embedded").data).into_owned();
    let map = index.split_once(r#"<script type="importmap">"#).and_then(|(_, rest)| rest.split_once("</script>"));
    let hash = BASE64_STANDARD.encode(digest(&SHA256, map.expect("it has an import map").0.as_bytes()));
    format!(
        "default-src 'none'; script-src 'self' 'sha256-{hash}'; style-src 'self' 'unsafe-inline'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'"
    )
});

pub fn routes() -> Router {
    let files =
        Router::new().route("/ui/{*file}", get(async |Path(file): Path<String>, headers| serve(&file, &headers)));
    VIEWS.into_iter().fold(files, |routes, view| routes.route(view, get(async |headers| serve(INDEX, &headers))))
}

fn serve(name: &str, request: &HeaderMap) -> Response {
    let Some(file) = Page::get(name) else { return ApiError::no_such_path().into_response() };
    let tag = format!("\"{}\"", hex::encode(file.metadata.sha256_hash()));
    let headers = [
        ("content-type", file.metadata.mimetype()),
        ("etag", &tag),
        ("cache-control", "no-cache"),
        ("content-security-policy", &POLICY),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
    ];
    match request.get(IF_NONE_MATCH).is_some_and(|known| *known == tag) {
        true => (StatusCode::NOT_MODIFIED, headers).into_response(),
        false => (headers, file.data.clone()).into_response(),
    }
}
