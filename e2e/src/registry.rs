//! Debian's docker-registry on the loopback, and images that umoci makes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tar::{EntryType, Header};
use tempfile::TempDir;

use crate::{Home, Run, Running, eventually};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";

pub fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes)))
}

/// A tar stream. Paths are written as they are given, hostile ones too.
pub struct Layer(pub tar::Builder<Vec<u8>>);

impl Default for Layer {
    fn default() -> Self {
        Self(tar::Builder::new(Vec::new()))
    }
}

impl Layer {
    /// The least that is a terminal: a static BusyBox, and the users `root` and `app`.
    pub fn busybox() -> Self {
        let applets = Command::new("/bin/busybox").arg("--list").run().ok();
        let base = Self::default()
            .file("usr/bin/busybox", 0o755, fs::read("/bin/busybox").unwrap())
            .link(EntryType::Symlink, "bin", "usr/bin")
            .file("etc/passwd", 0o644, "root:x:0:0::/root:/bin/sh\napp:x:1234:1234::/home/app:/bin/sh\n")
            .file("etc/profile", 0o644, "PATH=/bin; for it in /etc/profile.d/*.sh; do . $it; done\n");
        let applets = applets.lines().filter(|name| *name != "busybox");
        applets.fold(base, |base, name| base.link(EntryType::Symlink, &format!("usr/bin/{name}"), "busybox"))
    }

    pub fn member(mut self, path: &str, content: &[u8], describe: impl FnOnce(&mut Header)) -> Self {
        let mut header = Header::new_ustar();
        if path.len() > header.as_old().name.len() {
            self.0.append_pax_extensions([("path", path.as_bytes())]).unwrap();
        }
        header.as_old_mut().name.iter_mut().zip(path.bytes()).for_each(|(slot, byte)| *slot = byte);
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        describe(&mut header);
        header.set_cksum();
        self.0.append(&header, content).unwrap();
        self
    }

    pub fn file(self, path: &str, mode: u32, content: impl AsRef<[u8]>) -> Self {
        self.member(path, content.as_ref(), |header| header.set_mode(mode))
    }

    pub fn folder(self, path: &str) -> Self {
        self.member(path, &[], |header| header.set_entry_type(EntryType::Directory))
    }

    pub fn link(mut self, kind: EntryType, path: &str, target: &str) -> Self {
        self.0.append_pax_extensions([("linkpath", target.as_bytes())]).unwrap();
        self.member(path, &[], |header| header.set_entry_type(kind))
    }
}

/// An OCI layout with one image in it.
pub struct Image(TempDir);

impl Image {
    pub fn of(layers: impl IntoIterator<Item = Layer>) -> Self {
        let image = Self(TempDir::with_prefix("rigs-image-").unwrap());
        image.umoci("init --layout layout");
        image.umoci("new --image layout");
        for layer in layers {
            let file = image.0.path().join("layer.tar");
            fs::write(&file, layer.0.into_inner().unwrap()).unwrap();
            image.add(&file);
        }
        image
    }

    fn umoci(&self, arguments: &str) {
        Command::new("umoci").current_dir(self.0.path()).args(arguments.split_whitespace()).run().ok();
    }

    pub fn add(&self, tar: &Path) {
        self.umoci(&format!("raw add-layer --image layout {}", tar.display()));
    }

    /// With flags of `umoci config`.
    pub fn with(self, flags: &str) -> Self {
        self.umoci(&format!("config --image layout {flags}"));
        self
    }

    /// The root folder that a container would have.
    pub fn unpack(&self) -> PathBuf {
        self.umoci("raw unpack --rootless --image layout root");
        self.0.path().join("root")
    }

    fn blob(&self, descriptor: &Value) -> PathBuf {
        self.0.path().join("layout/blobs").join(descriptor["digest"].as_str().unwrap().replace(':', "/"))
    }

    pub fn manifest(&self) -> Value {
        let read = |path: PathBuf| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap();
        read(self.blob(&read(self.0.path().join("layout/index.json"))["manifests"][0]))
    }
}

pub struct Registry {
    pub port: u16,
    pub storage: PathBuf,
    _server: Running,
    _folder: TempDir,
}

impl Registry {
    pub fn start() -> Self {
        Self::on(0)
    }

    pub fn on(port: u16) -> Self {
        Self::serving(None, port, json!({}))
    }

    /// Another server of the same images, with `auth` or `tls` in its configuration.
    pub fn guarded(&self, settings: Value) -> Self {
        Self::serving(Some(self.storage.clone()), 0, settings)
    }

    fn serving(storage: Option<PathBuf>, port: u16, mut settings: Value) -> Self {
        let folder = TempDir::with_prefix("rigs-registry-").unwrap();
        let (storage, file) = (storage.unwrap_or(folder.path().join("storage")), folder.path().join("config.yml"));
        (settings["version"], settings["http"]["addr"]) = (json!("0.1"), json!(format!("127.0.0.1:{port}")));
        settings["storage"] = json!({"filesystem": {"rootdirectory": storage}});
        fs::write(&file, settings.to_string()).unwrap();
        let server = Command::new("docker-registry").arg("serve").arg(file).start();
        let port = eventually("the registry listens", || {
            server.output().split_once("listening on 127.0.0.1:")?.1.split_once([',', '"'])?.0.parse().ok()
        });
        Self { port, storage, _server: server, _folder: folder }
    }

    /// The full reference of such a name as `app:1`.
    pub fn name(&self, image: &str) -> String {
        format!("127.0.0.1:{}/{image}", self.port)
    }

    pub fn stored(&self, descriptor: &Value) -> PathBuf {
        let hex = &descriptor["digest"].as_str().unwrap()["sha256:".len()..];
        self.storage.join(format!("docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }

    /// Returns the manifest's descriptor.
    pub fn push(&self, image: &Image, name: &str) -> Value {
        self.push_as(image, name, &[])
    }

    /// The first layers go in these formats: `tar`, `tar+gzip` or `tar+zstd`.
    pub fn push_as(&self, image: &Image, name: &str, formats: &[&str]) -> Value {
        let (mut manifest, repository) = (image.manifest(), name.split(':').next().unwrap());
        self.upload(repository, &fs::read(image.blob(&manifest["config"])).unwrap());
        for (index, layer) in manifest["layers"].as_array_mut().unwrap().iter_mut().enumerate() {
            let format = formats.get(index).copied().unwrap_or("tar+gzip");
            let recode = match format {
                "tar" => "gzip -d <$0",
                "tar+zstd" => "gzip -d <$0 | zstd",
                _ => "cat $0",
            };
            let bytes = Command::new("sh").args(["-c", recode]).arg(image.blob(layer)).output().unwrap().stdout;
            self.upload(repository, &bytes);
            let kind = format!("application/vnd.oci.image.layer.v1.{format}");
            *layer = json!({"mediaType": kind, "digest": digest_of(&bytes), "size": bytes.len()});
        }
        self.publish(name, MANIFEST, &manifest)
    }

    /// Of manifests that the repository has, each with its architecture.
    pub fn push_index(&self, name: &str, platforms: &[(&str, Value)]) -> Value {
        let mut manifests = platforms.to_vec();
        manifests.iter_mut().for_each(|(name, it)| it["platform"] = json!({"os": "linux", "architecture": name}));
        let manifests: Vec<_> = manifests.into_iter().map(|(_, manifest)| manifest).collect();
        self.publish(name, INDEX, &json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests}))
    }

    fn client() -> ureq::Agent {
        ureq::Agent::config_builder().proxy(None).build().new_agent()
    }

    fn upload(&self, repository: &str, bytes: &[u8]) {
        let url = format!("http://{}/{repository}/blobs/uploads/", self.name("v2"));
        let place = Self::client().post(url).send_empty().unwrap().headers()["location"].to_str().unwrap().to_owned();
        Self::client().put(format!("{place}&digest={}", digest_of(bytes))).send(bytes).unwrap();
    }

    fn publish(&self, name: &str, kind: &str, document: &Value) -> Value {
        let (url, text) =
            (format!("http://{}/{}", self.name("v2"), name.replace(':', "/manifests/")), document.to_string());
        Self::client().put(url).content_type(kind).send(&text).unwrap();
        json!({"mediaType": kind, "digest": digest_of(text.as_bytes()), "size": text.len()})
    }
}

impl Home {
    /// With guests, and a cache of its own that has only the kernel and what is known of the accelerator.
    pub fn with_own_cache() -> Self {
        let home = Self::with_guests();
        home.share_cache(&["kernel-", "probe-"]);
        let own = home.folder().join("cache").display().to_string();
        home.with_env("RIG_CACHE", own)
    }

    /// Copies the shared cache's entries of these kinds into `cache`, in this home's folder.
    pub fn share_cache(&self, kinds: &[&str]) {
        static SHARED: std::sync::Once = std::sync::Once::new();
        SHARED.call_once(|| drop(Self::with_guests().rigctl("run -- true").ok()));
        let (shared, own) = (crate::cache().join("v1"), self.folder().join("cache/v1"));
        fs::create_dir_all(&own).unwrap();
        let mut wanted = crate::machines::names_in(&shared);
        wanted.retain(|name| kinds.iter().any(|kind| name.starts_with(kind)));
        if !wanted.is_empty() {
            Command::new("cp").current_dir(shared).arg("-a").args(wanted).arg(own).run().ok();
        }
    }

    /// Applies a RigImage, and waits for it.
    pub fn build_image(&self, name: &str, spec: Value) -> crate::Outcome {
        let record =
            json!({"apiVersion": "rigs.dev/v1alpha1", "kind": "RigImage", "metadata": {"name": name}, "spec": spec});
        self.command(&["apply", "--wait", "-f", "-"]).run_with_input(record.to_string())
    }
}
