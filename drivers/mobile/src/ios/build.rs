//! Getting WebDriverAgent: one version, checked against its checksum, and built once for each Xcode.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rigs_images::{Cache, Digest, Entry, Report};

use crate::program::{self, Stdin, TIME_TO_INSTALL};

const PACKAGE: &str = "appium-webdriveragent";
const VERSION: &str = "16.12.7";
const SHA256: &str = "595ad35b5da42799f0ccf8cc62240c1015cb8bb8074b90a23eefda58c627967e";

/// In the cache's entry.
pub const APP: &str = "WebDriverAgentRunner-Runner.app";
pub const BUNDLE_ID: &str = "com.facebook.WebDriverAgentRunner.xctrunner";

const SERVER: &str = "package/WebDriverAgentLib/Routing/FBWebServer.m";
/// It would stream the screen to anyone on the network, whatever address the agent is told to use.
const BROADCAST: &str = "[self initScreenshotsBroadcaster];";
const BUILD: &str = "build-for-testing -project package/WebDriverAgent.xcodeproj -scheme WebDriverAgentRunner -quiet \
                     -derivedDataPath derived CODE_SIGNING_ALLOWED=NO GCC_TREAT_WARNINGS_AS_ERRORS=0";
const ANY_SIMULATOR: &str = "generic/platform=iOS Simulator";

async fn run(folder: &Path, program: &str, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder);
    let mut finished = program::run(command, Stdin::Nothing, TIME_TO_INSTALL).await?;
    if finished.code != Some(0) {
        // A build says what went wrong at its end.
        finished.stdout.drain(..finished.stdout.len().saturating_sub(1000));
    }
    Ok(finished.text(program)?)
}

/// Its name in the cache. It fails where there is no Xcode.
pub async fn agent_cache_name() -> Result<String> {
    let xcode = run("/".as_ref(), "xcodebuild", &["-version"]).await?;
    Ok(format!("webdriveragent-{}", rigs_images::key(&[SHA256, BUILD, BROADCAST, &xcode].map(str::as_bytes))))
}

pub async fn agent(cache: &Cache, report: &Report) -> Result<Entry> {
    let build = async |entry: PathBuf| {
        let (work, archive) = (entry.join("work"), format!("{PACKAGE}-{VERSION}.tgz"));
        fs::create_dir(&work)?;
        report("fetching WebDriverAgent".into());
        let fetched =
            run(&work, "npm", &["pack", "--silent", "--ignore-scripts", &format!("{PACKAGE}@{VERSION}")]).await;
        fetched.context("it is fetched with npm, which comes with Node.js")?;
        let found = Digest::of(File::open(work.join(&archive))?)?.hex();
        ensure!(
            found == SHA256,
            "what npm fetched has the SHA-256 {found}, not {SHA256}; check npm's registry setting"
        );
        run(&work, "tar", &["-xzf", &archive]).await?;
        fs::write(work.join(SERVER), fs::read_to_string(work.join(SERVER))?.replace(BROADCAST, ""))?;

        report("building WebDriverAgent".into());
        run(&work, "xcodebuild", &BUILD.split_whitespace().chain(["-destination", ANY_SIMULATOR]).collect::<Vec<_>>())
            .await?;
        fs::rename(work.join("derived/Build/Products/Debug-iphonesimulator").join(APP), entry.join(APP))?;
        Ok(fs::remove_dir_all(work)?)
    };
    cache.get_or_build(&agent_cache_name().await?, report, build).await.context("cannot get WebDriverAgent")
}
