//! A command with its account, environment and process tree, from its start to its end.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::time::Duration;

use rigs_protocol::Activity;
use rigs_protocol::exec::{Ending, Exec, Stdio};
use rustix::io::Errno;
use rustix::process::{Pid, Signal};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::account::{Account, Accounts};
use crate::exec::Background;
use crate::image::IMAGE;
use crate::reaper::Reaper;
use crate::spawn::{Failure, Program, spawn};
use crate::tree::{Forest, Tree};
use crate::worktree::Worktree;
use crate::writeback::Writeback;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// How long a command may tidy up after SIGTERM. git, for one, removes its lock files.
const GRACE: Duration = Duration::from_millis(300);

/// Only the CPU time of execs counts as use of the rig; a service alone never keeps it awake.
#[derive(Clone, Copy)]
pub enum Kind {
    Exec,
    Job,
}

pub struct Processes {
    pub accounts: Accounts,
    pub background: Background,
    pub worktree: Worktree,
    pub writeback: Rc<Writeback>,
    pub null: File,
    pub last_start: watch::Sender<Instant>,
    reaper: Reaper,
    execs: Rc<Forest>,
    jobs: Rc<Forest>,
}

impl Processes {
    pub fn start() -> io::Result<Self> {
        Ok(Self {
            accounts: Accounts::default(),
            background: Background::default(),
            worktree: Worktree::find(),
            writeback: Writeback::start(),
            null: File::open("/dev/null")?,
            last_start: watch::Sender::new(Instant::now()),
            reaper: Reaper::start()?,
            execs: Rc::new(Forest::new("execs")?),
            jobs: Rc::new(Forest::new("jobs")?),
        })
    }

    pub fn activity(&self) -> anyhow::Result<Activity> {
        self.execs.activity()
    }

    pub fn any_alive(&self) -> bool {
        !(self.execs.is_empty() && self.jobs.is_empty())
    }

    pub fn spawn(&self, kind: Kind, exec: &Exec, account: &Account, stdio: [BorrowedFd; 3]) -> Result<Process, Ending> {
        let login_shell = [account.shell.clone(), "-l".to_owned()];
        let argv = if exec.argv.is_empty() { &login_shell[..] } else { &exec.argv };
        let name = &argv[0];
        let worktree = self.worktree.folder();
        let home = || if std::path::Path::new(&account.home).is_dir() { &*account.home } else { "/" };
        let usual = || worktree.as_deref().or(IMAGE.folder.as_deref()).unwrap_or_else(home);
        let cwd = match &exec.cwd {
            Some(cwd) if cwd.starts_with('/') => cwd,
            Some(cwd) if cwd == "~" || cwd.starts_with("~/") => &cwd.replacen('~', home(), 1),
            Some(relative) => &format!("{}/{relative}", usual()),
            None => usual(),
        };
        let env = environment(exec, account);
        let candidates = match name.contains('/') || name.is_empty() {
            true => c_strings([name.clone()])?,
            false => c_strings(env["PATH"].split(':').map(|folder| [folder, name].join("/")))?,
        };
        let forest = match kind {
            Kind::Exec => &self.execs,
            Kind::Job => &self.jobs,
        };
        let (argv, cwd_c) = (c_strings(argv.iter().cloned())?, c_strings([cwd.to_owned()])?);
        let env = c_strings(env.iter().map(|(name, value)| [*name, value].join("=")))?;
        let tree = forest.take().map_err(|error| Ending::Failed(format!("cannot make a control group: {error}")))?;
        let spawned = spawn(&Program {
            candidates: &candidates,
            argv: &argv,
            env: &env,
            cwd: &cwd_c[0],
            account,
            stdio,
            controls_terminal: matches!(exec.stdio, Stdio::Terminal(_)),
            tree_door: tree.door.as_fd(),
        });
        self.last_start.send_replace(Instant::now());
        match spawned {
            Ok(pid) => Ok(Process { pid, exit: self.reaper.watch(pid), tree: Some(tree), forest: forest.clone() }),
            Err(failure) => {
                forest.release(tree);
                Err(explain(failure, name, cwd))
            }
        }
    }
}

fn environment<'a>(exec: &'a Exec, account: &'a Account) -> BTreeMap<&'a str, &'a str> {
    let Account { name, home, shell, .. } = account;
    let defaults =
        [("HOME", &**home), ("LANG", "C.UTF-8"), ("LOGNAME", name), ("PATH", PATH), ("SHELL", shell), ("USER", name)];
    let terminal = matches!(exec.stdio, Stdio::Terminal(_)).then_some(("TERM", "xterm-256color"));
    let mut env = BTreeMap::from(defaults);
    env.extend(crate::network::VARIABLES);
    env.extend(IMAGE.env.iter().map(|(name, value)| (&**name, &**value)));
    env.extend(terminal.into_iter().chain(exec.env.iter().map(|(name, value)| (&**name, &**value))));
    env
}

fn c_strings(texts: impl IntoIterator<Item = String>) -> Result<Vec<CString>, Ending> {
    let converted = texts.into_iter().map(CString::new).collect::<Result<_, _>>();
    converted.map_err(|_| Ending::Failed("an argument, variable or path holds a NUL byte".to_owned()))
}

fn explain(failure: Failure, name: &str, cwd: &str) -> Ending {
    match failure {
        Failure::Execute(Errno::NOENT) => Ending::NotFound(format!("{name}: command not found")),
        Failure::Execute(errno) => Ending::NotExecutable(format!("{name}: {errno}")),
        Failure::EnterFolder(errno) => Ending::Failed(format!("cannot enter {cwd}: {errno}")),
        Failure::Prepare(errno) => Ending::Failed(format!("cannot start {name}: {errno}")),
    }
}

/// Dropping it leaves whatever is still running alone.
pub struct Process {
    pub pid: Pid,
    exit: oneshot::Receiver<Ending>,
    tree: Option<Tree>,
    forest: Rc<Forest>,
}

impl Process {
    /// Waits for the main process. At the time limit the whole tree is ended.
    pub async fn wait(&mut self, limit: Option<Duration>) -> Ending {
        let exit = match limit {
            Some(limit) => timeout(limit, &mut self.exit).await,
            None => Ok((&mut self.exit).await),
        };
        match exit {
            Ok(ending) => ending.unwrap_or_else(|_| Ending::Failed("the command's status was lost".to_owned())),
            Err(_) => {
                self.end_tree().await;
                Ending::TimedOut
            }
        }
    }

    pub fn has_left_nothing(&self) -> bool {
        self.tree.as_ref().is_none_or(Tree::is_empty)
    }

    pub async fn end_tree(&mut self) {
        let Some(tree) = &self.tree else { return };
        if !self.exit.is_terminated() {
            let _ = rustix::process::kill_process_group(self.pid, Signal::TERM);
            let _ = timeout(GRACE, &mut self.exit).await;
        }
        tree.kill();
        let emptied = async {
            while !tree.is_empty() {
                sleep(Duration::from_millis(1)).await;
            }
        };
        let _ = timeout(GRACE, emptied).await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(tree) = self.tree.take() {
            self.forest.release(tree);
        }
    }
}
