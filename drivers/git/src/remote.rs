//! A remote's URL, as git reads it, without its credentials.

use std::fmt;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Scheme {
    Http,
    Https,
    Ssh,
}

/// Every part is safe in a header, a configuration file and single quotes.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Remote {
    pub scheme: Scheme,
    /// Only for SSH. In an HTTP URL the name is often the token.
    pub user: Option<String>,
    pub host: String,
    pub port: Option<u16>,
    /// As the server is told it.
    pub path: String,
}

/// A name, and perhaps a password.
pub type Login = (String, Option<String>);

impl Remote {
    /// `None` for a folder of the host, and for any other transport.
    pub fn parse(url: &str) -> Option<(Self, Option<Login>)> {
        let (scheme, authority, path) = match url.split_once("://") {
            Some((scheme, rest)) => {
                let (authority, path) = rest.split_at(rest.find('/')?);
                match scheme {
                    "http" => (Scheme::Http, authority, path.split(['?', '#']).next()?.trim_end_matches('/')),
                    "https" => (Scheme::Https, authority, path.split(['?', '#']).next()?.trim_end_matches('/')),
                    "ssh" | "git+ssh" => {
                        (Scheme::Ssh, authority, if path.starts_with("/~") { &path[1..] } else { path })
                    }
                    _ => return None,
                }
            }
            None => url
                .split_once(':')
                .filter(|(_, path)| !path.starts_with(':'))
                .map(|(authority, path)| (Scheme::Ssh, authority, path))?,
        };
        let (login, address) =
            authority.rsplit_once('@').map_or((None, authority), |(login, address)| (Some(login), address));
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = login.map(|it| {
            it.split_once(':').map_or((decode(it), None), |(name, password)| (decode(name), Some(decode(password))))
        });
        let (host, port) = match address.split_once(':') {
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (address, None),
        };
        let user = login.as_ref().filter(|_| scheme == Scheme::Ssh).map(|(name, _)| name.clone());
        let is_plain = |text: &str, more: &str| {
            !text.is_empty()
                && !text.starts_with('-')
                && text.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it) || more.contains(it))
        };
        let in_a_path = if scheme == Scheme::Ssh { "/~+@=," } else { "/~+@=,%" };
        let is_valid =
            is_plain(host, "") && is_plain(path, in_a_path) && user.as_ref().is_none_or(|user| is_plain(user, "+"));
        is_valid.then(|| (Self { scheme, user, host: host.to_owned(), port, path: path.to_owned() }, login))
    }

    pub fn port(&self) -> u16 {
        self.port.unwrap_or(match self.scheme {
            Scheme::Http => 80,
            Scheme::Https => 443,
            Scheme::Ssh => 22,
        })
    }

    /// `[USER@]HOST`, as `ssh` takes it.
    pub fn destination(&self) -> String {
        self.user.as_ref().map_or(self.host.clone(), |user| format!("{user}@{}", self.host))
    }

    /// The same repository where forges serve it to a token.
    pub fn over_http(&self) -> Self {
        let path = format!("/{}", self.path.trim_matches('/'));
        match self.scheme {
            Scheme::Ssh => Self { scheme: Scheme::Https, user: None, host: self.host.clone(), port: None, path },
            _ => self.clone(),
        }
    }

    /// Its path on the broker's HTTP port.
    pub fn broker_path(&self) -> String {
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        format!("/{}{port}/{}", self.host, self.path.trim_matches('/'))
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (destination, path) = (self.destination(), &self.path);
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        match self.scheme {
            Scheme::Http => write!(formatter, "http://{destination}{port}{path}"),
            Scheme::Https => write!(formatter, "https://{destination}{port}{path}"),
            Scheme::Ssh if self.port.is_none() && !path.starts_with("//") => write!(formatter, "{destination}:{path}"),
            Scheme::Ssh => {
                write!(formatter, "ssh://{destination}{port}{}{path}", if path.starts_with('/') { "" } else { "/" })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_url_loses_its_credentials_and_nothing_else() {
        for (url, shown) in [
            ("https://ann:p%40ss@forge.example:8443/a/b.git/?token=x", Some("https://forge.example:8443/a/b.git")),
            ("https://ghp_token@forge.example/a", Some("https://forge.example/a")),
            ("git@forge.example:a/b.git", Some("git@forge.example:a/b.git")),
            ("ssh://git:pass@forge.example:2222/~ann/b", Some("ssh://git@forge.example:2222/~ann/b")),
            ("/srv/a.git", None),
            ("../a:b", None),
            ("ext::sh -c x", None),
            ("ssh://-oProxyCommand=x/a", None),
            ("forge.example:a'; touch x'", None),
        ] {
            assert_eq!(Remote::parse(url).map(|(remote, _)| remote.to_string()).as_deref(), shown, "{url}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_shown_is_the_same_remote(url in "(https://|ssh://|)(u@|u:S@|)h[a.]?(:22|)[:/][ab/~. ']{0,6}") {
            if let Some((remote, _)) = Remote::parse(&url) {
                prop_assert_eq!(Remote::parse(&remote.to_string()).map(|it| it.0), Some(remote));
            }
        }
    }
}
