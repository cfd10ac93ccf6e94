//! The decision: whether a guest may connect, and to which addresses. Nothing here does any input or output.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

/// What a guest asks for.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Host {
    /// In lower case, with no trailing dot. It is safe in a header, a table or a command line.
    Name(String),
    Address(IpAddr),
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Pattern {
    Name(String),
    /// With its leading dot.
    Suffix(String),
    AnyName,
    Range(IpNet),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub pattern: Pattern,
    pub ports: Vec<u16>,
    pub private: bool,
    pub address: Option<IpAddr>,
    /// Where the rule comes from, for people.
    pub source: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy(pub Vec<Rule>);

/// How an allowed host is reached.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Pinned(IpAddr),
    Found { private: bool },
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Reason {
    NoRule,
    Private,
    Forbidden,
    NotTcp,
    Unreadable,
    TooMany,
    Proxy,
}

impl Policy {
    /// The first check, made before anything is looked up.
    pub fn decide(&self, host: &Host, port: u16) -> Result<Route, Reason> {
        let mut route = Err(Reason::NoRule);
        for rule in self.0.iter().filter(|rule| rule.ports.contains(&port) && rule.pattern.matches(host)) {
            if let Some(address) = rule.address {
                return Ok(Route::Pinned(address));
            }
            let private = rule.private || rule.pattern.is_private_range();
            route = Ok(Route::Found { private: private || route == Ok(Route::Found { private: true }) });
        }
        route
    }
}

impl Route {
    /// The second check, made on each address before it is dialled.
    pub fn admit(self, address: IpAddr, is_own_port: bool) -> Result<(), Reason> {
        match self {
            _ if is_own_port || is_among(&FORBIDDEN, address) => Err(Reason::Forbidden),
            Self::Found { private: false } if is_private(address) => Err(Reason::Private),
            _ => Ok(()),
        }
    }

    /// Whether a connection that was made by `earlier` may stay.
    pub fn covers(self, earlier: Self) -> bool {
        self == earlier || (self, earlier) == (Self::Found { private: true }, Self::Found { private: false })
    }
}

/// Link-local, "this host", multicast and reserved ranges, and the metadata services that lie outside them.
static FORBIDDEN: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    ranges(
        "0.0.0.0/8 169.254.0.0/16 224.0.0.0/3 100.100.100.200/32 168.63.129.16/32 192.0.0.192/32
         ::/128 fe80::/10 ff00::/8 fd00:ec2::/32 fd20:ce::254/128 fd00:c1::a9fe:a9fe/128",
    )
});

static PRIVATE: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    ranges(
        "127.0.0.0/8 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 192.0.0.0/24 198.18.0.0/15
         ::/96 fc00::/7 fec0::/10 64:ff9b:1::/48",
    )
});

fn ranges(list: &str) -> Vec<IpNet> {
    list.split_whitespace().map(|range| range.parse().expect("the lists are tested")).collect()
}

pub fn is_private(address: IpAddr) -> bool {
    is_among(&PRIVATE, address)
}

/// An IPv6 address that carries an IPv4 one (mapped, NAT64 or 6to4) is judged as that.
fn is_among(ranges: &[IpNet], address: IpAddr) -> bool {
    let address = match address {
        IpAddr::V6(six) => match six.segments() {
            [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into()
            }
            _ => address,
        },
        IpAddr::V4(_) => address,
    };
    ranges.iter().any(|range| range.contains(&address))
}

impl Host {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_suffix('.');
        if let Ok(address) = text.trim_start_matches('[').trim_end_matches(']').parse() {
            return Some(Self::Address(address));
        }
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && !label.starts_with('-')
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        (text.len() <= 253 && text.split('.').all(is_label)).then(|| Self::Name(text.to_ascii_lowercase()))
    }
}

impl Pattern {
    pub fn parse(text: &str) -> Option<Self> {
        if text == "*" {
            return Some(Self::AnyName);
        }
        if let Ok(range) = text.parse() {
            return Some(Self::Range(range));
        }
        match (text.strip_prefix("*."), Host::parse(text.trim_prefix("*."))?) {
            (Some(_), Host::Name(name)) => Some(Self::Suffix(format!(".{name}"))),
            (Some(_), Host::Address(_)) => None,
            (None, Host::Name(name)) => Some(Self::Name(name)),
            (None, Host::Address(address)) => Some(Self::Range(address.into())),
        }
    }

    fn matches(&self, host: &Host) -> bool {
        match (self, host) {
            (Self::Name(allowed), Host::Name(name)) => allowed == name,
            (Self::Suffix(suffix), Host::Name(name)) => name.ends_with(suffix),
            (Self::AnyName, Host::Name(_)) => true,
            (Self::Range(range), Host::Address(address)) => range.contains(address),
            _ => false,
        }
    }

    /// Whoever writes 10.1.0.0/16 means private addresses. Whoever writes 0.0.0.0/0 may not.
    fn is_private_range(&self) -> bool {
        matches!(self, Self::Range(range) if PRIVATE.iter().any(|private| private.contains(range)))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(formatter),
            Self::Address(IpAddr::V6(address)) => write!(formatter, "[{address}]"),
            Self::Address(address) => address.fmt(formatter),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(formatter),
            Self::Suffix(suffix) => write!(formatter, "*{suffix}"),
            Self::AnyName => formatter.write_str("*"),
            Self::Range(range) => range.fmt(formatter),
        }
    }
}

#[cfg(test)]
#[path = "policy_tests.rs"]
mod tests;
