//! A host behind a company's proxy, with the company's certificate authority and its own package mirror.

use std::io::{self, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::path::PathBuf;

use rigs_e2e::network::{Log, PUBLIC, header, in_own_network, listen, read_head};
use rigs_e2e::{Home, Run, assert_mentions};

use crate::servers::{Resolver, file_in, secure_files, web};

/// A page, a git repository, an apt repository and a Python index.
const SITE: &str = r#"
mkdir -p site/simple/tool tool-1.0.dist-info; echo hello >site/index
git init -q source; git -C source -c user.name=a -c user.email=a@corp.test commit -qm first --allow-empty
git clone -q --bare source site/project.git; git -C site/project.git update-server-info
printf 'Metadata-Version: 2.1\nName: tool\nVersion: 1.0\n' >tool-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >tool-1.0.dist-info/WHEEL
python3 -m zipfile -c site/tool-1.0-py3-none-any.whl tool-1.0.dist-info
echo '<a href="/tool-1.0-py3-none-any.whl">tool</a>' >site/simple/tool/index
printf 'Package: tool\nVersion: 1\nArchitecture: all\nFilename: tool.deb\nSize: 1\n' >site/Packages
"#;

/// Tunnels to port 443 of the loopback and to nothing else, and answers plain requests itself.
fn proxy(site: PathBuf) -> (u16, Log) {
    let log = Log::default();
    let seen = log.clone();
    let port = listen("127.0.0.1:0", move |mut client| {
        let mut requests = BufReader::new(client.try_clone()?);
        while let Some(head) = read_head(&mut requests) {
            assert_eq!(header(&head, "proxy-authorization"), Some("Basic YW5uOnNlY3JldA=="));
            seen.add(head.lines().next().unwrap());
            if head.starts_with("CONNECT ") && head.contains(":443 ") {
                let mut server = TcpStream::connect("127.0.0.1:443")?;
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                let mut answers = server.try_clone()?;
                std::thread::spawn(move || io::copy(&mut answers, &mut client).and(client.shutdown(Shutdown::Both)));
                return io::copy(&mut requests, &mut server).and(server.shutdown(Shutdown::Both));
            }
            let (status, body) = file_in(&site, &head).map_or((404, [].into()), |body| (200, body));
            write!(client, "HTTP/1.1 {status} Done\r\nContent-Length: {}\r\n\r\n", body.len())?;
            client.write_all(&body)?;
        }
        Ok(())
    });
    (port, log)
}

#[test]
fn curl_git_pip_and_apt_work_through_the_hosts_proxy_and_authority() {
    in_own_network(|| {
        let (mut home, resolver, direct) = (Home::with_guests(), Resolver::start(), web("203.0.113.7:80"));
        resolver.set("near.corp.test", PUBLIC[0]);
        home.program("sh").args(["-ec", SITE]).run().ok();
        let site = home.folder().join("site");
        let authority = home.write("company.pem", secure_files("127.0.0.1:443", &site));
        let pip = "[global]\r\nindex-url = https://pip.corp.test/simple\r\n\
                   extra-index-url = https://ann:hunter2@own.corp.test/simple\r\n";
        let (pip, (port, proxied)) = (home.write("pip.conf", pip), proxy(site));
        home.env
            .extend(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, format!("http://ann:secret@127.0.0.1:{port}"))));
        home.env.push(("NO_PROXY", "near.corp.test".into()));
        home.env.extend(
            [("SSL_CERT_FILE", authority), ("PIP_CONFIG_FILE", pip)].map(|(name, it)| (name, it.display().to_string())),
        );
        home.open("dev", "--allow www.corp.test --allow near.corp.test --allow www.corp.test:22");

        assert_eq!(home.sh("dev", "curl -sS https://www.corp.test/ http://www.corp.test/").ok(), "hello\nhello\n");
        home.sh("dev", "git clone -q https://www.corp.test/project.git").ok();
        assert_mentions(&home.sh("dev", "pip download tool").ok(), &["pip.corp.test", "Successfully downloaded tool"]);
        let apt = "printf 'deb [trusted=yes] %s://www.corp.test/ ./\\n' http https >a.list
                   sudo apt-get update -o Dir::Etc::SourceList=$PWD/a.list -o Dir::Etc::SourceParts=- --error-on=any";
        assert_mentions(&home.sh("dev", apt).ok(), &["Fetched"]);
        assert_mentions(&proxied.lines().join("\n"), &["CONNECT pip.corp.test:443", "GET http://www.corp.test/ HTTP"]);

        assert_eq!(
            (home.sh("dev", "curl -sS near.corp.test").ok(), direct.lines().len()),
            ("203.0.113.7:80".into(), 1)
        );
        assert_mentions(&home.sh("dev", "curl -sS www.corp.test:22").fails_with(7), &["the host's proxy"]);
        home.sh("dev", "curl -sS https://other.corp.test").fails_with(7);
        assert!(!proxied.lines().iter().any(|line| line.contains("near.") || line.contains("other.")));

        let status = home.status("dev")["egress"].to_string();
        assert_mentions(&status, &["own.corp.test pip.corp.test on 443, private", "pip on the host"]);
        let answers = std::fs::read_dir(rigs_e2e::cache().join("registries")).unwrap();
        let kept: String = answers.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
        assert_mentions(&kept, &["pip.corp.test"]);
        let told = [status, kept, home.sh("dev", "env; cat /etc/pip.conf").ok()].concat();
        assert!(!told.contains("hunter2") && !told.contains("secret"), "{told}");
    });
}
