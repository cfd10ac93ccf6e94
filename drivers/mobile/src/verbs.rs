//! The verbs, written once for both kinds of phone.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use rigs_protocol::picture::{AGENT_LANE, Size, fit};
use rigs_verbs::error::{Fault, Result, clip};
use rigs_verbs::phone::{Android, Command, Ios, Swipe, Touch};
use rigs_verbs::screen::{Coordinate, Space};
use rigs_verbs::{Outcome, fence};
use tokio::time::{Instant, sleep, sleep_until};

use crate::confine::Reach;
use crate::device::{Input, Point};
use crate::program::{LONGEST_OUTPUT, PATIENCE};
use crate::tree::{self, Element};
use crate::{Lease, pictures};

const LONG_PRESS: Duration = Duration::from_millis(800);
const SWIPE_MILLISECONDS: u32 = 300;
const MOST_TYPED: usize = 10_000;
/// For a model: of a command's output, and of one part of a dump.
const SHOWN: usize = 32_000;
const FRAME: Duration = Duration::from_millis(167);
/// The display may have turned since it was last seen, so only a screenshot's coordinates are held to its size.
const ANY_DISPLAY: Size = [1 << 15; 2];

pub enum Deed<'a> {
    Input(Input<'a>),
    /// With for how long, unless it is a tap.
    Touch(&'a Touch, Option<Duration>),
    Swipe(&'a Swipe),
    /// A path, and the extension that it must have.
    Install(&'a str, &'static str),
    /// After this long.
    Screenshot(Duration),
    Dump(Option<usize>),
    Run(&'a Command),
    ReadClipboard,
}

impl<'a> From<&'a Android> for Deed<'a> {
    fn from(action: &'a Android) -> Self {
        match action {
            Android::Tap(touch) => Self::Touch(touch, None),
            Android::LongPress(touch) => Self::Touch(touch, Some(LONG_PRESS)),
            Android::Swipe(swipe) => Self::Swipe(swipe),
            Android::Type { text } => Self::Input(Input::Text(&text.0)),
            Android::Key { text } => Self::Input(Input::Key(&text.0, 0)),
            Android::Screenshot {} => Self::Screenshot(Duration::ZERO),
            Android::UiDump { part } => Self::Dump(*part),
            Android::Wait { duration } => Self::Screenshot((*duration).into()),
            Android::Rotate { orientation } => Self::Input(Input::Rotate(*orientation)),
            Android::InstallApk { path } => Self::Install(path, "apk"),
            Android::StartApp { app } => Self::Input(Input::Start(&app.0)),
            Android::StopApp { app } => Self::Input(Input::Stop(&app.0)),
            Android::ClearAppData { app } => Self::Input(Input::ClearData(&app.0)),
            Android::UninstallApp { app } => Self::Input(Input::Uninstall(&app.0)),
            Android::OpenUrl { url } => Self::Input(Input::Open(&url.0)),
            Android::Shell(command) => Self::Run(command),
        }
    }
}

impl<'a> From<&'a Ios> for Deed<'a> {
    fn from(action: &'a Ios) -> Self {
        match action {
            Ios::Tap(touch) => Self::Touch(touch, None),
            Ios::LongPress(touch) => Self::Touch(touch, Some(LONG_PRESS)),
            Ios::Swipe(swipe) => Self::Swipe(swipe),
            Ios::Type { text } => Self::Input(Input::Text(&text.0)),
            Ios::Key { text } => Self::Input(Input::Key(&text.key, text.modifiers)),
            Ios::Home {} => Self::Input(Input::Home),
            Ios::Lock {} => Self::Input(Input::Lock(true)),
            Ios::Unlock {} => Self::Input(Input::Lock(false)),
            Ios::Screenshot {} => Self::Screenshot(Duration::ZERO),
            Ios::UiDump { part } => Self::Dump(*part),
            Ios::Wait { duration } => Self::Screenshot((*duration).into()),
            Ios::InstallApp { path } => Self::Install(path, "app"),
            Ios::StartApp { app } => Self::Input(Input::Start(&app.0)),
            Ios::StopApp { app } => Self::Input(Input::Stop(&app.0)),
            Ios::UninstallApp { app } => Self::Input(Input::Uninstall(&app.0)),
            Ios::OpenUrl { url } => Self::Input(Input::Open(&url.0)),
            Ios::Spawn(command) => Self::Run(command),
            Ios::ClipboardRead {} => Self::ReadClipboard,
            Ios::ClipboardWrite { text } => Self::Input(Input::Clipboard(&text.0)),
        }
    }
}

/// What the last screenshot and the last dump showed.
#[derive(Default)]
pub struct Seen {
    display: Option<Size>,
    elements: Arc<[Element]>,
    /// Nothing has been done since the dump.
    is_current: bool,
}

impl Lease {
    pub async fn act(&self, deed: Deed<'_>, worktree: Option<&Path>) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        let done = async {
            match deed {
                Deed::Input(Input::Text(text)) if text.chars().nth(MOST_TYPED).is_some() => {
                    Err(Fault::Invalid.because(format!("`text` is over {MOST_TYPED} characters; type it in parts")))
                }
                Deed::Input(input) => self.input(input).await,
                Deed::Touch(touch, hold) => {
                    let at = self.aim(touch).await?;
                    self.input(hold.map_or(Input::Tap(at), |time| Input::Stroke([at; 2], time))).await
                }
                Deed::Swipe(Swipe { start_coordinate, coordinate, space, duration_ms }) => {
                    let from = self.point(*start_coordinate, *space, "start_coordinate").await?;
                    let to = self.point(*coordinate, *space, "coordinate").await?;
                    let time = Duration::from_millis(duration_ms.map_or(SWIPE_MILLISECONDS, |it| it.0).into());
                    self.input(Input::Stroke([from, to], time)).await
                }
                Deed::Install(path, extension) => {
                    self.input(Input::Install(&Reach { worktree, data: self.data() }.package(path, extension)?)).await
                }
                Deed::Screenshot(pause) => self.screenshot(pause, &mut outcome).await,
                Deed::Dump(part) => self.dump(part.unwrap_or(1), &mut outcome).await,
                Deed::Run(command) => self.run(command, &mut outcome).await,
                Deed::ReadClipboard => self.device.clipboard().await.map(|text| outcome.show_selection(text)),
            }
        };
        match done.await {
            Ok(()) => Ok(outcome),
            Err(error) if error.fault == Fault::Failed => Err(self.explain(error).await),
            Err(error) => Err(error),
        }
    }

    async fn input(&self, input: Input<'_>) -> Result<()> {
        let _turn = self.turn().await;
        self.seen().is_current = false;
        let taken = self.device.take(input).await;
        self.seen().is_current = false;
        taken
    }

    async fn point(&self, at: Coordinate, space: Option<Space>, field: &str) -> Result<Point> {
        let (space, known) = (space.unwrap_or_default(), self.seen().display);
        let display = match known {
            _ if space == Space::Display => ANY_DISPLAY,
            Some(display) => display,
            None => self.look().await?.1,
        };
        space.pixel_at(at, display, field)
    }

    async fn aim(&self, touch: &Touch) -> Result<Point> {
        let reference = match (&touch.r#ref, touch.coordinate) {
            (None, Some(at)) => return self.point(at, touch.space, "coordinate").await,
            (Some(reference), None) => reference,
            _ => return Err(Fault::Invalid.because("give either `ref` or `coordinate`")),
        };
        let (before, is_current) = Some(self.seen()).map(|seen| (seen.elements.clone(), seen.is_current)).unwrap();
        let index =
            (reference.element as usize).checked_sub(1).filter(|it| *it < before.len() && reference.frames.is_empty());
        let index = index.ok_or_else(|| Fault::Invalid.because(format!("the last ui_dump had no {reference}")))?;
        if is_current {
            return Ok(before[index].middle);
        }
        let now = tree::condense(self.device.elements().await?);
        let gone = || Fault::Failed.because(format!("{reference} is no longer on the screen; use ui_dump again"));
        tree::find_again(&before, index, &now).map(|element| element.middle).ok_or_else(gone)
    }

    /// A PNG, and the display's size.
    async fn look(&self) -> Result<(Vec<u8>, Size)> {
        let png = self.device.screenshot().await?;
        let display = self.device.size(pictures::size_of(&png)?).await?;
        self.seen().display = Some(display);
        Ok((png, display))
    }

    async fn screenshot(&self, pause: Duration, outcome: &mut Outcome) -> Result<()> {
        if !pause.is_zero() {
            sleep(pause).await;
        }
        let (png, display) = self.look().await?;
        let size = fit(display, AGENT_LANE);
        let shrunk = tokio::task::spawn_blocking(move || pictures::shrink(&png, size)).await;
        let picture = shrunk.map_err(|_| Fault::Failed.because("the device's screenshot cannot be read"))??;
        outcome.note(format!("The picture is {}x{}, and the display {}x{}.", size[0], size[1], display[0], display[1]));
        outcome.attach(picture, size, display);
        Ok(())
    }

    /// Later parts come from the same reading as the first.
    async fn dump(&self, part: usize, outcome: &mut Outcome) -> Result<()> {
        if part == 1 {
            let elements = tree::condense(self.device.elements().await?).into();
            let mut seen = self.seen();
            (seen.elements, seen.is_current) = (elements, true);
        }
        let mut parts = vec![String::new()];
        for line in tree::lines(&self.seen().elements) {
            match parts.last_mut().filter(|part| part.len() + line.len() < SHOWN) {
                Some(part) => part.extend([if part.is_empty() { "" } else { "\n" }, &line]),
                None => parts.push(line),
            }
        }
        let count = parts.len();
        let shown = parts.get(part.wrapping_sub(1));
        outcome.show(shown.ok_or_else(|| Fault::Invalid.because(format!("`part` must be from 1 to {count}")))?);
        outcome.note(format!("Part {part} of {count}. Controls are [name](ref role state)."));
        outcome.set("part", part);
        outcome.set("parts", count);
        Ok(())
    }

    async fn run(&self, Command { argv, timeout }: &Command, outcome: &mut Outcome) -> Result<()> {
        if argv.first().is_none_or(|it| it.is_empty() || it.starts_with('-')) || argv.iter().any(|it| it.contains('\0'))
        {
            return Err(Fault::Invalid.because("`argv` must be a program and its arguments, with no NUL"));
        }
        self.seen().is_current = false;
        let finished = self.device.run(argv, timeout.map_or(PATIENCE, |it| Duration::from_secs(it.0.into()))).await?;
        let (shown, cut) = fence::cut_in_the_middle(&finished.words(), SHOWN);
        let Some(code) = finished.code else {
            let message = format!("it was ended at its timeout, or after {} MiB of output", LONGEST_OUTPUT >> 20);
            return Err(Fault::Timeout.because(message).quoting(&clip(&shown, SHOWN)));
        };
        // adb gives 1 for a device that it cannot reach, as a command does for its own failure.
        if code != 0 && self.trouble().await.is_some() {
            return finished.output("the command").map(drop);
        }
        outcome.note(format!("Exit code {code}."));
        if cut > 0 {
            outcome.note("The output is cut in the middle; all of it is in the fields `stdout` and `stderr`.");
        }
        outcome.show(shown);
        outcome.set("exitCode", code);
        outcome.set("stdout", String::from_utf8_lossy(&finished.stdout));
        outcome.set("stderr", String::from_utf8_lossy(&finished.stderr));
        Ok(())
    }

    /// The human lane: each PNG that differs from the last, as the device made it. It ends with the rig.
    pub fn frames(&self) -> impl Stream<Item = Vec<u8>> + use<> {
        let next = async |(device, last, mut due): (Arc<dyn crate::device::Device>, Vec<u8>, Instant)| loop {
            sleep_until(due).await;
            let (began, png) = (Instant::now(), device.screenshot().await);
            // A slow capture gets at most half of the device's time.
            due = began + FRAME.max(2 * began.elapsed());
            if let Some(png) = png.ok().filter(|png| *png != last) {
                return Some((png.clone(), (device, png, due)));
            }
        };
        futures::StreamExt::take_until(
            futures::stream::unfold((self.device.clone(), Vec::new(), Instant::now()), next),
            self.closed(),
        )
    }
}
