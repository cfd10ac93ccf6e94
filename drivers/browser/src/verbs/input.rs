//! The mouse and the keyboard.

use rigs_verbs::Outcome;
use rigs_verbs::browser::{Chord, Key, Modifier};
use rigs_verbs::error::{Fault, Result};
use rigs_verbs::screen::{Button, Coordinate, Direction, Space};
use serde::Deserialize;
use serde_json::json;

use crate::page::{Answer, Document, Page, Target, parse};
use crate::protocol::Input;
use crate::session::Session;
use crate::state::{Point, Tab};

pub const MOST_TYPED: usize = 2000;
const DRAG_STEPS: u8 = 5;

pub enum Place<'a> {
    Element(Target<'a>),
    Point(Point),
}

/// Where an action says that the mouse should go, if it does.
pub struct Aim<'a>(pub Option<Place<'a>>);

impl<'a> Aim<'a> {
    pub fn new(page: &Page, target: Option<Target<'a>>, at: Option<Coordinate>, space: Option<Space>) -> Result<Self> {
        let Some(at) = at else { return Ok(Self(target.map(Place::Element))) };
        if target.is_some() {
            return Err(Fault::Invalid.because("give an element or a coordinate, not both"));
        }
        let pixel = space.unwrap_or_default().pixel_at(at, page.session.viewport(), "coordinate")?;
        Ok(Self(Some(Place::Point(pixel.map(f64::from)))))
    }

    pub fn required(self) -> Result<Place<'a>> {
        self.0.ok_or_else(|| Fault::Invalid.because("give `ref`, `selector` or `coordinate`"))
    }
}

/// In its own document.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Located {
    x: f64,
    y: f64,
    r#ref: u32,
    is_draggable: bool,
}

struct Spot {
    document: Document,
    within: Located,
    /// In the viewport.
    point: Point,
}

pub(super) fn held<'a>(modifiers: &'a [Modifier], inputs: impl IntoIterator<Item = Input> + 'a) -> Vec<Input> {
    let keys = || modifiers.iter().map(|modifier| modifier.0.clone());
    keys().map(Input::KeyDown).chain(inputs).chain(keys().rev().map(Input::KeyUp)).collect()
}

fn stroke(key: Key) -> [Input; 2] {
    [Input::KeyDown(key.clone()), Input::KeyUp(key)]
}

async fn send(session: &Session, tab: &Tab, inputs: &[Input]) -> Result<()> {
    let sent = session.protocol.input(tab, inputs);
    // The protocol reads where the pointer was at its first poll, and a dialog can keep it from ever finishing.
    let remember = async {
        session.link.update(|state| {
            for input in inputs {
                match input {
                    Input::Move(to) => state.pointer = *to,
                    Input::Down(..) | Input::Up(..) => state.is_button_down = matches!(input, Input::Down(..)),
                    _ => {}
                }
            }
        });
    };
    match tokio::join!(biased; sent, remember).0 {
        // It was this input that closed the tab.
        Err(_) if session.link.read(|state| state.tab(&tab.id).is_none()) => Ok(()),
        outcome => outcome,
    }
}

pub async fn release_button(session: &Session) -> Result<()> {
    if session.link.read(|state| state.is_button_down) {
        send(session, &session.current_tab().await?, &[Input::Up(Button::Left, 1)]).await?;
    }
    Ok(())
}

impl Page<'_> {
    pub(super) async fn send(&self, inputs: &[Input]) -> Result<()> {
        send(self.session, &self.tab, inputs).await
    }

    async fn spot(&self, place: &Place<'_>, even_if_disabled: bool) -> Result<Spot> {
        let target = match place {
            Place::Element(target) => target,
            Place::Point([x, y]) => {
                let within = Located { x: *x, y: *y, ..Located::default() };
                return Ok(Spot { document: self.top(), within, point: [*x, *y] });
            }
        };
        let attempt = || async {
            let (document, mut answer) =
                self.seek(target, "locate", json!({"evenIfDisabled": even_if_disabled})).await?;
            let within = if let Answer::Done(found) = &answer { parse(found.clone())? } else { Located::default() };
            let mut frame = document.clone();
            while let (Answer::Done(point), Some((parent, own))) = (&answer, frame.parent()) {
                answer = self.ask(&parent, "lift", &json!({"ref": own, "x": point["x"], "y": point["y"]})).await?;
                frame = parent;
            }
            Ok(((document, within), answer))
        };
        let ((document, within), lifted) = self.insist(attempt).await?;
        let Located { x, y, .. } = parse(lifted)?;
        Ok(Spot { document, within, point: [x, y] })
    }

    pub(super) async fn click(
        &self,
        place: &Place<'_>,
        button: Button,
        count: u8,
        modifiers: &[Modifier],
    ) -> Result<Document> {
        if !(1..=3).contains(&count) || modifiers.len() > 4 {
            return Err(Fault::Invalid.because("`count` must be 1, 2 or 3, and `modifiers` at most four"));
        }
        let Spot { document, point, within } = self.spot(place, false).await?;
        let is_double = count > 1 && button == Button::Left;
        if is_double {
            self.ask(&document, "expectDoubleClick", &json!({})).await?;
        }
        let clicks = (1..=count).flat_map(|click| [Input::Down(button, click), Input::Up(button, click)]);
        self.send(&held(modifiers, [Input::Move(point)].into_iter().chain(clicks))).await?;
        if is_double {
            // The document may be gone by now.
            let _ = self.ask(&document, "ensureDoubleClick", &json!({"x": within.x, "y": within.y})).await;
        }
        Ok(document)
    }

    pub(super) async fn hover(&self, place: &Place<'_>) -> Result<Document> {
        let Spot { document, point, .. } = self.spot(place, true).await?;
        self.send(&[Input::Move(point)]).await.map(|()| document)
    }

    pub(super) async fn set_button(&self, aim: Aim<'_>, is_down: bool) -> Result<Document> {
        let point = if let Some(Place::Point(point)) = aim.0 { Some(Input::Move(point)) } else { None };
        let button = if is_down { Input::Down(Button::Left, 1) } else { Input::Up(Button::Left, 1) };
        self.send(&Vec::from_iter(point.into_iter().chain([button]))).await.map(|()| self.top())
    }

    pub(super) async fn drag(&self, from: &Place<'_>, to: &Place<'_>, outcome: &mut Outcome) -> Result<Document> {
        let source = self.spot(from, false).await?;
        if source.within.is_draggable {
            let goal = self.spot(to, true).await?;
            if goal.document.refs != source.document.refs {
                return Err(Fault::Unsupported.because("a draggable element can be dropped only in its own frame"));
            }
            let request = json!({"ref": source.within.r#ref, "x": goal.within.x, "y": goal.within.y});
            self.ask(&source.document, "dragAndDrop", &request).await?.done()?;
            outcome.note("The drag events were made by a script.");
            return Ok(source.document);
        }
        // It is found once before the button goes down, so that a wrong target leaves nothing held.
        let end = self.spot(to, true).await?.point;
        let start = self.spot(from, false).await?.point;
        if self.spot(to, true).await?.point != end || self.spot(from, false).await?.point != start {
            return Err(Fault::Unsupported
                .because("both ends of a drag must fit in the viewport; use left_mouse_down and scroll"));
        }
        let between = |step| {
            [0, 1].map(|it| (start[it] + (end[it] - start[it]) * f64::from(step) / f64::from(DRAG_STEPS)).round())
        };
        let path = (1..=DRAG_STEPS).map(|step| Input::Move(between(step)));
        let inputs = [Input::Move(start), Input::Down(Button::Left, 1)].into_iter().chain(path);
        self.send(&Vec::from_iter(inputs.chain([Input::Up(Button::Left, 1)]))).await.map(|()| source.document)
    }

    pub(super) async fn scroll(
        &self,
        aim: Aim<'_>,
        direction: Option<Direction>,
        amount: Option<u16>,
        outcome: &mut Outcome,
    ) -> Result<Document> {
        let (only_reveals, [width, height]) =
            (matches!(aim.0, Some(Place::Element(_))), self.session.viewport().map(f64::from));
        let Spot { document, within, point } =
            self.spot(&aim.0.unwrap_or(Place::Point([width / 2.0, height / 2.0])), true).await?;
        if !(only_reveals && direction.is_none() && amount.is_none()) {
            let by = |side: f64| amount.map_or((side * 0.8).round(), f64::from);
            let delta = match direction.unwrap_or_default() {
                Direction::Down => [0.0, by(height)],
                Direction::Up => [0.0, -by(height)],
                Direction::Right => [by(width), 0.0],
                Direction::Left => [-by(width), 0.0],
            };
            self.send(&[Input::Move(point), Input::Wheel(delta)]).await?;
        }
        let rest = self.ask(&document, "restAfterScroll", &json!({"x": within.x, "y": within.y})).await?.done()?;
        let [x, y, height] = ["x", "y", "height"].map(|name| rest[name].as_i64().unwrap_or(0));
        outcome.note(format!("The page is scrolled to {x},{y}, and is {height} pixels high."));
        outcome.set("scroll", [x, y]);
        Ok(document)
    }

    async fn focus(&self, target: Option<Target<'_>>) -> Result<Document> {
        match target {
            Some(target) => self.with_focus(target, "focusOn", json!({})).await,
            None => Ok(self.top()),
        }
    }

    pub(super) async fn type_text(&self, target: Option<Target<'_>>, text: &str) -> Result<Document> {
        let keys: Option<Vec<_>> = text.replace("\r\n", "\n").chars().take(MOST_TYPED + 1).map(Key::of).collect();
        let keys =
            keys.ok_or_else(|| Fault::Invalid.because("`text` holds a character that no key types; use fill"))?;
        if keys.len() > MOST_TYPED {
            return Err(Fault::Invalid.because(format!("`text` is over {MOST_TYPED} characters; use fill")));
        }
        let document = self.focus(target).await?;
        self.send(&Vec::from_iter(keys.into_iter().flat_map(stroke))).await.map(|()| document)
    }

    pub(super) async fn press(&self, target: Option<Target<'_>>, chord: &Chord) -> Result<Document> {
        let document = self.focus(target).await?;
        self.send(&held(&chord.modifiers, stroke(chord.key.clone()))).await.map(|()| document)
    }
}
