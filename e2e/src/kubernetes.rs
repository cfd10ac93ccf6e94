//! A real kube-apiserver with its etcd, on loopback, that knows our CRDs.

use std::{
    collections::BTreeMap,
    fs,
    net::TcpListener,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::json;
use tempfile::TempDir;

use crate::{
    Run, Running,
    api::{Api, JSON},
    eventually, repository,
};

/// Dropping it ends its processes.
pub struct Cluster {
    pub api: Api,
    /// The API server and etcd, and the controllers once they are started.
    pub processes: Vec<Running>,
    server: Command,
    folder: TempDir,
}

fn tool(name: &str, folder: &Path) -> Command {
    let path = repository().join("target/tools/conda/bin").join(name);
    assert!(path.exists(), "{} is missing; run e2e/install-tools.sh", path.display());
    let mut command = Command::new(path);
    // No proxy, and no kubeconfig or cache of the user's.
    command.env_clear().env("HOME", folder).env("PATH", "/usr/bin:/bin").current_dir(folder);
    command
}

/// kubectl, run in the kubeconfig's folder, with arguments that hold no spaces.
pub fn kubectl(kubeconfig: &Path, arguments: &str) -> Command {
    let mut command = tool("kubectl", kubeconfig.parent().unwrap());
    command.arg("--kubeconfig").arg(kubeconfig).args(arguments.split_whitespace());
    command
}

impl Cluster {
    /// With the default settings.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// With further flags for kube-apiserver.
    pub fn start_with(flags: &[&str]) -> Self {
        let folder = TempDir::with_prefix("rigs-kubernetes-").unwrap();
        let write = |name: &str, content: &str| fs::write(folder.path().join(name), content).unwrap();
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let (token, certificate) = (format!("{:032x}", fastrand::u128(..)), identity.cert.pem());
        write("tls.crt", &certificate);
        write("tls.key", &identity.signing_key.serialize_pem());
        write("tokens.csv", &format!("{token},admin,admin,system:masters\n"));

        let [port, client_port, peer_port] = free_ports();
        let (url, etcd_url) = (format!("https://127.0.0.1:{port}"), format!("http://127.0.0.1:{client_port}"));
        let etcd = tool("etcd", folder.path())
            .args(["--data-dir=etcd", "--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url])
            .args(["--listen-peer-urls", &format!("http://127.0.0.1:{peer_port}")])
            .args(["--initial-advertise-peer-urls", &format!("http://127.0.0.1:{peer_port}")])
            .args(["--initial-cluster", &format!("default=http://127.0.0.1:{peer_port}")])
            .start();
        let mut server = tool("kube-apiserver", folder.path());
        server
            .args(["--etcd-servers", &etcd_url, "--secure-port", &port.to_string()])
            .args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"])
            .args(["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key", "--token-auth-file=tokens.csv"])
            .args(["--service-account-key-file=tls.crt", "--service-account-signing-key-file=tls.key"])
            .args(["--service-account-issuer", &url, "--service-cluster-ip-range=192.0.2.0/24"])
            .args(flags);

        let (api, processes) = (Api::new(&url, &certificate, &token), vec![server.start(), etcd]);
        let cluster = Self { api, processes, server, folder };
        cluster.write_kubeconfig("kubeconfig", &url, &token);
        cluster.await_ready();
        cluster.kubectl("create -f").arg(repository().join("crds/yaml")).run().ok();
        cluster.kubectl("wait --for=condition=Established crd --all").run().ok();
        cluster
    }

    fn await_ready(&self) {
        let is_ready = || self.api.try_call("GET", "/readyz", JSON, &[]).is_ok_and(|answer| answer.code == 200);
        eventually("kube-apiserver was ready", || is_ready().then_some(()));
    }

    /// Kills the API server, does something while it is down, and starts it again.
    pub fn restart_after(&mut self, meanwhile: impl FnOnce()) {
        drop(self.processes.remove(0));
        meanwhile();
        self.processes.insert(0, self.server.start());
        self.await_ready();
    }

    pub fn write_kubeconfig(&self, name: &str, url: &str, token: &str) -> PathBuf {
        let kubeconfig = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": "tls.crt"}}],
            "users": [{"name": "test", "user": {"token": token}}],
        });
        let path = self.folder.path().join(name);
        fs::write(&path, kubeconfig.to_string()).unwrap();
        path
    }

    /// How many requests for our kinds the API server has answered with each verb, by its own count.
    pub fn requests(&self) -> BTreeMap<String, u64> {
        let answer = self.api.send("GET", "/metrics", "text/plain", &[]).unwrap();
        let metrics = answer.into_body().into_with_config().read_to_string().unwrap();
        let is_ours =
            |line: &&str| line.starts_with("apiserver_request_total{") && line.contains(r#"group="rigs.dev""#);
        let mut counts = BTreeMap::new();
        for line in metrics.lines().filter(is_ours) {
            let verb = line.split(r#"verb=""#).nth(1).and_then(|rest| rest.split('"').next()).unwrap();
            *counts.entry(verb.to_owned()).or_default() +=
                line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64;
        }
        counts
    }

    /// Starts the two controllers whose work the embedded store does itself.
    pub fn with_garbage_collection(mut self) -> Self {
        let controllers = tool("kube-controller-manager", self.folder.path())
            .args(["--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false", "--kube-api-qps=500"])
            .arg("--controllers=garbage-collector-controller,namespace-controller")
            .start();
        self.processes.push(controllers);
        self
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    pub fn kubectl(&self, arguments: &str) -> Command {
        kubectl(&self.kubeconfig(), arguments)
    }
}

/// Below the range from which the system picks, so that no other test's connection takes one before it is used.
fn free_ports<const N: usize>() -> [u16; N] {
    let bind = || TcpListener::bind(("127.0.0.1", fastrand::u16(20_000..30_000))).ok();
    std::array::from_fn(|_| eventually("a port was free", bind)).map(|held| held.local_addr().unwrap().port())
}
