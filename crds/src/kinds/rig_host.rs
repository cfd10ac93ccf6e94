//! The RigHost: a computer that runs rigs.

use std::time::Duration;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DEFAULT_WORKSPACE, Opener, RigHostStatus, Size, Span, validation::formats};

#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "rigs.dev", version = "v1alpha1", kind = "RigHost", status = "RigHostStatus", derive = "PartialEq")]
#[kube(doc = "A computer that runs rigs. With the embedded store there is one, named `local`.")]
#[serde(rename_all = "camelCase")]
pub struct RigHostSpec {
    /// The resident memory that rigs may use together. Default: 12Gi, or three quarters of a smaller host's memory.
    pub memory_budget: Option<Size>,
    /// Warm machines kept for each template in use. Default: 1.
    #[schemars(range(max = 64))]
    pub spares: Option<u32>,
    /// Consent to software emulation where no accelerator works. It is not a security boundary. Default: false.
    pub allow_emulation: Option<bool>,
    /// Whether new rigs are kept off this host. Default: false.
    pub unschedulable: Option<bool>,
    /// The disk space for cached images and templates. Those in use are kept even beyond it. Default: 20Gi.
    pub cache_budget: Option<Size>,
    /// How long the record of a closed or failed rig stays. Default: 168h, which is 7 days.
    pub closed_retention: Option<Span>,
    /// How long a rig's logs stay after it has closed. Default: 2160h, which is 90 days.
    pub log_retention: Option<Span>,
    /// GitHub Apps from which the credential broker gets a token for one repository at a time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub github_apps: Vec<GithubApp>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GithubApp {
    /// The app's client id.
    #[schemars(length(min = 1, max = 100))]
    pub client_id: String,
    /// The app's private key in PEM, on the host.
    #[schemars(pattern(formats::ABSOLUTE_PATH.pattern), length(max = 4096))]
    pub private_key_file: String,
    /// The host in the remotes that it serves. Default: `github.com`.
    #[schemars(pattern(formats::HOST.pattern), length(max = 254))]
    pub host: Option<String>,
    /// Default: `https://api.github.com`, or for another host `https://HOST/api/v3`.
    #[schemars(length(max = 2048))]
    pub api_url: Option<String>,
    /// The people who may push through it, as far as their own account may.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024))]
    pub people: Vec<GithubAccount>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct GithubAccount {
    /// The name of their token, or `admin` for the daemon's owner.
    #[schemars(pattern(formats::NAME.pattern), length(max = 253))]
    pub name: String,
    /// The workspace of their token. Default: `default`.
    #[schemars(pattern(formats::NAME.pattern), length(max = 253))]
    pub workspace: Option<String>,
    /// Their name on GitHub.
    #[schemars(pattern(formats::LABEL_VALUE.pattern), length(min = 1, max = 100))]
    pub login: String,
}

impl GithubApp {
    pub fn host(&self) -> &str {
        self.host.as_deref().unwrap_or("github.com")
    }

    pub fn api_url(&self) -> String {
        match (&self.api_url, self.host()) {
            (Some(url), _) => url.trim_end_matches('/').to_owned(),
            (None, "github.com") => "https://api.github.com".to_owned(),
            (None, host) => format!("https://{host}/api/v3"),
        }
    }

    pub fn login_of(&self, workspace: &str, opener: &Opener) -> Option<&str> {
        let is_theirs = |it: &&GithubAccount| {
            it.name == opener.name
                && (opener.is_owner || it.workspace.as_deref().unwrap_or(DEFAULT_WORKSPACE) == workspace)
        };
        self.people.iter().find(is_theirs).filter(|_| opener.is_person).map(|account| &*account.login)
    }
}

impl RigHostSpec {
    pub fn memory_budget(&self, host_memory: Size) -> Size {
        self.memory_budget.unwrap_or(Size::from_gib(12).min(Size::from_bytes(host_memory.bytes() / 4 * 3)))
    }

    pub fn spares(&self) -> u32 {
        self.spares.unwrap_or(1)
    }

    pub fn allow_emulation(&self) -> bool {
        self.allow_emulation.unwrap_or(false)
    }

    pub fn unschedulable(&self) -> bool {
        self.unschedulable.unwrap_or(false)
    }

    pub fn cache_budget(&self) -> Size {
        self.cache_budget.unwrap_or(Size::from_gib(20))
    }

    pub fn closed_retention(&self) -> Duration {
        self.closed_retention.map_or(Duration::from_hours(7 * 24), Duration::from)
    }

    pub fn log_retention(&self) -> Duration {
        self.log_retention.map_or(Duration::from_hours(90 * 24), Duration::from)
    }
}
