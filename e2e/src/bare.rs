//! The same guest under a QEMU with nothing around it: no daemon, store, keeper, confinement or new identity.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use rigs_protocol::exec::{Ending, Exec, Output};
use rigs_protocol::frame::{self, Frames};
use rigs_protocol::handshake::{Nonce, greet};
use rigs_protocol::{Request, mux};
use serde_json::{Value, json};
use tokio::io::BufStream;

use crate::{Home, Run, Signal, eventually, kill};

/// Copies of a template's files, and the arguments that go with them.
pub struct Kit {
    folder: PathBuf,
    hardware: Vec<String>,
    memory: u64,
    kernel_options: String,
    /// What the network card is plugged into. Default: nothing.
    pub network: String,
}

pub enum Start {
    Boot,
    Template,
    /// From what [`Vm::hibernate`] wrote.
    Wake,
}

impl Kit {
    pub fn copy_from(home: &Home) -> Self {
        // Only a restarted rig shows how a guest is booted.
        home.open("model", "");
        kill(home.hypervisor("model"), Signal::KILL);
        eventually("it has restarted", || {
            Some(home.status("model")).filter(|it| it["restarts"] == 1 && it["phase"] == "ready")
        });
        let pid = home.hypervisor("model");
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap();
        let after = |option| line.split('\0').skip_while(|word| *word != option).nth(1).unwrap().to_owned();

        let folder = home.folder().join("bare");
        let mut folders = home.machine_folders().into_iter().map(|name| home.data.join("machines").join(name));
        let template = folders.find(|folder| folder.join("state").exists()).unwrap();
        home.program("cp").args(["-r", "--sparse=always", "--no-preserve=mode"]).args([&template, &folder]).run().ok();
        fs::write(folder.join("initrd"), fs::read(after("-initrd").replace("self", &pid.to_string())).unwrap())
            .unwrap();
        home.program("sync").run().ok();
        home.rigctl("close model").ok();

        let build: Value = serde_json::from_slice(&fs::read(folder.join("build.json")).unwrap()).unwrap();
        let hardware = serde_json::from_value(build["arguments"].clone()).unwrap();
        let network = "hubport,hubid=0".to_owned();
        Self {
            folder,
            hardware,
            network,
            memory: build["shape"]["memory"].as_u64().unwrap(),
            kernel_options: after("-append"),
        }
    }

    /// Not timed.
    pub fn fresh_disk(&self) {
        let arguments = "create -q -f qcow2 -F raw -b disk.0 top.qcow2".split(' ');
        Command::new("qemu-img").args(arguments).current_dir(&self.folder).run().ok();
    }

    pub fn start(&self, start: Start) -> Vm {
        let (size, sockets) = (self.memory, ["monitor", "session", "bell"]);
        let mut arguments = String::from(
            "-nodefaults -no-user-config -display none -no-reboot -serial file:/dev/stderr -chardev null,id=keeper \
             -mon chardev=monitor,mode=control \
             -drive file=base.squashfs,format=raw,if=none,id=base,readonly=on -drive file=top.qcow2,if=none,id=TOP",
        );
        arguments += &format!(" -netdev {},id=gate", self.network);
        for id in sockets {
            let _ = fs::remove_file(self.folder.join(id));
            arguments += &format!(" -chardev socket,id={id},path={id},server=on,wait=off");
        }
        arguments += &match start {
            Start::Boot => format!(" -object memory-backend-ram,id=ram,size={size} -kernel vmlinux -initrd initrd"),
            _ => format!(" -object memory-backend-file,id=ram,size={size},mem-path=memory,share=off -incoming defer"),
        };
        let console = fs::File::create(self.folder.join("console")).unwrap();
        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.current_dir(&self.folder).args(arguments.split(' ')).args(&self.hardware).stderr(console);
        if let Start::Boot = start {
            qemu.args(["-append", &self.kernel_options]);
        }
        let child = qemu.spawn().unwrap();
        let [monitor, session, bell] = sockets.map(|id| {
            loop {
                match UnixStream::connect(self.folder.join(id)) {
                    Ok(stream) => break stream,
                    Err(_) => std::thread::sleep(Duration::from_micros(500)),
                }
            }
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (monitor, console) = (BufReader::new(monitor), self.folder.join("console"));
        let mut vm = Vm { child, console, monitor, channel: Some((session, bell)), opener: None, runtime };
        vm.monitor.read_line(&mut String::new()).unwrap();
        vm.command("qmp_capabilities", json!({}));
        let capabilities = ["x-ignore-shared", "events"].map(|name| json!({"capability": name, "state": true}));
        vm.command("migrate-set-capabilities", json!({"capabilities": capabilities}));
        match start {
            Start::Boot => return vm,
            Start::Template => vm.migrate("migrate-incoming", "exec:exec cat state"),
            Start::Wake => vm.migrate("migrate-incoming", "exec:exec cat hibernated"),
        }
        vm.command("cont", json!({}));
        vm
    }
}

/// Dropping it kills it.
pub struct Vm {
    child: Child,
    console: PathBuf,
    monitor: BufReader<UnixStream>,
    channel: Option<(UnixStream, UnixStream)>,
    opener: Option<mux::Opener>,
    runtime: tokio::runtime::Runtime,
}

impl Vm {
    fn until(&mut self, wanted: impl Fn(&Value) -> bool) {
        let mut messages =
            (&mut self.monitor).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let found = messages.find(|message| wanted(message) || message.get("error").is_some()).expect("QEMU is alive");
        assert!(found.get("error").is_none(), "{found}");
    }

    pub fn command(&mut self, command: &str, arguments: Value) {
        self.monitor
            .get_mut()
            .write_all(json!({"execute": command, "arguments": arguments}).to_string().as_bytes())
            .unwrap();
        self.until(|message| message.get("return").is_some());
    }

    fn migrate(&mut self, command: &str, uri: &str) {
        self.monitor
            .get_mut()
            .write_all(json!({"execute": command, "arguments": {"uri": uri}}).to_string().as_bytes())
            .unwrap();
        let answers = std::cell::Cell::new(0);
        self.until(|message| {
            answers.set(
                answers.get() + u8::from(message.get("return").is_some() || message["data"]["status"] == "completed"),
            );
            answers.get() == 2
        });
    }

    pub fn hibernate(mut self) {
        self.command("stop", json!({}));
        self.command("migrate-set-parameters", json!({"max-bandwidth": 1u64 << 40}));
        self.migrate("migrate", "exec:exec cat > hibernated");
    }

    pub fn exec_true(&mut self) {
        self.exec(&["true"]);
    }

    /// Asserts success, and returns standard output.
    pub fn exec(&mut self, argv: &[&str]) -> String {
        self.runtime.block_on(async {
            if let Some((session, mut bell)) = self.channel.take() {
                session.set_nonblocking(true).unwrap();
                let mut channel = BufStream::new(tokio::net::UnixStream::from_std(session).unwrap());
                let nonce = Nonce::new(std::array::from_fn(|_| fastrand::u8(..)));
                bell.write_all(nonce.as_bytes()).unwrap();
                let greeted = greet(&mut channel, nonce).await;
                greeted.unwrap_or_else(|error| panic!("{error}: {:?}", fs::read_to_string(&self.console)));
                let (opener, pump) = mux::host(channel);
                tokio::spawn(pump);
                self.opener = Some(opener);
            }
            let mut stream = self.opener.as_ref().unwrap().open().await.unwrap();
            frame::send(&mut stream, &Request::Exec(Exec::new(argv.iter().copied()))).await.unwrap();
            let (mut frames, mut stdout) = (Frames::new(stream, frame::FROM_GUEST), String::new());
            loop {
                match frames.next().await.unwrap().parse().unwrap() {
                    Output::Stdout(bytes) => stdout += &String::from_utf8_lossy(bytes),
                    Output::Ended(Ending::Exited(0)) => return stdout,
                    other => panic!("{argv:?} gave {other:?}"),
                }
            }
        })
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
