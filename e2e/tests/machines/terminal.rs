use std::ffi::CStr;
use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;

use rigs_e2e::{Run, eventually};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{grantpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::*;

/// `rigctl` on a real terminal of the test's.
struct Terminal {
    keyboard: File,
    screen: String,
    child: Child,
}

impl Terminal {
    fn run(home: &Home, arguments: &[&str]) -> Self {
        let open = |path: &CStr| {
            File::from(rustix::fs::open(path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).unwrap())
        };
        let keyboard = open(c"/dev/ptmx");
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        resize(&keyboard, 30, 100);
        let device = open(&ptsname(&keyboard, Vec::new()).unwrap());
        rustix::io::ioctl_fionbio(&keyboard, true).unwrap();
        let mut command = home.program("setsid");
        command.args(["--ctty", "--wait"]).arg(rigs_e2e::rigctl()).args(arguments);
        let child = command
            .stdin(device.try_clone().unwrap())
            .stdout(device.try_clone().unwrap())
            .stderr(device)
            .spawn()
            .unwrap();
        Self { keyboard, screen: String::new(), child }
    }

    #[track_caller]
    fn type_and_expect(&mut self, keys: &str, text: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        eventually(&format!("the terminal shows {text:?}"), || {
            let _ = self.keyboard.read_to_string(&mut self.screen);
            self.screen.contains(text).then_some(())
        });
        self.screen.clear();
    }

    fn is_raw(&self) -> bool {
        !tcgetattr(&self.keyboard).unwrap().local_modes.contains(LocalModes::ICANON)
    }
}

fn resize(terminal: &File, rows: u16, columns: u16) {
    tcsetwinsize(terminal, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}

#[test]
fn a_shell_follows_its_window_passes_ctrl_c_on_and_restores_the_terminal() {
    let home = with_dev();
    let mut terminal = Terminal::run(&home, &["shell", "dev"]);
    terminal.type_and_expect("", "rig@dev");
    assert!(terminal.is_raw());
    terminal.type_and_expect("stty size\r", "30 100");

    terminal.type_and_expect("until [ \"$(stty size)\" = '44 132' ]; do sleep 0.1; done; echo re''sized\r", "until");
    resize(&terminal.keyboard, 44, 132);
    terminal.type_and_expect("", "resized");

    terminal.type_and_expect("sleep 600\r", "sleep 600");
    await_running(&home, "dev", "sleep 600", true);
    terminal.type_and_expect("\x03", "rig@dev");
    terminal.type_and_expect("exit 7\r", "logout");
    assert_eq!(terminal.child.wait().unwrap().code(), Some(7));
    assert!(!terminal.is_raw());
}

#[test]
fn without_a_terminal_here_a_shell_reads_a_script_and_t_still_gives_one_there() {
    let home = with_dev();
    assert_eq!(home.command(&["shell", "dev"]).run_with_input("echo $((6 * 7))\n").ok(), "42\n");
    assert_eq!(home.rigctl("exec -t dev -- tty").ok(), "/dev/pts/0\r\n");
}
