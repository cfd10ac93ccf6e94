//! The agent's pictures, and the human lane.

use rigs_e2e::eventually;
use rigs_e2e::frames::{Viewer, size_of};
use rigs_e2e::screen::Screen;
use serde_json::json;

use crate::with_desk;

#[test]
fn a_screenshot_that_is_put_together_from_changes_equals_one_that_is_taken_whole() {
    let home = with_desk();
    let desk = Screen::new(&home, "desk");
    let look = || desk.act("screenshot", json!({}))["image"].take();
    for width in [1280, 1900] {
        let empty = desk.act("set_display", json!({"width": width, "height": 800}))["image"].take();
        desk.act("left_click", json!({"coordinate": [50, 15]}));
        eventually("the two are the same", || {
            let patched = look();
            // A zoom takes the place of the last picture.
            desk.act("zoom", json!({"region": [0, 0, 9, 9]}));
            (patched != empty && patched == look()).then_some(())
        });
        desk.act("key", json!({"text": "Escape"}));
    }
}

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
