//! Which device an Android rig gets.

use std::net::TcpListener;

use anyhow::{Context, Result, bail, ensure};
use rigs_crds::RigSpec;
use serde::{Deserialize, Serialize};

use super::sdk::{NO_EMULATOR, Sdk};
use crate::program::{self, PATIENCE, Stdin};

/// An emulator takes an even one for its console, and the next for adb. adb's server finds it only among these.
const PORTS: std::ops::RangeInclusive<u16> = 5554..=5584;

#[derive(Clone, Deserialize, Serialize)]
pub struct Choice {
    pub serial: String,
    /// The arguments of the emulator, if it is the rig's own.
    pub emulator: Option<Vec<String>>,
}

fn is_an_emulators(serial: &str) -> bool {
    serial.strip_prefix("emulator-").is_some_and(|port| port.parse::<u16>().is_ok())
}

pub async fn is_virtual(device: &str) -> bool {
    match Sdk::find() {
        _ if is_an_emulators(device) => true,
        Ok(sdk) => sdk.virtual_devices().await.iter().any(|name| name == device),
        Err(_) => false,
    }
}

/// Has adb reach for a device that is named by its network address.
pub async fn connect(sdk: &Sdk, serial: &str) {
    if serial.contains(':') {
        let _ = program::run(sdk.adb(&["connect", serial]), Stdin::Nothing, PATIENCE).await;
    }
}

impl Choice {
    /// `taken` are the serials of the other rigs.
    pub async fn make(spec: &RigSpec, is_for_a_person: bool, taken: &[String]) -> Result<Self> {
        let sdk = Sdk::find()?;
        let (avds, named) = (sdk.virtual_devices().await, spec.device.as_deref());
        if let Some(serial) = named.filter(|name| !avds.iter().any(|avd| avd == name) && !is_an_emulators(name)) {
            ensure!(is_for_a_person, "{serial} is no emulator and no AVD, and a physical phone needs a person");
            connect(&sdk, serial).await;
        }
        let serials: Vec<_> = sdk.devices().await?.into_iter().map(|(serial, _)| serial).collect();
        let is_free = |serial: &&String| is_an_emulators(serial) && !taken.contains(serial) && spec.display.is_none();
        match (named, serials.iter().find(is_free), avds.first()) {
            (Some(avd), ..) if avds.iter().any(|it| it == avd) => Self::own(avd, spec, &[&serials, taken].concat()),
            (Some(serial), ..) if serials.iter().any(|it| it == serial) => {
                ensure!(!taken.iter().any(|it| it == serial), "{serial} belongs to another rig; close that one first");
                ensure!(spec.display.is_none(), "{serial} is running, and has its own display; remove `display`");
                Ok(Self { serial: serial.to_owned(), emulator: None })
            }
            (Some(other), ..) => {
                let known: Vec<_> =
                    serials.iter().filter(|it| is_for_a_person || is_an_emulators(it)).chain(&avds).cloned().collect();
                let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
                bail!("there is no device or AVD named {other}; this host has {known}")
            }
            (None, Some(serial), _) => Ok(Self { serial: serial.clone(), emulator: None }),
            (None, None, Some(avd)) => Self::own(avd, spec, &[&serials, taken].concat()),
            (None, None, None) if sdk.emulator.is_none() => bail!("no free emulator is running, and {NO_EMULATOR}"),
            (None, None, None) => bail!("no free emulator is running, and there is no AVD; make one with avdmanager"),
        }
    }

    fn own(avd: &str, spec: &RigSpec, in_use: &[String]) -> Result<Self> {
        let serial = |port: u16| format!("emulator-{port}");
        let can_bind = |port: u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
        let port =
            PORTS.step_by(2).find(|port| !in_use.contains(&serial(*port)) && can_bind(*port) && can_bind(port + 1));
        let (port, display) =
            (port.context("sixteen emulators are running; close one")?, spec.display().context("no display")?);
        // Read-only: the AVD stays as it is, and several rigs can start from it.
        let arguments = format!(
            "-avd {avd} -port {port} -read-only -no-window -no-audio -no-boot-anim -no-snapshot-save -memory {} -cores {} -skin {}x{}",
            spec.memory().bytes() >> 20,
            spec.cpus(rigs_platform::host::cpus()),
            display.width,
            display.height,
        );
        Ok(Self { serial: serial(port), emulator: Some(arguments.split(' ').map(String::from).collect()) })
    }
}
