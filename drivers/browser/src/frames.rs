//! The human lane: the current tab as a stream of pictures. A viewer gets the newest when it is ready for one.

use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use rigs_protocol::picture::HUMAN_LANE;
use rigs_verbs::Picture;
use rigs_verbs::error::{Fault, Result};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use crate::page::Page;
use crate::session::Session;
use crate::state::Size;
use crate::{Browser, Setting};

const POLL: Duration = Duration::from_micros(166_667);
/// A dialog or a busy page can hold a capture up.
const PATIENCE: Duration = Duration::from_secs(10);

struct Viewer {
    session: Arc<Session>,
    bounds: Size,
    pushed: watch::Receiver<Option<Arc<Picture>>>,
    /// The tab that pushes its frames.
    casting: Option<String>,
    last: Option<Arc<Picture>>,
    next_poll: Instant,
}

impl Browser {
    /// Only frames that differ from the last. It ends with the connection to the browser.
    pub async fn frames(&self, setting: &Setting, size: Size) -> Result<impl Stream<Item = Arc<Picture>> + use<>> {
        let (session, bounds) = (self.session(setting).await?, [0, 1].map(|axis| size[axis].min(HUMAN_LANE[axis])));
        let pushed = session.link.pushed.subscribe();
        let viewer = Viewer { session, bounds, pushed, casting: None, last: None, next_poll: Instant::now() };
        Ok(futures::stream::unfold(viewer, async |mut viewer| {
            loop {
                sleep_until(viewer.next_poll).await;
                match viewer.next().await {
                    Ok(frame) if frame.is_some() && frame != viewer.last => {
                        viewer.last.clone_from(&frame);
                        return frame.map(|frame| (frame, viewer));
                    }
                    Ok(_) => {}
                    Err(error) if error.fault == Fault::Lost => return None,
                    Err(_) => viewer.next_poll = Instant::now() + POLL,
                }
            }
        }))
    }
}

impl Viewer {
    async fn next(&mut self) -> Result<Option<Arc<Picture>>> {
        let (session, began) = (&*self.session, Instant::now());
        session.link.until(|state| state.dialog.is_none() || self.casting.is_some()).await?;
        let tab = session.current_tab().await?;
        if self.casting.as_ref() != Some(&tab.id) && !session.protocol.cast(&tab, self.bounds).await? {
            let page = Page { session, tab, deadline: began };
            let frame = timeout(PATIENCE, page.picture(None, self.bounds)).await.ok().transpose()?;
            // A slow capture gets at most half of the guest's time.
            self.next_poll = began + POLL.max(2 * began.elapsed());
            return Ok(frame.map(|(picture, _)| Arc::new(picture)));
        }
        self.casting = Some(tab.id.clone());
        tokio::select! {
            _ = self.pushed.changed() => Ok(self.pushed.borrow_and_update().clone()),
            left = session.link.until(|state| state.current != tab.id || state.tab(&tab.id).is_none()) => left.map(|()| None),
        }
    }
}
