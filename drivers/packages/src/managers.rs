//! Asking the host's apt, pip and npm. Each reads its own configuration, from a folder that is no project.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::process::Command;

use crate::HostSetup;

const PATIENCE: Duration = Duration::from_secs(20);
/// The agent names it to npm as the global configuration.
const NPM_FILE: &str = "/run/rigs/npmrc";
const PIP_FILE: &str = "/etc/pip.conf";

/// Also whether each answered in time.
pub async fn ask() -> (HostSetup, bool) {
    let (apt, pip, npm) = tokio::join!(
        output("apt-get", &["indextargets", "--no-release-info", "--format", "$(REPO_URI)"]),
        output("python3", &["-m", "pip", "config", "list"]),
        output("npm", &["config", "list", "--json", "--no-update-notifier", "--logs-max=0"]),
    );
    let (mut setup, all_answered) = (HostSetup::default(), apt.is_some() && pip.is_some() && npm.is_some());
    let [apt, pip, npm] = [apt, pip, npm].map(Option::unwrap_or_default);
    for url in apt.lines().chain(std::env::var("RIG_DEBIAN_MIRROR").ok().as_deref()) {
        setup.learn("apt", url);
    }
    read_pip(&pip, &mut setup);
    read_npm(&npm, &mut setup);
    (setup, all_answered)
}

/// Empty if the host lacks the program, and `None` if it takes too long.
async fn output(program: &str, arguments: &[&str]) -> Option<String> {
    let mut command = Command::new(program);
    command.args(arguments).current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
    let Ok(output) = tokio::time::timeout(PATIENCE, command.output()).await.ok()? else { return Some(String::new()) };
    if !output.status.success() {
        // Its complaint could quote a line with a password in it.
        tracing::warn!("`{program} {}` failed, so rigs get none of its registries", arguments.join(" "));
    }
    Some(String::from_utf8_lossy_owned(output.stdout))
}

/// Lines such as `global.index-url='https://…'`.
fn read_pip(listing: &str, setup: &mut HostSetup) {
    let settings: BTreeMap<_, _> = listing.lines().filter_map(|line| line.split_once('=')).collect();
    let value = |option: &str| {
        let given = [":env:", "install", "global"].iter().find_map(|it| settings.get(&*format!("{it}.{option}")));
        given.map(|value| value.trim_matches(['\'', '"']).replace("\\n", " ").trim().to_owned()).unwrap_or_default()
    };
    let line = |option: &str, value: String| if value.is_empty() { value } else { format!("{option} = {value}\n") };
    let mut lines = String::new();
    for option in ["index-url", "extra-index-url", "find-links"] {
        let urls: Vec<_> = value(option).split_whitespace().filter_map(|url| setup.learn("pip", url)).collect();
        lines += &line(option, urls.join(" "));
    }
    if !lines.is_empty() {
        setup.write(PIP_FILE, format!("[global]\n{lines}{}", line("trusted-host", value("trusted-host"))));
    }
}

fn read_npm(json: &str, setup: &mut HostSetup) {
    for (key, value) in serde_json::from_str::<BTreeMap<String, Value>>(json).unwrap_or_default() {
        if (key == "registry" || key.starts_with('@') && key.ends_with(":registry"))
            && let Some(url) = value.as_str().and_then(|url| setup.learn("npm", url))
        {
            setup.write(NPM_FILE, format!("{key}={url}\n"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pips_variables_win_and_an_index_with_a_password_is_only_allowed() {
        let mut setup = HostSetup::default();
        let listing = ":env:.index-url='https://new.example/simple'\nglobal.index-url='https://old.example/simple'\n\
                       global.extra-index-url='\\nhttps://ann:secret@own.example/s\\nhttp://b.example:81/s'\n";
        read_pip(listing, &mut setup);
        let hosts: Vec<_> = setup.registries.iter().map(|it| format!("{}:{}", it.host, it.port)).collect();
        assert_eq!(hosts, ["b.example:81", "new.example:443", "own.example:443"]);
        let expected = "[global]\nindex-url = https://new.example/simple\nextra-index-url = http://b.example:81/s\n";
        assert_eq!(setup.guest_files[PIP_FILE], expected);
    }
}
