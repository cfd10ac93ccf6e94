//! A screen's WebSocket: pictures and sound one way, and a person's gestures the other. `docs/ui.md` has its messages.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::ws::Message;
use axum::extract::{Path, Query, State, WebSocketUpgrade};
use axum::response::Response;
use futures::StreamExt;
use rigs_access::Principal;
use rigs_crds::Surface;
use rigs_protocol::clip::Clip;
use rigs_protocol::picture::Size;
use rigs_verbs::gesture::Gesture;
use rigs_verbs::{Effect, Verbs};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::frames::{self, Frame, Window};
use super::screen::Screen;
use super::socket::{self, Viewer};
use super::sound;
use crate::Chokepoint;
use crate::chokepoint::Intent;
use crate::pass::{Pass, person};
use crate::refusal::{Code, Refusal};
use crate::target::{Named, Target};
use crate::verbs::PATIENCE;

const PICTURE: u8 = 0;
const PICTURES_IN_FLIGHT: usize = 2;
/// An address can change with nothing but the picture to show for it.
const BETWEEN_ADDRESSES: Duration = Duration::from_secs(1);
/// Before each look at whether a key has copied anything.
const FOR_A_COPY: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(200), Duration::from_millis(750)];
const FOR_A_CLIPBOARD: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
enum Wish {
    Size(Size),
    Sound(bool),
    Input(Value),
    /// The same, but followed by word of whether it changed the clipboard.
    Copy(Value),
}

struct View {
    door: Chokepoint,
    pass: Arc<Pass>,
    viewer: Arc<Viewer>,
    bounds: watch::Sender<Size>,
    is_audible: watch::Sender<bool>,
    before_copying: watch::Sender<Clip>,
    drawn: Notify,
}

/// Lets go of the button if the viewer goes while it is down.
struct Pressed(Option<Arc<Pass>>);

impl Drop for Pressed {
    fn drop(&mut self) {
        if let Some(pass) = self.0.take().filter(|pass| pass.seat.held_against(person(&pass.who)).is_none()) {
            tokio::spawn(async move {
                if let Ok(lease) = pass.lease().await {
                    crate::screen::release_input(&lease, &pass.rig.spec).await;
                }
            });
        }
    }
}

pub async fn serve(
    State(door): State<Chokepoint>,
    Extension(who): Extension<Principal>,
    Path(named): Path<Named>,
    Query(window): Query<Window>,
    upgrade: WebSocketUpgrade,
) -> Response {
    socket::accept(upgrade, &who.clone(), PICTURES_IN_FLIGHT, async move |viewer| {
        let pass = door.pass(&who, &Target::Named(named), &Intent::plain("watch", Effect::Observes), PATIENCE).await?;
        let (bounds, is_audible) = (watch::Sender::new(window.bounds()), watch::Sender::new(false));
        let view = View {
            door,
            pass: pass.into(),
            viewer,
            bounds,
            is_audible,
            before_copying: Default::default(),
            drawn: Notify::new(),
        };
        tokio::select! {
            biased;
            ended = view.report_copies() => ended,
            ended = view.show() => ended,
            ended = view.obey() => ended,
            ended = view.show_chrome(), if view.pass.rig.spec.surface == Surface::Browser => ended,
            ended = sound::play(&view.pass, &view.viewer, view.is_audible.subscribe()) => ended,
            ended = socket::attend(&view.pass) => ended,
        }
    })
}

impl View {
    async fn show(&self) -> Result<(), Refusal> {
        let mut bounds = self.bounds.subscribe();
        loop {
            let size = *bounds.borrow_and_update();
            let mut frames = frames::of(&self.pass, size).await?;
            loop {
                self.viewer.until_ready().await;
                let frame = tokio::select! { frame = frames.next() => frame, _ = bounds.changed() => break };
                let Some(Frame { place, picture, .. }) = frame else { return Ok(()) };
                let place = place.unwrap_or_default().concat().into_iter().flat_map(|it| (it as u16).to_be_bytes());
                self.viewer.send_counted([&[PICTURE], &place.collect::<Vec<_>>()[..], &picture].concat()).await;
                self.drawn.notify_one();
            }
        }
    }

    async fn show_chrome(&self) -> Result<(), Refusal> {
        let (screen, mut shown) = (Screen::of(&self.pass).await?, Value::Null);
        let browser = screen.browser().await?;
        loop {
            let chrome = browser.chrome().await;
            if chrome != shown {
                self.viewer.tell(json!({"chrome": chrome})).await;
                shown = chrome;
            }
            let redrawn = async { (self.drawn.notified().await, sleep(BETWEEN_ADDRESSES).await) };
            tokio::select! { changed = screen.run(browser.changed_since(&shown)) => changed?, _ = redrawn => {} }
            // A page can start loads without end.
            sleep(BETWEEN_ADDRESSES / 10).await;
        }
    }

    async fn obey(&self) -> Result<(), Refusal> {
        let mut pressed = Pressed(None);
        while let Some(Message::Text(text)) = self.viewer.next().await {
            let answer = match serde_json::from_str(&text).map_err(|it| Code::InvalidAction.because(it.to_string()))? {
                Wish::Size(size) => {
                    self.bounds.send_replace(size.map(|side| side.max(1)));
                    continue;
                }
                Wish::Sound(is_audible) => {
                    self.is_audible.send_replace(is_audible);
                    continue;
                }
                Wish::Input(sent) => self.follow(&sent, &mut pressed).await,
                Wish::Copy(sent) => self.copy(&sent, &mut pressed).await,
            };
            let refused = |it: Refusal| json!({"error": socket::described(&it)});
            self.viewer.tell(json!({"done": answer.map_or_else(refused, |()| json!({}))})).await;
        }
        Ok(())
    }

    async fn follow(&self, sent: &Value, pressed: &mut Pressed) -> Result<(), Refusal> {
        let gesture = Gesture::parse(sent).map_err(|complaint| Code::InvalidAction.because(complaint))?;
        let target = Target::Named(Named::of(&self.pass.rig));
        let pass = self.door.pass(&self.pass.who, &target, &Intent::of(&gesture, sent), PATIENCE).await?;
        match gesture {
            Gesture::LeftMouseDown(_) => pressed.0 = Some(self.pass.clone()),
            Gesture::LeftMouseUp(_) => pressed.0 = None,
            _ => {}
        }
        Screen::of(&pass).await?.follow(&gesture).await
    }

    async fn copy(&self, sent: &Value, pressed: &mut Pressed) -> Result<(), Refusal> {
        let before = timeout(FOR_A_CLIPBOARD, Screen::of(&self.pass).await?.clipboard()).await;
        self.follow(sent, pressed).await?;
        self.before_copying.send_replace(before.ok().and_then(Result::ok).unwrap_or_default());
        Ok(())
    }

    /// Beside the gestures, since Control+c is often no copy at all. The content stays here until the person agrees.
    async fn report_copies(&self) -> Result<(), Refusal> {
        let mut copies = self.before_copying.subscribe();
        while copies.changed().await.is_ok() {
            let before = copies.borrow_and_update().clone();
            match self.has_copied(&before).await {
                Ok(has_copied) => self.viewer.tell(json!({"copied": has_copied})).await,
                Err(refusal) => self.viewer.refuse(&refusal).await,
            }
        }
        Ok(())
    }

    async fn has_copied(&self, before: &Clip) -> Result<bool, Refusal> {
        for pause in FOR_A_COPY {
            sleep(pause).await;
            match Screen::of(&self.pass).await?.clipboard().await? {
                now if now == *before => {}
                now => return Ok(now != Clip::Empty),
            }
        }
        Ok(false)
    }
}
