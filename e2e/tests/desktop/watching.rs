//! The human lane.

use rigs_e2e::frames::{Viewer, size_of};
use rigs_e2e::screen::Screen;
use serde_json::json;

use crate::with_desk;

#[test]
fn a_viewer_gets_the_whole_screen_at_its_own_size_and_then_only_what_changes() {
    let home = with_desk();
    let desk = Screen::new(&home, "desk");
    let (mut viewer, _stalled) = (Viewer::of(&desk, "width=640&height=640"), Viewer::of(&desk, ""));
    let first = viewer.next().unwrap();
    assert_eq!((first.patch.as_deref(), size_of(&first.picture)), (Some("0,0 of 640x400"), [640, 400]));

    assert_eq!(desk.act("mouse_move", json!({"coordinate": [190, 15]}))["width"], 1280);
    let hover = viewer.next().unwrap();
    let [_, height] = size_of(&hover.picture);
    assert!(height <= 64 && hover.patch.unwrap().ends_with(",0 of 640x400"), "more than the panel: {height} rows");

    desk.act("set_display", json!({"width": 1000, "height": 1000}));
    let resized = viewer.find(|frame| frame.patch.as_ref().unwrap().ends_with("640x640")).unwrap();
    assert_eq!(size_of(&resized.picture), [640, 640]);
}
