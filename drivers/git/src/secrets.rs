//! Which files stay on the host. One rule serves the working files and every version in the history.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Suspicion {
    None,
    /// If it is no larger than [`LARGEST_KEY`], ask [`holds_a_key`].
    Content,
    Secret,
}

pub const LARGEST_KEY: u64 = 32 << 10;

const FOLDERS: &[&str] = &[".aws", ".azure", ".gnupg", ".kube", ".oci", ".password-store", ".ssh"];
const NAMES: &[&str] = &[
    ".dev.vars",
    ".dockercfg",
    ".env",
    ".envrc",
    ".git-credentials",
    ".htpasswd",
    ".my.cnf",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".s3cfg",
    ".terraformrc",
    ".vault-token",
    "_netrc",
    "credentials.tfrc.json",
    "kubeconfig",
    "master.key",
];
/// Matched against the end of a path, or against a folder in it.
const PLACES: &[&str] = &[
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".config/gcloud",
    ".config/gh",
    ".docker/config.json",
    ".gem/credentials",
    ".m2/settings.xml",
    ".streamlit/secrets.toml",
];
const ENDINGS: &[&str] = &[".env", ".jks", ".kdbx", ".keystore", ".p12", ".pfx", ".ppk", ".tfstate", ".tfstate.backup"];
const EXAMPLES: &[&str] = &["defaults", "dist", "example", "sample", "schema", "template", "tmpl", "tpl"];
const KEY_ENDINGS: &[&str] =
    &["asc", "bak", "crt", "gitmodules", "json", "key", "lfsconfig", "old", "p8", "pem", "priv", "txt"];

pub fn suspicion(path: &[u8]) -> Suspicion {
    let path = String::from_utf8_lossy(path).to_ascii_lowercase();
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", &path));
    let is_dotted = path.starts_with('.') || folders.contains("/.");
    let is_in_a_secret_place = is_dotted
        && (folders.split('/').any(|folder| FOLDERS.contains(&folder))
            || PLACES.iter().any(|place| format!("/{path}/").contains(&format!("/{place}/"))));
    let has_a_secret_name = NAMES.contains(&name)
        || [".env.", ".env-", ".env_"].iter().any(|start| name.starts_with(start))
        || ENDINGS.iter().any(|ending| name.ends_with(ending));
    if is_in_a_secret_place || has_a_secret_name && !name.split(['.', '-', '_']).any(|word| EXAMPLES.contains(&word)) {
        Suspicion::Secret
    } else if name.starts_with("id_") || name.rsplit_once('.').is_none_or(|(_, ending)| KEY_ENDINGS.contains(&ending)) {
        Suspicion::Content
    } else {
        Suspicion::None
    }
}

/// A private key in PEM, alone or in a JSON string, or a git configuration with a password in a URL. A script that only
/// mentions the marker is none.
pub fn holds_a_key(path: &[u8], content: &[u8]) -> bool {
    // Without its zero bytes, a key that PowerShell saved as UTF-16 reads like any other.
    let text = String::from_utf8_lossy(content).replace('\0', "");
    if path.ends_with(b".gitmodules") || path.ends_with(b".lfsconfig") {
        return text
            .split_whitespace()
            .filter_map(crate::Remote::parse)
            .any(|(_, login)| login.is_some_and(|it| it.1.is_some()));
    }
    let is_followed_by_a_key = |rest: &str| {
        let body = rest.split_once("-----END").map_or("", |(body, _)| body);
        body.split(|it: char| !it.is_ascii_alphanumeric() && !"+/=".contains(it)).any(|run| run.len() >= 44)
    };
    let is_key = |block: &str| {
        block
            .split_once("-----")
            .is_some_and(|(label, rest)| label.contains("PRIVATE KEY") && is_followed_by_a_key(rest))
    };
    text.split("-----BEGIN ").skip(1).any(is_key) || text.lines().any(|line| line.starts_with("AGE-SECRET-KEY-1"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_decide_whatever_their_case_or_depth() {
        let all = |paths: &str, expected| {
            paths.split(' ').for_each(|path| assert_eq!(suspicion(path.as_bytes()), expected, "{path}"))
        };
        all(
            ".env a/.ENV.local prod.env .ssh/config a/.aws/b/c.py .npmrc a/.docker/config.json .config/gh/hosts.yml .ssh/example",
            Suspicion::Secret,
        );
        all(
            ".env.example .env.local.sample example.env src/env.rs ssh/main.c .environment.md .docker/entry.sh",
            Suspicion::None,
        );
        all("id_rsa id_rsa.work deploy_key tls.KEY account.json Makefile", Suspicion::Content);
    }

    #[test]
    fn a_key_is_one_however_it_was_saved_and_a_mention_is_none() {
        let key = format!("-----BEGIN EC PRIVATE KEY-----\n{}\n-----END EC PRIVATE KEY-----\n", "a1+/".repeat(16));
        let in_json = serde_json::json!({"private_key": key}).to_string();
        for saved in
            [key.clone(), format!("\u{feff}{}", key.replace('\n', "\r\n")), format!("Bag Attributes\n{key}"), in_json]
        {
            assert!(holds_a_key(b"key", saved.as_bytes()), "{saved}");
        }
        assert!(holds_a_key(b"key", &key.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()));
        assert!(!holds_a_key(b"cert.pem", key.replace("EC PRIVATE KEY", "CERTIFICATE").as_bytes()));
        assert!(!holds_a_key(b"scan", b"grep -e '-----BEGIN RSA PRIVATE KEY-----' -e '-----END' *"));
        assert!(holds_a_key(b".gitmodules", b"url = https://ann:hunter2@forge.example/a"));
        assert!(!holds_a_key(b".gitmodules", b"url = git@forge.example:a"));
    }
}
