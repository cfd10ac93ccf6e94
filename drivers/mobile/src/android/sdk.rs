//! Finding the Android SDK's programs, and asking them what there is.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt};

use anyhow::{Context, Result};

use crate::program::{self, PATIENCE, Stdin};

pub const NO_EMULATOR: &str = "Android's emulator is not installed; add it and a virtual device in Android Studio or with \
                               sdkmanager, and set ANDROID_HOME";

pub struct Sdk {
    adb: PathBuf,
    pub emulator: Option<PathBuf>,
}

impl Sdk {
    pub fn find() -> Result<Self> {
        let named = ["ANDROID_HOME", "ANDROID_SDK_ROOT"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let usual = ["Android/Sdk", "Library/Android/sdk"].into_iter().filter_map(|it| Some(env::home_dir()?.join(it)));
        let roots: Vec<_> = named.chain(usual).collect();
        let find = |folder: &str, name: &str| {
            let in_sdk = roots.iter().map(|root| root.join(folder).join(name)).find(|path| path.is_file());
            in_sdk.or_else(|| which::which(name).ok())
        };
        let way_out = "install the SDK's platform-tools and set ANDROID_HOME, or run `sudo apt-get install adb`";
        let adb = find("platform-tools", "adb").with_context(|| format!("Android rigs need adb; {way_out}"))?;
        Ok(Self { adb, emulator: find("emulator", "emulator") })
    }

    pub fn adb(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.adb);
        command.args(arguments);
        command
    }

    /// Each serial, with its state. It also starts adb's server.
    pub async fn devices(&self) -> Result<Vec<(String, String)>> {
        let listing = program::run(self.adb(&["devices"]), Stdin::Nothing, PATIENCE).await?.text("adb devices")?;
        let rows = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(rows.map(|(serial, state)| (serial.to_owned(), state.trim().to_owned())).collect())
    }

    pub async fn virtual_devices(&self) -> Vec<String> {
        let list = async |emulator: &Path| {
            let mut command = Command::new(emulator);
            command.arg("-list-avds");
            program::run(command, Stdin::Nothing, PATIENCE).await.ok()?.text("").ok()
        };
        let listing = match &self.emulator {
            Some(emulator) => list(emulator).await.unwrap_or_default(),
            None => String::new(),
        };
        // Some versions log to the same stream. A name has no space.
        listing.lines().map(str::trim).filter(|it| !it.is_empty() && !it.contains(' ')).map(String::from).collect()
    }
}

impl fmt::Display for Sdk {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let emulator = self.emulator.as_ref().map_or("no emulator".into(), |path| path.to_string_lossy());
        write!(formatter, "{}, {emulator}", self.adb.display())
    }
}
