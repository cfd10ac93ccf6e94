//! Runs `e2e/node/ui/bench.js`, for what is named or else for everything.

use rigs_e2e::android::{Android, adbd, stand_ins};
use rigs_e2e::network::{again_in_own_network, is_in_own_network};
use rigs_e2e::{Home, Run, repository};
use serde_json::json;

const ALL: [&str; 7] = ["list", "terminal", "chromium", "firefox", "webkit", "computer", "android"];

fn time(home: &Home, name: &str) {
    home.configure_host(json!({"spares": 0}));
    assert!(home.program("node").arg(repository().join("e2e/node/ui/bench.js")).arg(name).status().unwrap().success());
}

fn main() {
    if is_in_own_network() {
        let device = Android::start();
        // With a second picture, the stand-in's screen changes at each input.
        device
            .hardware
            .program("python3")
            .arg(stand_ins().join("picture.py"))
            .args(["1080", "1918", "other.png"])
            .run()
            .ok();
        device.hardware.rigctl("cp other.png device:.").ok();
        return time(&Home::with_phones(), "android");
    }
    let named: Vec<_> = std::env::args().skip(1).collect();
    for name in ALL.into_iter().filter(|name| named.is_empty() || named.iter().any(|it| it == name)) {
        if name == "android" {
            adbd();
            Home::with_guests().rigctl("run -- true").ok();
            print!("{}", again_in_own_network(&[]));
        } else {
            time(&Home::with_guests(), name);
        }
    }
}
