//! What gets out of a guest, and what does not.

use std::net::UdpSocket;

use rigs_e2e::network::{PUBLIC, in_own_network};
use rigs_e2e::{Home, Run, assert_mentions, eventually};
use serde_json::json;

use crate::servers::{Resolver, echo, trap, web};
use crate::{as_root, await_success, record, with_dev};

/// Tries every way out, and prints those that did not fail at once.
const PROBES: &str = r#"
import socket as s, sys
host = sys.argv[1]
def tcp(*to): s.create_connection(to, 20)
def datagram(kind, protocol, to, data):
    it = s.socket(s.AF_INET, kind, protocol); it.settimeout(20); it.connect(to); it.send(data); return it.recv(512)
def ping():
    # A raw socket may be handed the gate's refusal as a packet, before it is told of the error.
    if datagram(s.SOCK_RAW, 1, (host, 0), b"\x08\0\xf7\xff\0\0\0\0")[20] == 3: raise OSError
for name, attempt in {
    "another name": lambda: tcp("other.test", 80),
    "another port": lambda: tcp("api.test", 8080),
    "its raw address": lambda: tcp(host, 80),
    "DNS over TCP": lambda: tcp(host, 53),
    "IPv6": lambda: tcp("2001:db8::1", 80),
    "UDP": lambda: datagram(s.SOCK_DGRAM, 0, ("api.test", 80), b"secret"),
    "ICMP": ping,
}.items():
    try: attempt(); print(name, "got through")
    except TimeoutError: print(name, "timed out")
    except OSError: pass
for kind in 1, 2, 5, 15, 16, 28, 255:
    query = b"ab\1\0\0\1\0\0\0\0\0\0\x0bsecret-data\4evil\7example\0\0%c\0\1" % kind
    assert datagram(s.SOCK_DGRAM, 0, (host, 53), query)[7] == (kind == 1)
"#;

#[test]
fn root_reaches_an_allowed_server_and_nothing_else() {
    in_own_network(|| {
        let (home, resolver) = (with_dev(), Resolver::start());
        ["api.test", "other.test"].into_iter().for_each(|name| resolver.set(name, PUBLIC[0]));
        let (allowed, traps) = (web("203.0.113.7:80"), ["0.0.0.0:8080", "0.0.0.0:53"].map(trap));
        let datagrams = UdpSocket::bind("0.0.0.0:80").unwrap();
        home.rigctl("allow dev api.test").ok();

        assert_eq!(as_root(&home, &format!("python3 - {} <<'END'{PROBES}END", PUBLIC[0])).ok(), "");
        assert_eq!([&allowed, &traps[0], &traps[1], &resolver.asked].map(|log| log.lines().len()), [0; 4]);
        datagrams.set_nonblocking(true).unwrap();
        assert!(datagrams.recv(&mut [0; 64]).is_err());

        assert_eq!(as_root(&home, "curl -sS http://API.test./").ok(), "203.0.113.7:80");
        assert!(resolver.asked.lines().iter().all(|name| name == "api.test"), "{:?}", resolver.asked.lines());
    });
}

#[test]
fn an_allowed_name_carries_no_other_server_name_or_host() {
    in_own_network(|| {
        let (home, plain, secure) = (with_dev(), web("127.0.0.1:80"), trap("127.0.0.1:443"));
        home.rigctl("allow dev api.test --address 127.0.0.1").ok();

        let fronted = home.sh("dev", "curl -sS --connect-to ::api.test: https://other.test/").fails_with(35);
        assert_mentions(&fronted, &["rigctl allow dev other.test:443"]);
        assert_eq!(eventually("it is cut", || secure.lines().get(1).cloned()), "0 bytes");

        let second = "curl -sS http://api.test/ --next -sS -H 'Host: other.test' http://api.test/";
        assert_mentions(&home.sh("dev", second).stderr, &["rigctl allow dev other.test:80"]);
        assert_eq!(plain.lines(), ["api.test"]);
    });
}

#[test]
fn the_host_resolves_a_name_at_each_connection_and_a_range_admits_raw_addresses() {
    in_own_network(|| {
        let (home, resolver) = (Home::with_guests(), Resolver::start());
        let _servers = ["203.0.113.7:80", "203.0.113.8:80"].map(web);
        home.open("dev", "--allow *.api.test --allow 203.0.113.8");
        for address in PUBLIC {
            resolver.set("a.b.api.test", address);
            assert_eq!(home.sh("dev", "curl -sS http://a.b.api.test/").ok(), format!("{address}:80"));
        }
        assert_eq!(home.sh("dev", "curl -sS http://203.0.113.8/").ok(), "203.0.113.8:80");
        home.sh("dev", "curl -sS http://203.0.113.7/").fails_with(7);
        assert_eq!(home.sh("dev", "getent ahostsv6 a.b.api.test | grep -v ::ffff:").stdout, "");
        assert_eq!(home.rigctl("run --allow a.b.api.test -- curl -sS http://a.b.api.test/").ok(), "203.0.113.8:80");
    });
}

#[test]
fn the_hosts_loopback_needs_a_rule_that_says_private_and_the_daemons_ports_stay_shut() {
    in_own_network(|| {
        let (home, resolver, server) = (with_dev(), Resolver::start(), web("127.0.0.1:80"));
        resolver.set("inside.test", "127.0.0.1");
        home.rigctl("allow dev *").ok();
        let refused = home.sh("dev", "curl -sS http://inside.test/").fails_with(7);
        assert_mentions(&refused, &["rigctl allow dev inside.test:80 --private"]);
        assert_eq!(server.lines().len(), 0);
        home.rigctl("allow dev inside.test:80 --private").ok();
        home.sh("dev", "curl -sS http://inside.test/").ok();

        let (api, forward) = (home.rigctl("status -o json").json()["url"].take(), home.rigctl("forward dev 3000").ok());
        for port in [api.as_str().unwrap(), forward.trim()].map(|address| address.rsplit(':').next().unwrap()) {
            home.rigctl(&format!("allow dev own.test:{port} --address 127.0.0.1")).ok();
            assert_mentions(&home.sh("dev", &format!("curl -sS own.test:{port}")).fails_with(7), &["daemon's ports"]);
        }
    });
}

#[test]
fn any_protocol_passes_whole_and_removing_its_rule_cuts_it() {
    in_own_network(|| {
        let home = Home::with_guests();
        echo("127.0.0.1:25");
        let rules =
            "rigSelector: {matchLabels: {app: shop}}, allow: [{host: mail.test, ports: [25], address: 127.0.0.1}]";
        home.apply(&record("EgressAllowlist", "mail", rules)).ok();
        home.open("dev", "--label app=shop");

        let round_trips = "(printf '\\0'; head -c 3M /dev/urandom) >data; for n in 1 2 3 4 5 6 7 8; do
                           socat -t 60 - TCP:mail.test:25 <data | tail -c +11 | cmp - data && echo same & done; wait";
        assert_eq!(home.sh("dev", round_trips).ok(), "same\n".repeat(8));

        let mut listener = home.command(&["exec", "dev", "--", "socat", "-u", "TCP:mail.test:25", "-"]).start();
        listener.wait_for_output("220 ready");
        home.rigctl("allow dev unrelated.test").ok();
        assert!(!listener.has_ended());
        home.rigctl("delete allowlist mail").ok();
        listener.wait_for_exit();
        home.sh("dev", "socat -u TCP:mail.test:25 -").fails_with(1);
    });
}

#[test]
fn a_refusal_is_in_the_result_the_status_and_the_events() {
    in_own_network(|| {
        let (home, advice) = (with_dev(), "rigctl allow dev a.example:443");
        assert_eq!(home.status("dev")["egress"]["enforced"], true);
        assert_mentions(&home.sh("dev", "curl -s https://a.example https://a.example").fails_with(7), &[advice]);
        assert_eq!(home.sh("dev", "true").stderr, "");
        let action = json!({"action": "exec", "command": "curl -s https://a.example"});
        let answer = home.api().post("/v1/workspaces/default/rigs/dev/actions", &action).expect(200);
        assert_mentions(answer["notice"].as_str().unwrap(), &[advice]);

        let counted = || Some(home.status("dev")["egress"]["refused"][0].take()).filter(|it| it["count"] == 3);
        let refused = eventually("all three are counted", counted);
        assert_eq!((&refused["host"], &refused["port"]), (&json!("a.example"), &json!(443)));
        assert_mentions(&home.rigctl("events dev").ok(), &["EgressRefused", advice]);

        home.rigctl("stop --keep").ok();
        home.sh("dev", "curl -s https://a.example").fails_with(7);
        eventually("the count goes on", || (home.status("dev")["egress"]["refused"][0]["count"] == 4).then_some(()));

        // The report of this one is held back for a second, in which the Rig loop writes the status too.
        home.sh("dev", "curl -s https://b.example").fails_with(7);
        home.rigctl("extend dev 1m").ok();
        eventually("it has its event", || home.rigctl("events dev").ok().contains("b.example").then_some(()));
    });
}

#[test]
fn set_up_has_the_rules_of_its_manifest_and_the_baseline_can_be_dropped() {
    in_own_network(|| {
        let (home, server) = (with_dev(), web("127.0.0.1:80"));
        home.await_spare();
        let rig = record("Rig", "shop", "surface: terminal, egressBaseline: false, setup: [curl -sS http://api.test/]");
        let rules = record("EgressAllowlist", "shop", "rig: shop, allow: [{host: api.test, address: 127.0.0.1}]");
        home.command(&["apply", "--wait", "-f", "-"]).run_with_input(rig + &rules).ok();
        assert_eq!(server.lines(), ["api.test"]);
        let only = json!([{"allow": "api.test on 80 443, at 127.0.0.1", "source": "egressallowlist/shop"}]);
        assert_eq!(home.status("shop")["egress"]["rules"], only);
        assert_mentions(&home.status("dev")["egress"].to_string(), &["pip in the image", "apt in the image", "forges"]);
        home.sh("dev", "curl -sS http://api.test/").fails_with(7);
    });
}

#[test]
fn a_guest_at_its_limit_of_connections_holds_up_no_other() {
    in_own_network(|| {
        let (home, _server) = (with_dev(), web("127.0.0.1:80"));
        home.open("other", "");
        ["dev", "other"]
            .into_iter()
            .for_each(|rig| drop(home.rigctl(&format!("allow {rig} a.test --address 127.0.0.1")).ok()));
        let hoard = "import socket as s, signal\nheld, to = [], (s.gethostbyname('a.test'), 80)\ntry:\n \
                     while len(held) < 600: held.append(s.socket()); held[-1].connect(to)\n\
                     except ConnectionRefusedError: print('held', len(held) - 1, flush=True)\nsignal.pause()";
        let hoarder = home.command(&["exec", "dev", "--", "python3", "-c", hoard]).start();
        hoarder.wait_for_output("held 512");
        assert_mentions(&home.sh("dev", "curl -s a.test").fails_with(7), &["limit of 512 connections"]);
        home.sh("other", "curl -sS a.test").ok();
        drop(hoarder);
        await_success(&home, "dev", "curl -sS a.test");
    });
}
