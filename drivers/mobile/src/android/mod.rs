//! An Android device over adb: one that was running, or an emulator of the rig's own under a keeper.

mod choice;
mod commands;
mod sdk;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use rigs_images::Report;
use rigs_keeper::{Keeper, Launch, Stop};
use rigs_protocol::picture::Size;
use rigs_verbs::error::{Fault, Result};

pub use self::choice::{Choice, is_virtual};
pub use self::sdk::Sdk;
use crate::device::{Device, Health, Input};
use crate::program::{self, Finished, PATIENCE, Stdin, TIME_TO_INSTALL};
use crate::tree::{self, Element};

const TIME_TO_ANSWER: Duration = Duration::from_secs(10);
const QUOTED_LINES: usize = 8;
/// `uiautomator` says that it has written its file even if it has not, so the last one must be gone.
const DUMP: &str = "f=/data/local/tmp/rigs-ui.xml; rm -f $f; uiautomator dump $f >&2; cat $f && rm $f";

pub struct Android {
    sdk: Sdk,
    choice: Choice,
    folder: PathBuf,
    /// Android lets only one `uiautomator` run.
    dumping: tokio::sync::Mutex<()>,
}

impl Android {
    pub fn new(choice: Choice, folder: &Path) -> anyhow::Result<Self> {
        Ok(Self { sdk: Sdk::find()?, choice, folder: folder.to_owned(), dumping: Default::default() })
    }

    async fn shell(&self, line: &str, stdin: Stdin, limit: Duration) -> Result<Finished> {
        program::run(self.sdk.adb(&["-s", &self.choice.serial, "shell", line]), stdin, limit).await
    }

    /// Several of Android's commands report a failure only in words.
    async fn perform(&self, commands: &[Vec<&str>]) -> Result<String> {
        let Some(first) = commands.first() else { return Ok(String::new()) };
        let finished = self.shell(&commands::line(commands), Stdin::Nothing, PATIENCE).await?;
        let has_complained = finished.words().lines().any(|line| line.starts_with("Error") || line.starts_with("Fail"));
        let code = finished.code.map(|code| if has_complained { 1 } else { code });
        Finished { code, ..finished }.text(&format!("`{} {}`", first[0], first[1]))
    }

    async fn install(&self, path: &Path) -> Result<()> {
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
        let (size, file) = opened.map_err(|error| Fault::Failed.because(format!("cannot read `path`: {error}")))?;
        let finished = self.shell(&format!("pm install -r -t -S {size}"), Stdin::File(file), TIME_TO_INSTALL).await?;
        let code =
            finished.code.map(|code| if finished.stdout.trim_ascii_end().ends_with(b"Success") { code } else { 1 });
        Finished { code, ..finished }.output("the installation").map(drop)
    }

    async fn activity_of(&self, app: &str) -> Result<String> {
        if app.contains('/') {
            return Ok(app.to_owned());
        }
        let question =
            "cmd package resolve-activity --brief -a android.intent.action.MAIN -c android.intent.category.LAUNCHER";
        let answer = self.perform(&[question.split(' ').chain([app]).collect()]).await?;
        let activity = answer.lines().map(str::trim).rfind(|line| line.starts_with(&format!("{app}/")));
        let none = || {
            Fault::Failed
                .because(format!("{app} is not installed, or has no single launcher activity; try {app}/.Activity"))
        };
        activity.map(String::from).ok_or_else(none)
    }

    async fn why_unreachable(&self) -> String {
        let (serial, devices) = (&self.choice.serial, self.sdk.devices().await.unwrap_or_default());
        match devices.iter().find(|(listed, _)| listed == serial).map(|(_, state)| &**state) {
            Some("unauthorized") => format!("{serial} is unauthorized; allow USB debugging on its screen"),
            Some("device") => format!("{serial} does not answer"),
            Some("offline") => {
                choice::connect(&self.sdk, serial).await;
                format!("{serial} is offline; waiting for it to come back")
            }
            Some(state) => format!("{serial} is not ready: adb says {state:.200}"),
            None if self.choice.emulator.is_some() => format!("{serial} is starting"),
            None => {
                choice::connect(&self.sdk, serial).await;
                format!("{serial} has vanished; waiting for it to come back")
            }
        }
    }
}

#[async_trait]
impl Device for Android {
    async fn start(&self, _: &Report) -> anyhow::Result<Option<u32>> {
        let Some(arguments) = self.choice.emulator.clone() else { return Ok(None) };
        if let Some(keeper) = Keeper::attach(&self.folder).await {
            return Ok(Some(keeper.pid));
        }
        // The last keeper may not have let go of the folder yet.
        Keeper::stop_in(&self.folder, Stop::Now).await?;
        let program = self.sdk.emulator.clone().context(sdk::NO_EMULATOR)?;
        // It is killed, so its disks' overlays must lie where they go with the rig.
        let own_folder = [format!("ANDROID_TMP={}", self.folder.display()), program.display().to_string()];
        let launch = Launch::plain("/usr/bin/env".into(), own_folder.into_iter().chain(arguments).collect());
        Ok(Some(Keeper::launch_unconfined(&self.folder, launch).await?.pid))
    }

    async fn check(&self) -> Health {
        if self.choice.emulator.is_some() && Keeper::attach(&self.folder).await.is_none() {
            let (ending, words) =
                (rigs_keeper::ending(&self.folder), rigs_keeper::last_lines(&self.folder, QUOTED_LINES));
            return Health::Dead(format!("{ending}\n{words}").trim_end().to_owned());
        }
        match self.shell("getprop sys.boot_completed", Stdin::Nothing, TIME_TO_ANSWER).await.and_then(|it| it.text(""))
        {
            Ok(flag) if flag.trim() == "1" => Health::Ready,
            Ok(_) => Health::Waiting(format!("{} is still booting", self.choice.serial)),
            Err(_) => Health::Waiting(self.why_unreachable().await),
        }
    }

    async fn release(&self) -> anyhow::Result<()> {
        Keeper::stop_in(&self.folder, Stop::Now).await
    }

    async fn take(&self, input: Input<'_>) -> Result<()> {
        let one = async |argv: &[&str]| self.perform(&[argv.to_vec()]).await;
        let numbers = async |verb: &str, numbers: &[u32]| {
            let numbers: Vec<_> = numbers.iter().map(u32::to_string).collect();
            one(&["input", verb].into_iter().chain(numbers.iter().map(String::as_str)).collect::<Vec<_>>()).await
        };
        match input {
            Input::Tap(at) => numbers("tap", &at).await,
            Input::Stroke([from, to], time) => {
                numbers("swipe", &[from[0], from[1], to[0], to[1], time.as_millis() as u32]).await
            }
            Input::Text(text) => {
                for piece in commands::pieces(text)? {
                    one(&["input", "text", &piece]).await?;
                }
                return Ok(());
            }
            Input::Key(name, _) => one(&["input", "keyevent", name]).await,
            Input::Rotate(orientation) => {
                let (set, quarters) =
                    (|name, value| vec!["settings", "put", "system", name, value], (orientation as u8).to_string());
                self.perform(&[set("accelerometer_rotation", "0"), set("user_rotation", &quarters)]).await
            }
            Input::Install(path) => return self.install(path).await,
            Input::Start(app) => one(&["am", "start", "-W", "-n", &self.activity_of(app).await?]).await,
            Input::Stop(app) => one(&["am", "force-stop", app]).await,
            Input::ClearData(app) => one(&["pm", "clear", app]).await,
            Input::Uninstall(app) => one(&["pm", "uninstall", app]).await,
            Input::Open(url) => one(&["am", "start", "-W", "-a", "android.intent.action.VIEW", "-d", url]).await,
            Input::Home | Input::Lock(_) | Input::Clipboard(_) => Err(crate::device::no_such_verb()),
        }
        .map(drop)
    }

    async fn screenshot(&self) -> Result<Vec<u8>> {
        // `exec-out` would mix a warning about several displays into the picture.
        self.shell("screencap -p", Stdin::Nothing, PATIENCE).await?.output("`screencap`")
    }

    async fn size(&self, pixels: Size) -> Result<Size> {
        Ok(pixels)
    }

    async fn elements(&self) -> Result<Vec<Element>> {
        let _turn = self.dumping.lock().await;
        tree::parse(&self.shell(DUMP, Stdin::Nothing, PATIENCE).await?.text("`uiautomator dump`")?, commands::element)
    }

    async fn run(&self, argv: &[String], limit: Duration) -> Result<Finished> {
        self.shell(&commands::line(&[argv.to_vec()]), Stdin::Nothing, limit).await
    }

    async fn clipboard(&self) -> Result<String> {
        Err(crate::device::no_such_verb())
    }
}
