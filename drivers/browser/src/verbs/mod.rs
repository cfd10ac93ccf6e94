//! The verbs, the same for every engine.

mod forms;
mod input;
mod outcome;
mod person;
mod reading;
mod recovery;
mod settling;
mod tabs;

use std::time::Duration;

use rigs_verbs::browser::{Browser as Action, Format, Patience, Ref, Way};
use rigs_verbs::error::{Fault, Result};
use rigs_verbs::{Effect, Outcome, Verbs};
use serde_json::json;
use tokio::time::{Instant, timeout};

pub use self::input::release_button;
use self::input::{Aim, Place};
pub use self::person::{Landing, Visit};
pub use self::reading::Extraction;
use self::settling::Before;
use crate::page::{Document, Page, Target};
use crate::protocol::Navigation;
use crate::session::{START_PAGE, Session};

const FOR_A_TARGET: Duration = Duration::from_secs(10);
const FOR_A_LOAD: Duration = Duration::from_secs(30);
/// To read or picture a large page, under emulation.
const FOR_A_PAGE: Duration = Duration::from_secs(120);
/// Beyond the wait for its target, to act on it and see what follows.
const TO_FINISH: Duration = Duration::from_secs(40);
const FOR_A_KEY: Duration = Duration::from_millis(200);

/// How long the action waits for what it needs, and how long all of it may take.
fn time_for(action: &Action) -> (Duration, Duration) {
    let given = |timeout: &Option<Patience>, default| timeout.map_or(default, Duration::from);
    let (wait, more) = match action {
        Action::Navigate { timeout, .. } | Action::Reload { timeout, .. } | Action::History { timeout, .. } => {
            (given(timeout, FOR_A_LOAD), TO_FINISH)
        }
        Action::Evaluate { timeout, .. } => (given(timeout, FOR_A_LOAD), TO_FINISH),
        Action::Tabs { .. } => (FOR_A_LOAD, TO_FINISH),
        Action::Extract { .. } | Action::Screenshot { .. } => (FOR_A_TARGET, FOR_A_PAGE),
        Action::WaitFor { timeout, .. } => (timeout.map_or(FOR_A_TARGET, Duration::from), TO_FINISH),
        Action::Type { timeout, text, .. } => {
            (given(timeout, FOR_A_TARGET), TO_FINISH + FOR_A_KEY * text.0.len().min(input::MOST_TYPED) as u32)
        }
        Action::Click { timeout, .. }
        | Action::Fill { timeout, .. }
        | Action::Key { timeout, .. }
        | Action::Scroll { timeout, .. }
        | Action::MouseMove { timeout, .. }
        | Action::Drag { timeout, .. }
        | Action::Select { timeout, .. }
        | Action::Check { timeout, .. }
        | Action::Upload { timeout, .. } => (given(timeout, FOR_A_TARGET), TO_FINISH),
        _ => (FOR_A_TARGET, TO_FINISH),
    };
    (wait, wait + more)
}

pub async fn carry_out(session: &Session, action: &Action) -> Result<Outcome> {
    let ((wait, limit), mutates) = (time_for(action), action.effect() == Effect::Mutates);
    let mut outcome = match action {
        Action::Extract { format: Some(format @ (Format::Console | Format::Network)), part, .. } => {
            reading::log(session, *format, part.unwrap_or(1))?
        }
        Action::Downloads { name } => tabs::downloads(session, name.as_deref())?,
        _ => {
            if mutates {
                session.extraction.lock().unwrap().take();
            }
            let replaced = recovery::after_a_crash(session).await?;
            let mut outcome = match timeout(limit, unless_a_dialog_opens(session, action, wait)).await {
                Ok(Err(error)) if error.fault == Fault::Timeout && recovery::may_be_hung(action) => {
                    return Err(recovery::if_hung(session, error).await);
                }
                Ok(outcome) => outcome?,
                Err(_) => {
                    return Err(recovery::if_hung(session, Fault::Timeout.because("the page took too long")).await);
                }
            };
            outcome.notes.splice(..0, replaced);
            outcome
        }
    };
    outcome::add_news(&mut outcome, session);
    Ok(outcome)
}

/// A dialog stops the page, and whatever command is waiting for it.
async fn unless_a_dialog_opens(session: &Session, action: &Action, wait: Duration) -> Result<Outcome> {
    let (link, deadline) = (&session.link, Instant::now() + wait);
    let before = Before::now(session);
    match (action, link.read(|state| state.dialog.clone())) {
        (Action::Dialog { accept, text }, Some(dialog)) => {
            // Before the answer, since the next dialog can open at once.
            link.update(|state| state.dialog = None);
            session.protocol.answer(&dialog, *accept, text.as_ref().map(|text| &*text.0)).await?;
        }
        (Action::Dialog { .. }, None) => return Err(Fault::Failed.because("no dialog is open")),
        (_, Some(dialog)) => return Err(outcome::blocked_by(&dialog)),
        (_, None) => {}
    }
    let work = async { perform(Page { session, tab: session.current_tab().await?, deadline }, action, before).await };
    tokio::select! {
        biased;
        opened = link.until(|state| state.dialog.is_some()) => match (opened?, link.read(|state| state.dialog.clone())) {
            ((), Some(dialog)) if action.effect() == Effect::Observes => Err(outcome::blocked_by(&dialog)),
            _ => Ok(Outcome::default()),
        },
        outcome = work => outcome,
    }
}

fn optional_target<'a>(reference: &Option<Ref>, selector: &'a Option<String>) -> Result<Option<Target<'a>>> {
    match (reference, selector) {
        (Some(_), Some(_)) => Err(Fault::Invalid.because("give `ref` or `selector`, not both")),
        _ => Ok(reference.clone().map(Target::Ref).or(selector.as_deref().map(Target::Selector))),
    }
}

fn target<'a>(reference: &Option<Ref>, selector: &'a Option<String>) -> Result<Target<'a>> {
    optional_target(reference, selector)?.ok_or_else(|| Fault::Invalid.because("give `ref` or `selector`"))
}

async fn perform(page: Page<'_>, action: &Action, before: Before) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    let aim = |reference, selector, coordinate, space| {
        Aim::new(&page, optional_target(reference, selector)?, coordinate, space)
    };
    let place = |reference, selector, coordinate, space| -> Result<Place> {
        aim(reference, selector, coordinate, space)?.required()
    };
    let acted_in: Document = match action {
        Action::Navigate { url, .. } => return page.load(Navigation::To(&url.0), before).await,
        Action::Reload { hard, .. } => {
            return page.load(Navigation::Reload { hard: *hard == Some(true) }, before).await;
        }
        Action::History { direction, .. } => {
            return page.load(Navigation::Travel(if *direction == Way::Back { -1 } else { 1 }), before).await;
        }
        Action::StopLoading {} => page.stop().await?,
        Action::Click { r#ref, selector, coordinate, space, button, count, modifiers, .. } => {
            let place = place(r#ref, selector, *coordinate, *space)?;
            page.click(&place, button.unwrap_or_default(), count.unwrap_or(1), modifiers.as_deref().unwrap_or_default())
                .await?
        }
        Action::Fill { r#ref, selector, text, .. } => {
            page.with_focus(target(r#ref, selector)?, "fill", json!({"text": text.0})).await?
        }
        Action::Type { r#ref, selector, text, .. } => {
            page.type_text(optional_target(r#ref, selector)?, &text.0).await?
        }
        Action::Key { r#ref, selector, text, .. } => page.press(optional_target(r#ref, selector)?, text).await?,
        Action::Scroll { r#ref, selector, coordinate, space, direction, amount, .. } => {
            page.scroll(aim(r#ref, selector, *coordinate, *space)?, *direction, *amount, &mut outcome).await?
        }
        Action::MouseMove { r#ref, selector, coordinate, space, .. } => {
            page.hover(&place(r#ref, selector, *coordinate, *space)?).await?
        }
        Action::Drag { r#ref, selector, coordinate, space, to, to_coordinate, .. } => {
            let goal = to.as_ref().map(|to| Ref::try_from(to.clone()).map_or(Target::Selector(to), Target::Ref));
            let goal = Aim::new(&page, goal, *to_coordinate, *space)?.0;
            let goal = goal.ok_or_else(|| Fault::Invalid.because("give `to` or `to_coordinate`"))?;
            page.drag(&place(r#ref, selector, *coordinate, *space)?, &goal, &mut outcome).await?
        }
        Action::LeftMouseDown { coordinate, space } | Action::LeftMouseUp { coordinate, space } => {
            let is_down = matches!(action, Action::LeftMouseDown { .. });
            page.set_button(Aim::new(&page, None, *coordinate, *space)?, is_down).await?
        }
        Action::Select { r#ref, selector, values, .. } => {
            page.on(&target(r#ref, selector)?, "choose", json!({"values": values})).await?.0
        }
        Action::Check { r#ref, selector, checked, .. } => {
            page.check(target(r#ref, selector)?, checked.unwrap_or(true)).await?
        }
        Action::Upload { r#ref, selector, paths, .. } => {
            page.upload(&target(r#ref, selector)?, paths.as_deref().unwrap_or_default()).await?
        }
        Action::SetViewport { width, height } => page.set_viewport([width.0, height.0]).await?,
        Action::Dialog { .. } | Action::Downloads { .. } => page.top(),
        Action::Evaluate { expression, .. } => return page.evaluate(expression).await,
        Action::Extract { r#ref, selector, format, part } => {
            return page
                .extract(optional_target(r#ref, selector)?, format.unwrap_or_default(), part.unwrap_or(1))
                .await;
        }
        Action::Screenshot { full_page } => return page.screenshot(*full_page == Some(true)).await,
        Action::WaitFor { selector, text, url, gone, .. } => {
            page.wait_for(selector.as_deref(), text.as_deref(), url.as_deref(), *gone == Some(true)).await?;
            // It is there, so a load that has not ended is no reason to wait on.
            return page.settle(&page.top(), Before::now(page.session), outcome).await;
        }
        Action::ClipboardRead {} => return page.clipboard(None).await,
        Action::ClipboardWrite { text } => return page.clipboard(Some(&text.0)).await,
        Action::Tabs { tab, url, close } => {
            return page.tabs(*tab, url.as_ref().map(|url| &*url.0), *close == Some(true)).await;
        }
    };
    page.settle(&acted_in, before, outcome).await
}

/// Leaves the browser on its start page. The two addresses are two sites, so a process is started as for any new one.
pub async fn rehearse(session: &Session) -> Result<()> {
    let navigate = |url: &str| json!({"action": "navigate", "url": url, "timeout": 120});
    let click = json!({"action": "click", "selector": "h1", "timeout": 120});
    let (extract, screenshot) = (json!({"action": "extract"}), json!({"action": "screenshot"}));
    for action in [navigate("http://127.0.0.3/"), click, extract, navigate(START_PAGE), screenshot] {
        carry_out(session, &Action::parse(&action).expect("it is an action")).await?;
    }
    session.link.update(|state| state.floor = 0);
    session.link.logs.clear();
    Ok(())
}
