//! Logging in, and what another page or another name cannot do.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rigs_e2e::api::Api;
use rigs_e2e::network::{PUBLIC, in_own_network};
use rigs_e2e::{Home, Run, assert_mentions, eventually};

use crate::Bare;

#[test]
fn a_session_works_only_from_its_own_origin_and_never_gives_a_token() {
    let home = Home::new();
    let ((bare, session), token) = (Bare::logged_in(&home), home.api().token);
    let bearer = format!("Authorization: Bearer {session}");
    let code = |request, headers: &[&str]| bare.send(request, headers, "").code;
    assert_eq!(code("GET /v1/whoami", &[&bearer, &format!("Origin: http://{}", bare.host)]), 200);
    assert_eq!(code("GET /v1/whoami", &[&bearer, "Origin: http://localhost:3000"]), 403);
    assert_eq!(code("GET /", &["Host: rebound.example"]), 403);
    assert_eq!(code("GET /v1/whoami", &[&format!("Cookie: session={session}")]), 401);
    assert_eq!(code("GET /v1/whoami", &[&format!("Authorization: Bearer {token}")]), 401);
    assert_eq!(["GET /daemon/kubeconfig", "POST /daemon/logins", "POST /mcp"].map(|it| code(it, &[&bearer])), [403; 3]);

    assert_eq!(bare.upgrade("/ui/streams", &session, &["Origin: http://localhost:3000"]).code, 403);
    assert_eq!(bare.upgrade("/ui/streams", &session[..session.len() - 4], &[]).code, 401);
    let mut streams = bare.upgrade("/ui/streams", &session, &[]);
    assert_eq!(streams.code, 101);
    streams.say(false, r#"{"id": 1, "path": "/daemon/kubeconfig"}"#);
    assert_eq!(streams.drain(), b"");

    let page = bare.send("GET /settings/server/rigs", &[], "");
    assert_mentions(
        &page.head,
        &["default-src 'none'", "frame-ancestors 'none'", "nosniff", "resource-policy: same-origin"],
    );
    assert!(!page.head.contains("access-control") && !page.head.contains("cookie"));
    assert_eq!(code("GET /ui/../Cargo.toml", &[]), 404);
}

#[test]
fn the_link_reaches_the_browser_in_a_private_file_and_not_on_a_command_line() {
    let mut home = Home::new();
    let opener = home.write("bin/xdg-open", "#!/bin/sh\necho \"$@\" >opened.part && mv opened.part opened\n");
    fs::set_permissions(opener, fs::Permissions::from_mode(0o755)).unwrap();
    home.env.push(("PATH", format!("{}/bin:{}", home.folder().display(), std::env::var("PATH").unwrap())));
    let link = home.rigctl("ui").ok();
    let file = eventually("a browser is started", || fs::read_to_string(home.folder().join("opened")).ok());
    assert_mentions(&fs::read_to_string(file.trim()).unwrap(), &[link.trim()]);
    assert_eq!(fs::metadata(file.trim()).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn the_owners_certificate_is_served_under_its_name_and_the_pinned_one_still_works() {
    let home = Home::new();
    let own = rcgen::generate_simple_self_signed(["rigs.localhost".to_owned()]).unwrap();
    home.write("home/ui.crt", own.cert.pem());
    home.write("home/ui.key", own.signing_key.serialize_pem());
    let Api { url, .. } = home.api();
    home.api().get("/v1/whoami").expect(200);
    let mut curl = home.program("curl");
    curl.args(["-sf", "--noproxy", "*", "--cacert", "home/ui.crt", &url.replace("127.0.0.1", "rigs.localhost")]);
    assert_mentions(&curl.run().ok(), &["<title>Rigs</title>"]);
}

#[test]
fn on_another_address_the_page_and_its_log_in_take_only_tls() {
    in_own_network(|| {
        let (home, address) = (Home::new(), format!("{}:8443", PUBLIC[0]));
        let daemon = home.command(&["serve", "--listen", &address]).start();
        daemon.wait_for_output("listening");
        let link = home.rigctl("ui --print").ok();
        let code = link.trim().strip_prefix(&format!("https://{address}/#login=")).unwrap();
        let curl = |arguments: &[&str]| home.program("curl").arg("-sfk").args(arguments).run();
        assert_ne!(curl(&[&format!("http://{address}/"), "-H", "Host: localhost"]).code, Some(0));
        let session = curl(&[&format!("https://{address}/ui/sessions"), "-d", code]).ok();
        let (whoami, origin) = (format!("https://{address}/v1/whoami"), format!("Origin: https://{address}"));
        assert_mentions(&curl(&[&whoami, "--oauth2-bearer", &session, "-H", &origin]).ok(), &["admin"]);
    });
}
