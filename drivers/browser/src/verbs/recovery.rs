//! Getting a browser to answer again after a page has crashed or hung, with as little loss as the engine allows.

use std::time::Duration;

use rigs_verbs::browser::Browser as Action;
use rigs_verbs::error::{Error, Fault, Result};
use tokio::time::timeout;

use crate::protocol::{Frame, Recovery, World};
use crate::session::Session;
use crate::state::Tab;

/// A page that runs no command for this long is hung.
const MUTE: Duration = Duration::from_secs(10);
const TO_RECOVER: Duration = Duration::from_secs(90);

/// These give up by their own clock. The others hear from the page until the end.
pub fn may_be_hung(action: &Action) -> bool {
    matches!(action, Action::Evaluate { .. } | Action::Navigate { .. } | Action::Reload { .. } | Action::History { .. })
}

fn current(session: &Session) -> Option<Tab> {
    session.link.read(|state| state.tab(&state.current).cloned())
}

async fn answers(session: &Session, tab: &Tab) -> bool {
    let frame = Frame { tab: tab.clone(), path: Vec::new() };
    timeout(MUTE, session.protocol.evaluate(&frame, World::Pages, "''")).await.is_ok()
}

/// What it did, as a clause.
async fn recover(session: &Session, tab: &Tab) -> Result<&'static str> {
    let attempt = async {
        Ok(match session.protocol.interrupt(tab).await? {
            Recovery::ScriptEnded if answers(session, tab).await => "its script or its load was stopped",
            Recovery::TabsReplaced => "all tabs were replaced with an empty one; cookies are kept",
            Recovery::ScriptEnded | Recovery::None => {
                let fresh = session.open_tab().await?;
                session.close_tab(tab).await?;
                session.switch_to(&fresh).await?;
                "its tab was replaced with an empty one; cookies are kept"
            }
        })
    };
    let done = timeout(TO_RECOVER, attempt).await.unwrap_or_else(|_| Err(Fault::Timeout.because("")));
    session.link.update(|state| (state.tabs_told, state.is_button_down) = (state.tabs_opened, false));
    done.map_err(|_: Error| {
        session.link.give_up();
        Fault::Timeout.because("the browser no longer answers, so it was ended; the rig's restart policy applies")
    })
}

/// A note for the result, if the current tab had crashed.
pub async fn after_a_crash(session: &Session) -> Result<Option<String>> {
    match current(session).filter(|tab| tab.has_crashed) {
        Some(tab) => Ok(Some(format!("The page had crashed, so {}.", recover(session, &tab).await?))),
        None => Ok(None),
    }
}

pub async fn if_hung(session: &Session, late: Error) -> Error {
    let Some(tab) = current(session).filter(|_| session.link.read(|state| state.dialog.is_none())) else { return late };
    if !tab.has_crashed && answers(session, &tab).await {
        return late;
    }
    match recover(session, &tab).await {
        Ok(cure) => Fault::Timeout.because(format!("the page no longer answered, so {cure}")),
        Err(error) => error,
    }
}
