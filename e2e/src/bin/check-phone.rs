//! Tries every verb on a real emulator, phone or simulator, in a data directory of its own.

use std::path::Path;
use std::process::ExitCode;

use rigs_e2e::phone::Phone;
use rigs_e2e::{Home, Run};

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|it| !it.is_empty()).collect();
    let [surface, package, app, device @ ..] = &arguments[..] else {
        eprintln!("usage: check-phone android|ios PACKAGE APP_ID [DEVICE]");
        return ExitCode::from(2);
    };
    let (home, package) = (Home::with_guests(), Path::new(package).canonicalize().expect("PACKAGE is there"));
    let folder = package.parent().unwrap().to_str().unwrap();
    home.allow_host_access();
    // As a person, who may name a physical phone.
    let mut open = home.command(&["open", surface, "--conversation", "talk", "--worktree", folder]);
    open.args(device.iter().flat_map(|device| ["--device", device])).run().ok();
    Phone::of(&home, surface, None, folder).use_every_verb(package.to_str().unwrap(), app);
    println!("Every verb works.");
    ExitCode::SUCCESS
}
