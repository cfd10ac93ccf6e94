//! A stand-in for an Android device: Debian's real adbd in a terminal rig, with scripts for Android's own commands.
//!
//! It needs a network of its own. There the rig's port 5555 is forwarded, and adb takes it for `emulator-5554`.

use std::fs;
use std::path::PathBuf;

use crate::{Home, Run, Running, eventually, repository};

const START: &str = "PATH=$HOME/android:$PATH LD_LIBRARY_PATH=$HOME/root/usr/lib/x86_64-linux-gnu/android:$HOME/root/lib \
                     exec $(find root -type f -name adbd)";

pub struct Android {
    /// That of the rig `device`, apart from the one under test.
    pub hardware: Home,
    _server: Running,
}

/// adbd and its libraries. Call it before the network is left.
pub fn adbd() -> PathBuf {
    let folder = crate::cache().join("adbd");
    fs::create_dir_all(&folder).unwrap();
    let fetch = "[ ! -e adbd.tar ] || exit 0
        mmdebstrap --quiet --variant=extract --include=adbd trixie all.tar $RIG_DEBIAN_MIRROR
        rm -rf root; mkdir -p root/lib; tar -xf all.tar -C root --wildcards '*android*'
        tar -xf all.tar -C root/lib --strip-components=4 --wildcards '*/libprotobuf*' '*/libbrotli*'
        tar -cf new.tar root; rm -r root all.tar; mv new.tar adbd.tar";
    Home::new().program("flock").current_dir(&folder).args(["lock", "sh", "-ec", fetch]).run().ok();
    folder.join("adbd.tar")
}

pub fn stand_ins() -> PathBuf {
    repository().join("e2e/stand-ins")
}

impl Android {
    pub fn start() -> Self {
        let hardware = Home::with_guests();
        hardware.configure_host(serde_json::json!({"spares": 0}));
        hardware.open("device", "");
        hardware.program("python3").arg(stand_ins().join("picture.py")).args(["1080", "1920", "screen.png"]).run().ok();
        for file in [adbd(), stand_ins().join("android"), hardware.folder().join("screen.png")] {
            hardware.command(&["cp"]).arg(file).arg("device:.").run().ok();
        }
        let names = "am cmd getprop input pm screencap settings uiautomator";
        hardware.sh("device", &format!("sudo install -d -m 777 /data/local/tmp; tar -xf adbd.tar; for it in {names}; do ln -s tool.sh android/$it; done")).ok();
        let _server = hardware.program("adb").args(["server", "nodaemon"]).env("HOME", hardware.folder()).start();
        let android = Self { hardware, _server };
        android.switch_on();
        android
    }

    pub fn switch_on(&self) {
        self.hardware.command(&["exec", "device", "-d", "--", "sh", "-c", START]).run().ok();
        eventually("adb has the device", || {
            // As an emulator does.
            let mut server = std::net::TcpStream::connect("127.0.0.1:5037").ok()?;
            std::io::Write::write_all(&mut server, b"0012host:emulator:5555").ok()?;
            self.hardware.program("adb").arg("devices").run().stdout.contains("emulator-5554\tdevice").then_some(())
        });
    }

    /// The argv of each of Android's commands since the last time, with `|` between its words.
    pub fn calls(&self) -> Vec<String> {
        let calls = self.hardware.sh("device", "touch calls; cat calls; rm calls").ok();
        calls.split_terminator("\0\0").map(|call| call.replace('\0', "|")).collect()
    }
}

impl Home {
    /// With the stand-ins for Google's emulator and for Xcode.
    pub fn with_phones() -> Self {
        let home = Self::with_guests();
        let (path, state) = (
            format!("{}/bin:{}", stand_ins().display(), std::env::var("PATH").unwrap()),
            home.folder().display().to_string(),
        );
        home.with_env("PATH", path)
            .with_env("STAND_IN_STATE", state)
            .with_env("ANDROID_HOME", stand_ins().display().to_string())
    }
}
