//! A registry's URL, as package managers write it, reduced to what is safe to pass on.

use std::net::IpAddr;

use http::uri::Authority;

use crate::Registry;

#[derive(Debug, PartialEq)]
pub struct Address {
    host: String,
    port: u16,
    /// For a guest's configuration. `None` if it needs credentials, which stay on the host.
    pub url: Option<String>,
}

impl Address {
    /// `None` for what a guest cannot use: a folder, another protocol, or the host's own loopback.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (scheme, rest) = text.split_once("://")?;
        let default_port = match scheme.rsplit('+').next()? {
            "https" => 443,
            "http" => 80,
            _ => return None,
        };
        // A password may hold any character, so everything up to the last `@` goes, unless that starts a scope.
        let bare = rest.rsplit_once('@').filter(|(before, _)| !before.ends_with('/')).map_or(rest, |(_, bare)| bare);
        let authority: Authority = bare.split(['/', '?', '#']).next()?.parse().ok()?;
        let host = authority.host().to_ascii_lowercase();
        let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
        let is_plain = bare == rest && text.bytes().all(|it| it.is_ascii_graphic() && !b"?#\"\\".contains(&it));
        (host != "localhost" && !ip.is_ok_and(|ip| ip.is_loopback())).then(|| Self {
            host,
            port: authority.port_u16().unwrap_or(default_port),
            url: is_plain.then(|| text.to_owned()),
        })
    }

    pub fn registry(&self, source: &str, private: bool) -> Registry {
        Registry { source: source.to_owned(), host: self.host.clone(), port: self.port, private }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_never_survive() {
        for credentials in ["ann:secret@", "secret@", "ann:se/c@ret@", "ann:123/secret@"] {
            let address = Address::parse(&format!("https://{credentials}Mirror.example:8443/simple")).unwrap();
            assert_eq!(address, Address { host: "mirror.example".into(), port: 8443, url: None });
        }
        assert_eq!(Address::parse("https://mirror.example/simple?token=secret").unwrap().url, None);
    }

    #[test]
    fn what_a_guest_cannot_reach_is_left_out() {
        for url in ["/opt/wheels", "file:///srv/debian", "http://localhost:4873/", "http://[::1]/", "https://"] {
            assert_eq!(Address::parse(url), None, "{url}");
        }
    }
}
