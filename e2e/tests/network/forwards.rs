//! A guest's ports, on the host.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use rigs_e2e::network::{PUBLIC, in_own_network};
use rigs_e2e::{Home, PATIENCE, Run, assert_mentions, eventually};
use serde_json::{Value, json};

use crate::survival::restart;
use crate::{in_background, record, with_dev};

fn echo_on(port: u16) -> String {
    format!("socat TCP-LISTEN:{port},bind=127.0.0.1,reuseaddr,fork PIPE")
}

fn echoes(mut stream: &TcpStream) -> bool {
    let mut line = String::new();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(b"ping\n").and_then(|()| BufReader::new(stream).read_line(&mut line)).is_ok() && line == "ping\n"
}

#[track_caller]
fn await_echo(host: &str, port: &Value) -> TcpStream {
    eventually("it echoes", || TcpStream::connect(format!("{host}:{port}")).ok().filter(echoes))
}

fn forwards(home: &Home) -> Vec<Value> {
    home.get("forwards")["items"].as_array().unwrap().clone()
}

#[test]
fn a_listener_on_either_loopback_is_forwarded_for_as_long_as_it_listens() {
    in_own_network(|| {
        let (home, _taken) = (with_dev(), TcpListener::bind("127.0.0.1:4000").unwrap());
        in_background(&home, "dev", "socat TCP6-LISTEN:3000,bind=[::1],fork PIPE");
        in_background(&home, "dev", &echo_on(4000));
        let _open = ["127.0.0.1", "[::1]"].map(|host| await_echo(host, &json!(3000)));
        assert!(TcpStream::connect((PUBLIC[0], 3000)).is_err());

        let moved = home.await_reason("forward dev-4000-auto", "Forwarding")["hostPort"].take();
        assert_ne!(moved, 4000);
        await_echo("localhost", &moved);

        home.sh("dev", "kill $(pgrep -x socat)").ok();
        eventually("the records are gone", || forwards(&home).is_empty().then_some(()));
        eventually("the port is shut", || TcpStream::connect("localhost:3000").err());
        in_background(&home, "dev", &echo_on(4000));
        await_echo("localhost", &moved);
        home.rigctl("close dev").ok();
        eventually("they go with the rig", || forwards(&home).is_empty().then_some(()));
    });
}

#[test]
fn sixteen_ports_are_forwarded_and_a_declared_forward_replaces_an_automatic_one() {
    in_own_network(|| {
        let home = with_dev();
        in_background(&home, "dev", &(5001..=5018).map(|port| echo_on(port) + " & ").collect::<String>());
        let left_over = || home.status("dev")["unforwardedPorts"].as_array().map_or(0, Vec::len);
        eventually("two are left over", || (left_over() == 2 && forwards(&home).len() == 16).then_some(()));

        let port = forwards(&home)[0]["spec"]["port"].clone();
        await_echo("localhost", &port);
        assert_eq!(home.rigctl(&format!("forward dev {port}")).ok(), format!("localhost:{port}\n"));
        eventually("its place goes to another", || (left_over() == 1 && forwards(&home).len() == 17).then_some(()));
        await_echo("localhost", &port);
    });
}

#[test]
fn a_forward_waits_for_its_rig_and_keeps_its_ports_across_restarts() {
    in_own_network(|| {
        let (home, _taken) = (Home::with_guests(), TcpListener::bind("127.0.0.1:8000").unwrap());
        home.apply(&record("PortForward", "web", "rig: dev, port: 80, hostPort: 8000, share: lan")).ok();
        assert_mentions(&home.await_reason("forward web", "Waiting").to_string(), &["waiting for a rig named dev"]);

        let services =
            format!("[{{name: a, command: 'sudo {}'}}, {{name: b, command: 'sudo {}'}}]", echo_on(80), echo_on(81));
        let rig = record("Rig", "dev", &format!("surface: terminal, services: {services}"));
        home.command(&["apply", "--wait", "-f", "-"]).run_with_input(rig).ok();
        let status = home.await_reason("forward web", "Forwarding");
        assert_mentions(
            &status.to_string(),
            &[&format!("8000 of the host was not free, so it is on {}", status["hostPort"])],
        );
        let automatic = home.await_reason("forward dev-81-auto", "Forwarding")["hostPort"].take();
        let all_answer = || {
            for (host, port) in
                [("localhost", &status["hostPort"]), (PUBLIC[0], &status["lanPort"]), ("localhost", &automatic)]
            {
                await_echo(host, port);
            }
        };
        all_answer();
        restart(&home);
        all_answer();
        home.rigctl("stop --keep").ok();
        home.rigctl("status").ok();
        all_answer();

        assert_eq!(home.rigctl("forward dev 6000").ok(), "localhost:6000\n");
        assert_mentions(&home.curl("localhost:6000").stderr, &["reset by peer"]);
    });
}

#[test]
fn traffic_wakes_a_rig_and_an_idle_connection_does_not_keep_it_awake() {
    in_own_network(|| {
        let home = with_dev();
        in_background(&home, "dev", &echo_on(3000));
        let open = await_echo("localhost", &json!(3000));
        home.rigctl(r#"patch rig dev -p {"spec":{"idleTimeout":"3s"}}"#).ok();
        home.await_phase("dev", "parked");
        assert!(echoes(&open));
        home.await_phase("dev", "ready");
        home.await_phase("dev", "parked");
        assert!(echoes(&TcpStream::connect("localhost:3000").unwrap()));
        home.await_phase("dev", "ready");

        let start = std::time::Instant::now();
        eventually("the timeout has passed with traffic", || {
            assert!(echoes(&open) && home.status("dev")["phase"] == "ready");
            (start.elapsed().as_secs() >= 4).then_some(())
        });
    });
}
