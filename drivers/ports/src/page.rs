//! The page that the router shows when it has no answer from a rig.

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;

pub fn page(status: StatusCode, title: &str, advice: &str) -> Response<Full<Bytes>> {
    let (title, advice) = (escape(title), escape(advice));
    let html = format!(
        "<!doctype html>\n<meta charset=utf-8><meta name=color-scheme content='light dark'>\n<title>{title}</title>\n\
         <body style='font: 1rem/1.5 system-ui; max-width: 40rem; margin: 4rem auto; padding: 0 1rem'>\n\
         <h1>{title}</h1>\n<p>{advice}</p>\n"
    );
    let mut response = Response::new(html.into());
    *response.status_mut() = status;
    let headers = [
        (CONTENT_TYPE, "text/html; charset=utf-8"),
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'unsafe-inline'"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// For text between tags. What stands in backticks is set as code.
fn escape(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let part = |(index, part): (usize, &str)| if index % 2 == 1 { format!("<code>{part}</code>") } else { part.into() };
    text.split('`').enumerate().map(part).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_guests_words_stay_text() {
        assert_eq!(super::escape("<script> & `<b>`"), "&lt;script&gt; &amp; <code>&lt;b&gt;</code>");
    }
}
