//! The human lane: the current tab as a stream of pictures. A viewer gets the newest when it is ready for one.

use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use rigs_protocol::picture::HUMAN_LANE;
use rigs_verbs::Picture;
use rigs_verbs::error::{Fault, Result};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use crate::page::Page;
use crate::session::Session;
use crate::state::Size;
use crate::{Browser, Setting};

const POLL: Duration = Duration::from_micros(166_667);
/// A dialog or a busy page can hold a capture up.
const PATIENCE: Duration = Duration::from_secs(10);
/// When a pushed frame has waited this long for any viewer, the browser is told to make no more.
const STALLED_AFTER: Duration = Duration::from_millis(250);

/// The frames of a browser that pushes them.
#[derive(Default)]
pub struct Cast {
    newest: Option<Arc<Picture>>,
    untaken_since: Option<Instant>,
    is_stopped: bool,
}

impl Cast {
    pub fn push(&mut self, frame: Option<Picture>, stop: impl FnOnce()) {
        self.newest = frame.map(Arc::new);
        if self.untaken_since.get_or_insert_with(Instant::now).elapsed() > STALLED_AFTER {
            self.is_stopped = true;
            stop();
        }
    }
}

struct Viewer {
    session: Arc<Session>,
    bounds: Size,
    cast: watch::Receiver<Cast>,
    touched: watch::Receiver<()>,
    /// The tab that pushes its frames.
    casting: Option<String>,
    last: Option<Arc<Picture>>,
    /// The next poll is at the second of these, or after a person's input from the first on.
    due: [Instant; 2],
}

impl Browser {
    /// Only frames that differ from the last. It ends with the connection to the browser.
    pub async fn frames(&self, setting: &Setting, size: Size) -> Result<impl Stream<Item = Arc<Picture>> + use<>> {
        let (session, bounds) = (self.session(setting).await?, [0, 1].map(|axis| size[axis].min(HUMAN_LANE[axis])));
        let (cast, touched) = (session.link.cast.subscribe(), session.link.touched.subscribe());
        let viewer = Viewer { session, bounds, cast, touched, casting: None, last: None, due: [Instant::now(); 2] };
        Ok(futures::stream::unfold(viewer, async |mut viewer| {
            loop {
                sleep_until(viewer.due[0]).await;
                let _ = timeout_at(viewer.due[1], viewer.touched.changed()).await;
                match viewer.next().await {
                    Ok(frame) if frame.is_some() && frame != viewer.last => {
                        viewer.last.clone_from(&frame);
                        return frame.map(|frame| (frame, viewer));
                    }
                    Ok(_) => {}
                    Err(error) if error.fault == Fault::Lost => return None,
                    Err(_) => viewer.due = [Instant::now() + POLL; 2],
                }
            }
        }))
    }
}

impl Viewer {
    /// Tells the cast that a viewer is ready. Returns whether it had been stopped, and so must be started again.
    fn attend(&self) -> bool {
        let mut was_stopped = false;
        self.session.link.cast.send_if_modified(|cast| {
            (was_stopped, cast.untaken_since) = (std::mem::take(&mut cast.is_stopped), None);
            false
        });
        was_stopped
    }

    async fn next(&mut self) -> Result<Option<Arc<Picture>>> {
        if self.attend() {
            self.casting = None;
        }
        let (session, began) = (&*self.session, Instant::now());
        session.link.until(|state| state.dialog.is_none() || self.casting.is_some()).await?;
        let tab = session.current_tab().await?;
        if self.casting.as_ref() != Some(&tab.id) && !session.protocol.cast(&tab, self.bounds).await? {
            let page = Page { session, tab, deadline: began };
            let frame = timeout(PATIENCE, page.picture(None, self.bounds)).await.ok().transpose()?;
            // Unless a person waits for it, a slow capture gets at most half of the guest's time.
            self.due = [began + POLL, began + POLL.max(2 * began.elapsed())];
            return Ok(frame.map(|(picture, _)| Arc::new(picture)));
        }
        self.casting = Some(tab.id.clone());
        tokio::select! {
            _ = self.cast.changed() => Ok(self.cast.borrow_and_update().newest.clone()),
            left = session.link.until(|state| state.current != tab.id || state.tab(&tab.id).is_none()) => left.map(|()| None),
        }
    }
}
