//! Which packages a custom image needs: those that its record names, and the tools of the baseline that it lacks.

use anyhow::{Result, ensure};

use super::Draft;

/// For `sh -c`, with the packages as its arguments.
pub const INSTALL_SCRIPT: &str = r#"export DEBIAN_FRONTEND=noninteractive
apt-get -q -o Acquire::Languages=none update &&
apt-get -q -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io -o Dpkg::Use-Pty=0 install -- "$@" &&
apt-get clean"#;

/// A program or a file, and the packages that bring it. An image that has its own Python does not get a second.
const TOOLS: [(&str, &str); 19] = [
    ("/usr/sbin/update-ca-certificates", "ca-certificates"),
    ("curl", "curl"),
    ("git", "git"),
    ("git-lfs", "git-lfs"),
    ("ssh", "openssh-client"),
    ("rsync", "rsync"),
    ("socat", "socat"),
    ("cc", "gcc libc6-dev"),
    ("make", "make"),
    ("patch", "patch"),
    ("python3", "python3"),
    ("pip3", "python3-pip python3-venv"),
    ("bzip2", "bzip2"),
    ("unzip", "unzip"),
    ("xz", "xz-utils"),
    ("zip", "zip"),
    ("zstd", "zstd"),
    ("jq", "jq"),
    ("ps", "procps"),
];

impl Draft {
    pub fn packages(&self, named: &[String], with_baseline: bool) -> Result<Vec<String>> {
        let has_apt = self.has("apt-get");
        ensure!(has_apt || named.is_empty(), "`packages` needs apt, and the image has none; install them in `run`");
        let missing = TOOLS.iter().filter(|(sign, _)| with_baseline && has_apt && !self.has(sign));
        let missing = missing.flat_map(|(_, packages)| packages.split(' ')).map(String::from);
        Ok(missing.chain(named.iter().cloned()).collect())
    }
}
