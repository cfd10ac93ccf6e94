//! Which packages a custom image needs: those that its record names, and the tools of the baseline that it lacks.

use anyhow::{Result, ensure};
use rigs_crds::RigImageSpec;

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

const OF_A_BROWSER: [(&str, &str); 4] = [
    ("/usr/sbin/update-ca-certificates", "ca-certificates"),
    ("chromium", "chromium dbus-x11 fonts-liberation fonts-wqy-microhei fonts-noto-color-emoji"),
    ("certutil", "libnss3-tools"),
    ("pulseaudio", "pulseaudio"),
];

impl Draft {
    pub fn packages(&self, spec: &RigImageSpec) -> Result<Vec<String>> {
        let (named, with_baseline, has_apt) = (&spec.packages, spec.baseline(), self.has("apt-get"));
        let tools = if spec.browser == Some(true) { &OF_A_BROWSER[..] } else { &TOOLS };
        ensure!(has_apt || named.is_empty(), "`packages` needs apt, and the image has none; install them in `run`");
        let missing = tools.iter().filter(|(sign, _)| with_baseline && has_apt && !self.has(sign));
        let missing = missing.flat_map(|(_, packages)| packages.split(' ')).map(String::from);
        Ok(missing.chain(named.iter().cloned()).collect())
    }
}
