//! What the desktop's programs hold: their windows and the selections. And starting one.

use rigs_protocol::clip::LONGEST_TEXT;
use rigs_protocol::desktop::{self, Ask, Launched, Window};
use rigs_verbs::Outcome;
use rigs_verbs::computer::Selection;
use rigs_verbs::error::{Fault, Result, clip};
use rigs_verbs::screen::Space;
use serde_json::json;

use crate::helper::Helper;

const MOST_WINDOWS: usize = 200;
const LONGEST_ARGV: usize = 128 << 10;

fn name_of(window: &Window) -> [String; 2] {
    [&window.program, &window.title].map(|text| clip(text, 300).replace(char::is_control, " "))
}

impl Helper {
    pub(crate) async fn list_windows(&self, space: Space, outcome: &mut Outcome) -> Result<()> {
        let (display, windows) = (self.state().await?.size, self.ask::<Vec<Window>>(Ask::Windows).await?);
        outcome.note(match windows.len() {
            0 => "No window is open.".to_owned(),
            count => format!("Windows: {count}, topmost first, each with its [x0,y0,x1,y1]."),
        });
        let mut listed = Vec::new();
        for window in windows.iter().take(MOST_WINDOWS) {
            let ([program, title], area) = (name_of(window), window.area);
            let end = [0, 1].map(|axis| area.corner[axis].saturating_add(area.size[axis]));
            let region = json!([area.corner, end].map(|corner| space.coordinate_of(corner, display)).concat());
            let states = [(window.is_active, " (active)"), (window.is_minimized, " (minimized)")];
            let state: String = states.into_iter().filter_map(|(holds, word)| holds.then_some(word)).collect();
            outcome.show(format!("{region}{state} {program}: {title}"));
            listed.push(json!({
                "program": program, "title": title, "region": region,
                "active": window.is_active, "minimized": window.is_minimized,
            }));
        }
        outcome.set("windows", listed);
        Ok(())
    }

    pub(crate) async fn launch(&self, argv: &[String], outcome: &mut Outcome) -> Result<()> {
        if argv.is_empty() || argv.iter().map(|it| it.len() + 1).sum::<usize>() > LONGEST_ARGV {
            return Err(Fault::Invalid.because("`argv` must be a program and its arguments, of at most 128 KiB"));
        }
        match self.ask(Ask::Launch(argv.into())).await? {
            Launched::Opened(window) => {
                let [program, title] = name_of(&window);
                outcome.note("A window has opened.");
                outcome.show(format!("{program}: {title}"));
                outcome.set("window", json!({"program": program, "title": title}));
            }
            Launched::NoWindow => outcome.note("It has started, and no new window has opened so far."),
            Launched::Failed(cause) => return Err(Fault::Failed.because("the program failed").quoting(&cause)),
        }
        Ok(())
    }

    pub(crate) async fn read(&self, selection: Selection, outcome: &mut Outcome) -> Result<()> {
        let selection = match selection {
            Selection::Clipboard => desktop::Selection::Clipboard,
            Selection::Primary => desktop::Selection::Primary,
            Selection::Xdnd => desktop::Selection::Drag,
        };
        outcome.show_selection(clip(&self.ask::<String>(Ask::Read(selection)).await?, LONGEST_TEXT));
        Ok(())
    }

    pub(crate) async fn write_clipboard(&self, text: &str) -> Result<()> {
        if text.len() > LONGEST_TEXT {
            let limit = LONGEST_TEXT >> 20;
            return Err(Fault::Invalid.because(format!("`text` is over {limit} MiB; write a file, and open that")));
        }
        self.ask(Ask::WriteClipboard(text.to_owned())).await
    }
}
