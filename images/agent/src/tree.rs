//! Process trees as control groups, which no `setsid`, double fork or `sudo` leaves.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use rigs_protocol::Activity;

pub struct Tree {
    path: PathBuf,
    /// A process joins by writing `0` here.
    pub door: File,
    events: File,
}

impl Tree {
    fn create(path: PathBuf) -> io::Result<Self> {
        fs::create_dir(&path)?;
        let door = File::options().write(true).open(path.join("cgroup.procs"))?;
        Ok(Self { door, events: File::open(path.join("cgroup.events"))?, path })
    }

    pub fn is_empty(&self) -> bool {
        let mut line = *b"populated ?";
        self.events.read_exact_at(&mut line, 0).is_ok() && &line == b"populated 0"
    }

    pub fn kill(&self) {
        let _ = fs::write(self.path.join("cgroup.kill"), "1");
    }
}

/// The trees of one kind of work. An empty tree is used again, because making one costs as much as a short command.
pub struct Forest {
    root: Tree,
    released: RefCell<VecDeque<Tree>>,
    made: Cell<u64>,
}

impl Forest {
    pub fn new(name: &str) -> io::Result<Self> {
        let root = Tree::create(PathBuf::from("/sys/fs/cgroup").join(name))?;
        Ok(Self { root, released: RefCell::default(), made: Cell::default() })
    }

    pub fn take(&self) -> io::Result<Tree> {
        let mut released = self.released.borrow_mut();
        // Two looks keep this quick however many trees still hold background processes, and each gets its turn.
        for _ in 0..2 {
            match released.pop_front() {
                Some(tree) if tree.is_empty() => return Ok(tree),
                busy => released.extend(busy),
            }
        }
        self.made.set(self.made.get() + 1);
        Tree::create(self.root.path.join(self.made.get().to_string()))
    }

    pub fn is_empty(&self) -> bool {
        self.root.is_empty()
    }

    pub fn release(&self, tree: Tree) {
        self.released.borrow_mut().push_front(tree);
    }

    pub fn activity(&self) -> anyhow::Result<Activity> {
        let statistics = fs::read_to_string(self.root.path.join("cpu.stat"))?;
        let usage = statistics.lines().find_map(|line| line.strip_prefix("usage_usec ")?.parse().ok());
        let cpu_time = Duration::from_micros(usage.context("cpu.stat has no usage")?);
        Ok(Activity { any_alive: !self.root.is_empty(), cpu_time })
    }
}
