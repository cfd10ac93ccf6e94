//! One link to a browser with the protocol that is spoken on it, and keeping a tab ready to act on.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rigs_crds::Engine;
use rigs_verbs::error::{Error, Fault, Result};
use tokio::time::timeout;

use crate::link::Link;
use crate::logs::Logs;
use crate::protocol::{self, Navigation, Protocol};
use crate::state::{FORMAT, Size, Tab};
use crate::verbs::Extraction;
use crate::{Setting, install};

/// The agent serves it. 127.0.0.1 is the terminal.
pub const START_PAGE: &str = "http://127.0.0.2/";
/// For an emulated browser to start, on a busy host.
const TIME_TO_START: Duration = Duration::from_secs(9 * 60);
const TIME_TO_RESEED: Duration = Duration::from_secs(30);

pub struct Session {
    pub link: Arc<Link>,
    pub protocol: Box<dyn Protocol>,
    pub engine: Engine,
    display: Size,
    /// The last extraction, for those who ask for its later parts.
    pub extraction: Mutex<Option<Arc<Extraction>>>,
    /// The tab's number and its count of loads, when a top document was last asked.
    pub last_asked: Mutex<Option<(u32, u32)>>,
    /// Held to picture a tab or to resize one. After a picture, Chromium puts back the size that it had before.
    pub framing: tokio::sync::Mutex<()>,
}

impl Session {
    pub async fn attach(setting: &Setting, logs: Arc<Logs>) -> Result<Self> {
        let attach = async {
            let line = setting.guest.attach().await.ok_or_else(Error::lost)?;
            Link::open(line, logs, protocol::interpreter(setting.engine)).await
        };
        let link = timeout(TIME_TO_START, attach).await.map_err(|_| Error::lost())??;
        let (protocol, display) =
            (protocol::of(setting, link.clone()), [setting.display.width, setting.display.height]);
        let (extraction, last_asked, framing) = Default::default();
        let session = Self { link, protocol, engine: setting.engine, display, extraction, last_asked, framing };
        // A new link may be to a clone. A page that is busy must not keep the browser from being used.
        let _ = timeout(TIME_TO_RESEED, session.protocol.reseed()).await;
        Ok(session)
    }

    /// Does what has not been done since the browser started.
    pub async fn prepare(&self, setting: &Setting) -> Result<()> {
        if self.link.read(|state| state.format) != FORMAT {
            timeout(TIME_TO_START, self.begin())
                .await
                .map_err(|_| Fault::Timeout.because("the browser does not start"))??;
        }
        let (authority, mut hasher) = (setting.authority.as_deref().unwrap_or_default(), DefaultHasher::new());
        authority.hash(&mut hasher);
        if self.link.read(|state| state.trusts) != hasher.finish() {
            // Plain HTTP works all the same, and the browser's error will name the cause.
            if !setting.guest.run(install::trust(authority)).await {
                tracing::warn!("a browser did not take the certificate authorities");
            }
            self.link.update(|state| state.trusts = hasher.finish());
        }
        Ok(())
    }

    async fn begin(&self) -> Result<()> {
        self.protocol.begin().await?;
        self.link.until(|state| !state.tabs.is_empty()).await?;
        let tab = self.current_tab().await?;
        self.protocol.go(&tab, Navigation::To(START_PAGE)).await?;
        self.link.until(|state| state.tab(&tab.id).is_none_or(|tab| !tab.is_loading)).await?;
        self.link.update(|state| (state.format, state.tabs_told) = (FORMAT, state.tabs_opened));
        Ok(())
    }

    pub fn viewport(&self) -> Size {
        self.link.read(|state| state.viewport).unwrap_or(self.display).map(|side| side.max(1))
    }

    /// If it has closed, the newest takes its place.
    pub async fn current_tab(&self) -> Result<Tab> {
        let tab = match self.link.read(|state| state.tab(&state.current).or(state.tabs.last()).cloned()) {
            Some(tab) => tab,
            None => self.open_tab().await?,
        };
        self.switch_to(&tab).await.map(|()| tab)
    }

    pub async fn switch_to(&self, tab: &Tab) -> Result<()> {
        if self.link.read(|state| state.current != tab.id) {
            self.protocol.show_tab(tab).await?;
            self.link.update(|state| state.current.clone_from(&tab.id));
        }
        if tab.viewport != Some(self.viewport()) && self.link.read(|state| state.dialog.is_none()) {
            let (_framing, viewport) = (self.framing.lock().await, self.viewport());
            self.protocol.resize(tab, viewport).await?;
            self.link.update(|state| state.change_tab(&tab.id, |tab| tab.viewport = Some(viewport)));
        }
        Ok(())
    }

    pub async fn open_tab(&self) -> Result<Tab> {
        let (before, mut opened) = (self.link.read(|state| state.tabs_opened), None);
        self.protocol.open_tab().await?;
        let find = |state: &crate::state::State| {
            opened = state.tabs.iter().find(|tab| tab.number > before).cloned();
            opened.is_some()
        };
        self.link.until(find).await?;
        self.link.update(|state| state.tabs_told = state.tabs_opened);
        opened.ok_or_else(Error::lost)
    }

    /// A browser with no tab would end, so the last one is replaced.
    pub async fn close_tab(&self, tab: &Tab) -> Result<()> {
        if self.link.read(|state| state.tabs.len()) <= 1 {
            self.open_tab().await?;
        }
        self.protocol.close_tab(tab).await?;
        self.link.update(|state| state.tab_closed(&tab.id));
        Ok(())
    }
}
