//! What a browser rig adds to a machine: a browser that runs in its template, and the way to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use rigs_browser::{Browser, Setting};
use rigs_crds::{Display, Engine, RigSpec, Surface};
use rigs_packages::{ImageSurvey, missing_authorities};
use rigs_ports::{Authority, Line};
use rigs_protocol::Request;
use rigs_protocol::exec::{Ending, Exec};

use crate::driver::Host;
use crate::folder::Folder;
use crate::guest::Guest;

/// Checks an image that may be a custom one, and gives it the user that the browser runs as.
const ADAPT: &str = "command -v chromium && command -v certutil && command -v pulseaudio && {
    grep -q ^rig: /etc/passwd || echo rig:x:61000:61000::/home/rig:/bin/sh >>/etc/passwd
    mkdir -p /home/rig && chown rig /home/rig
}";

/// The certificate of the dev domains' authority, in the data directory that holds these machines.
pub fn authority(machines: &Folder) -> Option<Arc<str>> {
    let found = Authority::of(machines.path().parent()?);
    Some(
        found
            .inspect_err(|error| tracing::warn!("browsers will not trust dev domains: {error:#}"))
            .ok()?
            .certificate_pem
            .into(),
    )
}

impl Host {
    pub fn authority(&self) -> Option<Arc<str>> {
        self.authority.get_or_init(|| authority(&self.machines)).clone()
    }
}

pub fn setting(guest: &Guest, engine: Engine, display: Option<Display>, authority: Option<Arc<str>>) -> Setting {
    let usual = RigSpec { surface: Surface::Browser, display, ..RigSpec::default() }.display();
    Setting { guest: Arc::new(guest.clone()), engine, display: usual.expect("a browser has a display"), authority }
}

/// What [`install`] puts into a template, for its key.
pub fn fingerprint(engine: Engine) -> String {
    rigs_browser::fingerprint(engine) + &missing_authorities(&ImageSurvey::default())
}

pub async fn install(guest: &Guest, engine: Engine, image: &ImageSurvey) -> Result<()> {
    if engine == Engine::Chromium {
        let (ending, _) = guest.output(Exec { user: Some("0".into()), ..Exec::new(["/bin/sh", "-c", ADAPT]) }).await?;
        let way_out = "set `browser: true` in its RigImage, and they are installed if it has apt";
        ensure!(ending == Ending::Exited(0), "a browser's image needs chromium, certutil and pulseaudio; {way_out}");
    }
    guest.ask::<()>(Request::Install(rigs_browser::files(engine))).await?;
    // Under emulation, adding them to each clone would take a third of its time to the first page.
    guest.ask::<()>(Request::Furnish { authorities: missing_authorities(image), files: BTreeMap::new() }).await?;
    Browser::default().warm_up(&setting(guest, engine, None, None)).await.context("the browser does not work")
}

/// Takes from a spare's first action all that can be done before it.
pub async fn warm_up(guest: &Guest, engine: Engine, machines: &Folder) -> Result<()> {
    Ok(Browser::default().warm_up(&setting(guest, engine, None, authority(machines))).await?)
}

#[async_trait]
impl rigs_browser::Guest for Guest {
    async fn attach(&self) -> Option<Box<dyn Line>> {
        Some(Box::new(self.stream(&Request::AttachBrowser).await?))
    }

    async fn dial(&self, port: u16) -> Option<Box<dyn Line>> {
        Some(Box::new(Guest::dial(self, port).await?.0))
    }

    async fn run(&self, exec: Exec) -> bool {
        Guest::run(self, exec).await.is_ok_and(|ending| ending == Ending::Exited(0))
    }
}
