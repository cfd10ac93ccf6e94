//! The decision, as a pure function: no packet is sent toward any address here.

use proptest::prelude::*;

use super::*;

const PUBLIC_ONLY: Route = Route::Found { private: false };
const PRIVATE_TOO: Route = Route::Found { private: true };

fn rule(pattern: &str) -> Rule {
    let pattern = Pattern::parse(pattern).unwrap();
    Rule { pattern, ports: vec![80, 443], private: false, address: None, source: String::new() }
}

fn decide(pattern: &str, host: &str) -> Result<Route, Reason> {
    Policy(vec![rule(pattern)]).decide(&Host::parse(host).unwrap(), 443)
}

fn addresses(list: &str) -> impl Iterator<Item = IpAddr> {
    list.split_whitespace().map(|address| address.parse().unwrap())
}

#[test]
fn a_suffix_covers_subdomains_at_any_depth_and_nothing_else() {
    let allowed = ["example.com", "badexample.com", "a.b.example.com"].map(|it| decide("*.example.com", it).is_ok());
    assert_eq!(allowed, [false, false, true]);
}

#[test]
fn names_match_without_regard_to_case_or_a_trailing_dot() {
    assert_eq!(decide("API.Example.", "api.EXAMPLE"), Ok(PUBLIC_ONLY));
    assert_eq!(decide("api.example", "api.example."), Ok(PUBLIC_ONLY));
}

#[test]
fn a_rule_for_names_admits_no_raw_address_and_a_range_no_name() {
    assert_eq!(decide("*", "203.0.113.7"), Err(Reason::NoRule));
    assert_eq!(decide("0.0.0.0/0", "api.example"), Err(Reason::NoRule));
}

#[test]
fn a_private_address_needs_a_rule_that_says_so() {
    for address in addresses(
        "127.0.0.1 127.9.9.9 10.1.2.3 172.31.0.1 192.168.1.1 100.64.0.1 ::1 fd12::1
         ::ffff:127.0.0.1 64:ff9b::10.0.0.1 2002:c0a8:101::1",
    ) {
        assert_eq!(PUBLIC_ONLY.admit(address, false), Err(Reason::Private), "{address}");
        assert_eq!(PRIVATE_TOO.admit(address, false).and(Route::Pinned(address).admit(address, false)), Ok(()));
    }
    assert!(addresses("203.0.113.7 172.32.0.1 2001:db8::1").all(|it| PUBLIC_ONLY.admit(it, false).is_ok()));
}

#[test]
fn a_range_opens_private_addresses_only_if_it_lies_among_them() {
    assert_eq!(decide("10.1.0.0/16", "10.1.2.3"), Ok(PRIVATE_TOO));
    assert_eq!(decide("0.0.0.0/0", "10.1.2.3"), Ok(PUBLIC_ONLY));
}

#[test]
fn no_rule_opens_link_local_or_metadata_addresses_or_the_daemons_ports() {
    let always = "169.254.169.254 100.100.100.200 168.63.129.16 0.0.0.0 224.0.0.1 255.255.255.255
                  :: fe80::1 fd00:ec2::254 ::ffff:169.254.169.254 64:ff9b::169.254.169.254";
    let own_port = (Ipv4Addr::LOCALHOST.into(), true);
    for (address, is_own_port) in addresses(always).map(|address| (address, false)).chain([own_port]) {
        for route in [PUBLIC_ONLY, PRIVATE_TOO, Route::Pinned(address)] {
            assert_eq!(route.admit(address, is_own_port), Err(Reason::Forbidden), "{address}");
        }
    }
}

#[test]
fn a_connection_stays_only_while_its_route_does() {
    let pinned = Route::Pinned(Ipv4Addr::LOCALHOST.into());
    assert!(PRIVATE_TOO.covers(PUBLIC_ONLY) && pinned.covers(pinned));
    assert!(!PUBLIC_ONLY.covers(PRIVATE_TOO) && !PRIVATE_TOO.covers(pinned));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_host_is_one_harmless_word(text in "[-a-cA_.:$ \\[\\]\n0-1]{0,12}") {
        if let Some(host) = Host::parse(&text) {
            let shown = host.to_string();
            prop_assert!(!shown.starts_with('-') && !shown.contains([' ', '$', '\n']));
            prop_assert_eq!(Host::parse(&shown), Some(host));
        }
    }

    #[test]
    fn a_policy_allows_what_one_of_its_rules_does_and_no_more(
        patterns in prop::collection::vec("(\\*\\.)?[ab](\\.[ab]){0,2}", 0..4),
        name in "[ab]{1,2}(\\.[ab]){0,3}",
        port in prop::sample::select(vec![22, 80, 443]),
    ) {
        let labels: Vec<_> = name.split('.').collect();
        let wildcards: Vec<_> = (1..labels.len()).map(|skip| format!("*.{}", labels[skip..].join("."))).collect();
        let expected = port != 22 && patterns.iter().any(|it| *it == name || wildcards.contains(it));
        let policy = Policy(patterns.iter().map(|it| rule(it)).collect());
        prop_assert_eq!(policy.decide(&Host::Name(name), port).is_ok(), expected);
    }
}
