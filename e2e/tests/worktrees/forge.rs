//! The forge of the tests, over HTTPS and over SSH, with `team/app.git` and `team/other.git`.

use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};

use rigs_e2e::network::listen;
use rigs_e2e::{Run, Running, eventually, repository};

use crate::Desk;

pub const PASSWORD: &str = "c0rrect-h0rse-battery";

const SET_UP: &str = r#"
mkdir -p forge/team; for name in app other; do git clone -q --bare app forge/team/$name.git; done; cd forge
new='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
openssl req -x509 $new -keyout ca.key -out ca.crt -subj /CN=authority
openssl req -x509 $new -keyout forge.key -out forge.crt -subj /CN=forge -CA ca.crt -CAkey ca.key \
    -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
cat ca.crt "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" >trusted.crt
"#;

/// The shell of a forge: git's two services, and the command that hands out access to its LFS server.
const SET_UP_SSH: &str = r#"
cd forge; for name in host user; do ssh-keygen -q -t ed25519 -N '' -f $name.key; done
cat >shell <<END
echo "\$SSH_ORIGINAL_COMMAND" >>$PWD/ssh.log; cd $PWD
case \$SSH_ORIGINAL_COMMAND in
git-lfs-authenticate*) echo '{"href": "$URL/team/app.git/info/lfs", "header": {"Authorization": "Bearer $PASSWORD"}}' ;;
*) eval "\$SSH_ORIGINAL_COMMAND" ;;
esac
END
printf '%s\n' "HostKey $PWD/host.key" "AuthorizedKeysFile $PWD/user.key.pub" "ForceCommand sh $PWD/shell" \
    'StrictModes no' 'UsePAM no' 'AcceptEnv GIT_PROTOCOL' >sshd_config
echo "forge $(cat host.key.pub)" >known_hosts
[ "$(id -u)" != 0 ] || mkdir -p /run/sshd
git config --global core.sshCommand "ssh -F none -i $PWD/user.key -o HostKeyAlias=forge -o UserKnownHostsFile=$PWD/known_hosts"
"#;

pub struct Forge {
    server: Running,
    pub port: u16,
    pub url: String,
}

impl Forge {
    /// Makes it the `origin` of `app`, and gives the host's git its password. The daemon must not have started.
    pub fn start(desk: &mut Desk) -> Self {
        desk.host(&format!("cd ..; {SET_UP}"));
        let (folder, script) = (desk.folder().join("forge"), repository().join("e2e/tests/worktrees/forge.py"));
        let server = desk.program("python3").arg(script).current_dir(&folder).env("FORGE_PASSWORD", PASSWORD).start();
        let port =
            eventually("the forge listens", || server.output().strip_prefix("port ")?.split_once('\n')?.0.parse().ok());
        let (url, trusted) = (format!("https://localhost:{port}"), folder.join("trusted.crt").display().to_string());
        desk.0.env.extend([
            ("SSL_CERT_FILE", trusted.clone()),
            ("GIT_SSL_CAINFO", trusted),
            ("NO_PROXY", "localhost".into()),
            ("no_proxy", "localhost".into()),
        ]);
        desk.host(&format!(
            "echo https://ann:{PASSWORD}@localhost:{port} >../passwords; git config --global credential.helper \"store --file $PWD/../passwords\"
             git remote add origin {url}/team/app.git; git fetch -q; git branch -qu origin/main"
        ));
        Self { server, port, url }
    }

    /// Returns the URL of `team/app.git` there.
    pub fn start_sshd(&self, desk: &Desk) -> String {
        desk.host(&format!("cd ..; URL={} PASSWORD={PASSWORD}; {SET_UP_SSH}", self.url));
        let folder = desk.folder().join("forge");
        let config = folder.join("sshd_config");
        let port = listen("127.0.0.1:0", move |stream| {
            let (input, output) = (OwnedFd::from(stream.try_clone()?), OwnedFd::from(stream));
            let mut sshd = Command::new("/usr/sbin/sshd");
            sshd.arg("-ief").arg(&config).stdin(input).stdout(output).stderr(Stdio::null()).status().map(drop)
        });
        format!("ssh://{}@127.0.0.1:{port}{}/team/app.git", desk.host("id -un"), folder.display())
    }

    /// `METHOD PATH ACCESS`, a line for each request.
    pub fn log(&self) -> String {
        self.server.output()
    }

    /// A commit on a branch that the host does not know.
    pub fn gain_a_branch(&self, desk: &Desk) -> String {
        desk.host("cd ../forge/team/app.git; git branch news $(git commit-tree -p main -m news main^{tree}); git rev-parse news")
    }

    pub fn main(&self, desk: &Desk) -> String {
        desk.host("git -C ../forge/team/app.git log -1 --format=%s main")
    }
}
