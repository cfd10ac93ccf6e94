//! Registries that want a password or a token, and one behind a company's proxy and authority.

use std::io::{self, BufReader, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use rigs_e2e::network::{Log, header, listen, read_head, serve_http};
use rigs_e2e::{Home, Run, assert_mentions};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use serde_json::{Value, json};

use crate::{read_in, registry};

const PASSWORD: &str = "open-sesame";
const PASSWORD_FILE: &str = "ann:$2y$04$0.T0/wr.mA3.v/ATiZwisupP3FbPkxr3AFEfEKeq4/TqOA6.zGAHq\n";

/// Its Docker configuration and its credential helpers are in its own folder.
fn home() -> Home {
    let home = Home::with_own_cache();
    let folder = home.folder().display().to_string();
    home.with_env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap())).with_env("DOCKER_CONFIG", folder)
}

/// `name` is that of a new RigImage, which has to ask the registry whatever is cached.
fn pull(home: &Home, name: &str, from: &str, config: Value) -> rigs_e2e::Outcome {
    home.write("config.json", config.to_string());
    home.build_image(name, json!({"from": from}))
}

fn basic(password: &str) -> String {
    BASE64_STANDARD.encode(format!("ann:{password}"))
}

#[test]
fn a_password_comes_from_dockers_configuration_or_from_its_helper() {
    let (home, open) = (home(), registry());
    let passwords = home.write("htpasswd", PASSWORD_FILE);
    let registry = open.guarded(json!({"auth": {"htpasswd": {"realm": "test", "path": passwords}}}));
    let (from, server) = (registry.name("app:1"), format!("127.0.0.1:{}", registry.port));
    let with = |password| json!({"auths": {&server: {"auth": basic(password)}}});

    let elsewhere = json!({"auths": {"other.example": {"auth": basic(PASSWORD)}}});
    let login = format!("docker login {server}");
    assert_mentions(&pull(&home, "a", &from, elsewhere).fails_with(1), &["401", "no usable credentials", &login]);
    assert_mentions(&pull(&home, "a", &from, with("wrong")).fails_with(1), &["were not accepted", &login]);
    assert_mentions(&pull(&home, "a", &from, json!({"credsStore": "test"})).fails_with(1), &["helper does not run"]);
    pull(&home, "a", &from, with(PASSWORD)).ok();

    let answer = json!({"Username": "ann", "Secret": PASSWORD});
    let script = format!("#!/bin/sh\n[ \"$1 $(cat)\" = 'get {server}' ] && echo '{answer}'\n");
    std::fs::set_permissions(home.write("docker-credential-test", script), PermissionsExt::from_mode(0o755)).unwrap();
    pull(&home, "b", &from, json!({"credHelpers": {&server: "test"}})).ok();
    pull(&home, "c", &from, json!({"credsStore": "test"})).ok();
    assert_eq!(read_in(&home, "c", "version"), "one");

    let kept = home.rigctl("get images -o json").ok() + &std::fs::read_to_string(home.data.join("daemon.log")).unwrap();
    assert!(!kept.contains(PASSWORD) && !kept.contains(&basic(PASSWORD)), "{kept}");
}

#[test]
fn a_member_pulls_without_the_owners_credentials() {
    let (home, open) = (home(), registry());
    let passwords = home.write("htpasswd", PASSWORD_FILE);
    let registry = open.guarded(json!({"auth": {"htpasswd": {"realm": "test", "path": passwords}}}));
    let config = json!({"auths": {format!("127.0.0.1:{}", registry.port): {"auth": basic(PASSWORD)}}});
    let (private, token) = (registry.name("app:1"), home.rigctl("token create ann --role member").ok());
    let as_ann = |arguments: &[&str]| home.command(arguments).env("RIG_TOKEN", token.trim()).run();
    let apply = |name: &str, spec: Value| {
        let record = rigs_e2e::api::record("RigImage", name, spec);
        as_ann(&["apply", "--wait", "-f", home.write("image.json", record.to_string()).to_str().unwrap()])
    };
    let assert_refused = |outcome: rigs_e2e::Outcome| assert_mentions(&outcome.fails_with(1), &["401", "an admin"]);

    pull(&home, "lent", &private, config).ok();
    let digest = home.get("image lent")["status"]["digest"].as_str().unwrap().to_owned();
    assert_refused(apply("own", json!({"from": private})));
    assert_refused(apply("pinned", json!({"from": format!("{private}@{digest}"), "baseline": false})));
    as_ann(&["patch", "image", "own", "-p", r#"{"metadata": {"annotations": null}, "spec": {"baseline": false}}"#])
        .ok();
    assert_refused(as_ann(&["open", "terminal", "--image", "own"]));

    // She may build on what an admin chose, but not point it elsewhere.
    apply("lent", json!({"from": private, "baseline": false})).ok();
    assert_refused(apply("lent", json!({"from": registry.name("other:1")})));
    apply("public", json!({"from": open.name("app:1")})).ok();
    home.build_image("own", json!({"from": private})).ok();
}

#[test]
fn the_host_that_a_download_is_redirected_to_gets_no_credentials() {
    let (home, open, requests) = (home(), registry(), Log::default());
    let (storage, seen) = (open.storage.clone(), requests.clone());
    let store = listen("127.0.0.2:0", move |client| {
        serve_http(client, |head, _| {
            seen.add(head);
            std::fs::read(storage.join(&head.split(' ').nth(1)?[1..])).ok().map(Into::into)
        })
    });
    let registry = open.guarded(json!({
        "auth": {"htpasswd": {"realm": "test", "path": home.write("htpasswd", PASSWORD_FILE)}},
        "middleware": {"storage": [{"name": "redirect", "options": {"baseurl": format!("http://127.0.0.2:{store}")}}]},
    }));
    let config = json!({"auths": {format!("127.0.0.1:{}", registry.port): {"auth": basic(PASSWORD)}}});
    pull(&home, "app", &registry.name("app:1"), config).ok();
    assert_eq!(read_in(&home, "app", "version"), "one");
    let sent = |name| requests.lines().iter().filter(|head| header(head, name).is_some()).count();
    assert_eq!(["host", "range", "authorization"].map(sent), [3, 2, 0]);
}

/// As the registry's token specification asks: a JWT that carries its signer's certificate.
fn token(signer: &rcgen::CertifiedKey<rcgen::KeyPair>, repositories: &[&str]) -> String {
    let access = repositories.iter().map(|name| json!({"type": "repository", "name": name, "actions": ["pull"]}));
    let head = json!({"alg": "ES256", "typ": "JWT", "x5c": [BASE64_STANDARD.encode(signer.cert.der())]});
    let claims = json!({"iss": "test", "aud": "a registry", "exp": u32::MAX, "access": access.collect::<Vec<_>>()});
    let signed = [head, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let (random, key) = (SystemRandom::new(), signer.signing_key.serialize_der());
    let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &key, &random).unwrap();
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(key.sign(&random, signed.as_bytes()).unwrap()))
}

#[test]
fn a_token_is_fetched_with_a_password_an_identity_token_or_nothing() {
    let (home, open) = (home(), registry());
    open.push(&crate::versioned("secret"), "private:1");
    let signing_key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let cert = rcgen::CertificateParams::default().self_signed(&signing_key).unwrap();
    let signer = Arc::new(rcgen::CertifiedKey { cert, signing_key });
    let bundle = home.write("signer.pem", signer.cert.pem());
    let service = listen("127.0.0.1:0", move |client| {
        serve_http(client, |head, body| {
            let request = format!("{head}{}", io::read_to_string(body).unwrap());
            let is_ann = header(head, "authorization") == Some(&format!("Basic {}", basic(PASSWORD)))
                || request.contains("grant_type=refresh_token") && request.contains("refresh_token=anns-own");
            let is_asked_for = |name: &&str| request.contains(&format!("scope=repository%3A{name}%3Apull"));
            let granted: Vec<_> = ["app"].into_iter().chain(is_ann.then_some("private")).filter(is_asked_for).collect();
            let field = if head.starts_with("POST") { "access_token" } else { "token" };
            Some(json!({field: token(&signer, &granted)}).to_string().into_bytes().into())
        })
    });
    let realm = format!("http://127.0.0.1:{service}/token");
    let settings = json!({"realm": realm, "service": "a registry", "issuer": "test", "rootcertbundle": bundle});
    let registry = open.guarded(json!({"auth": {"token": settings}}));
    let (private, server) = (registry.name("private:1"), format!("127.0.0.1:{}", registry.port));

    pull(&home, "public", &registry.name("app:1"), json!({})).ok();
    assert_mentions(&pull(&home, "a", &private, json!({})).fails_with(1), &["401", "docker login"]);
    pull(&home, "a", &private, json!({"auths": {&server: {"auth": basic(PASSWORD)}}})).ok();
    pull(&home, "b", &private, json!({"auths": {&server: {"identitytoken": "anns-own"}}})).ok();
    assert_eq!(read_in(&home, "b", "version"), "secret");
}

#[test]
fn a_pull_goes_through_the_hosts_proxy_and_trusts_only_the_hosts_authorities() {
    let (mut home, open, tunnels) = (home(), registry(), Log::default());
    let own = rcgen::generate_simple_self_signed(["registry.test".to_owned()]).unwrap();
    let certificate = home.write("registry.pem", own.cert.pem());
    let tls = json!({"certificate": certificate, "key": home.write("registry.key", own.signing_key.serialize_pem())});
    let registry = open.guarded(json!({"http": {"tls": tls}}));
    let (port, seen) = (registry.port, tunnels.clone());
    let proxy = listen("127.0.0.1:0", move |mut client| {
        seen.add(read_head(&mut BufReader::new(&client)).unwrap_or_default().lines().next().unwrap_or_default());
        let server = TcpStream::connect(("127.0.0.1", port))?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let (mut from_client, mut to_server) = (client.try_clone()?, server.try_clone()?);
        std::thread::spawn(move || io::copy(&mut from_client, &mut to_server));
        io::copy(&mut &server, &mut client).map(drop)
    });
    for name in ["ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy"] {
        home.env.push((name, String::new()));
    }
    home.env.push(("HTTPS_PROXY", format!("http://127.0.0.1:{proxy}")));

    assert_mentions(&pull(&home, "app", "registry.test/app:1", json!({})).fails_with(1), &["certificate"]);
    home.rigctl("stop").ok();
    home.env.push(("SSL_CERT_FILE", certificate.display().to_string()));
    pull(&home, "app", "registry.test/app:1", json!({})).ok();
    assert_eq!(read_in(&home, "app", "version"), "one");
    pull(&home, "direct", &open.name("app:1"), json!({})).ok();
    assert!(tunnels.lines().iter().all(|line| line == "CONNECT registry.test:443 HTTP/1.1"), "{:?}", tunnels.lines());
}
