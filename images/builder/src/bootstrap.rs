//! Running mmdebstrap, which turns Debian's signed packages into a tar stream without root.

use std::collections::VecDeque;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use rigs_platform::{Arch, host, programs};
use rustix::process::{Pid, Signal};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};

use crate::{Base, Progress, Report};

pub const SUITE: &str = "trixie";
const QUOTED_LINES: usize = 4;

/// Everything that is missing for a build, each with its cure.
pub fn check_prerequisites() -> Vec<String> {
    let (needed, ids) = match Base::of_host() {
        Some(_) => (&[programs::SQFSTAR, programs::GPGV][..], Ok(())),
        None if rustix::process::geteuid().is_root() => (&[programs::MMDEBSTRAP, programs::SQFSTAR][..], Ok(())),
        None => (&[programs::MMDEBSTRAP, programs::SQFSTAR, programs::NEWUIDMAP][..], host::check_subordinate_ids()),
    };
    needed.iter().filter_map(|program| Some(program.find().err()?.to_string())).chain(ids.err()).collect()
}

pub struct Bootstrap(Child);

impl Bootstrap {
    pub fn start(options: &[String]) -> Result<(Self, ChildStdout)> {
        if let missing @ [_, ..] = &check_prerequisites()[..] {
            bail!(missing.join("; "));
        }
        let mode = if rustix::process::geteuid().is_root() { "--mode=root" } else { "--mode=unshare" };
        let mut command = Command::new(programs::MMDEBSTRAP.find()?);
        command.args([mode, "--verbose", "--format=tar", "--architectures", &Arch::HOST.to_string()]).args(options);
        command.args([SUITE, "-"]).args(std::env::var_os("RIG_DEBIAN_MIRROR"));
        // The build runs under other ids, which cannot enter the cache or a private TMPDIR; /tmp is often small.
        command.env("TMPDIR", "/var/tmp").env("LC_ALL", "C.UTF-8").current_dir("/").process_group(0);
        // SAFETY: umask is a single system call. The image must not inherit the daemon's private one.
        unsafe { command.pre_exec(|| Ok(_ = rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022)))) };
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let tar = child.stdout.take().context("mmdebstrap has no output")?;
        Ok((Self(child), tar))
    }

    /// Follows the build to its end. `task` names it in progress reports.
    pub async fn follow(mut self, task: &str, report: &Report) -> Result<()> {
        let mut lines = BufReader::new(self.0.stderr.take().context("mmdebstrap has no log")?).split(b'\n');
        let (mut meter, mut complaints) = (Meter::default(), VecDeque::new());
        while let Some(line) = lines.next_segment().await? {
            let line = String::from_utf8_lossy(line.trim_ascii());
            let (stage, percent) = meter.advance(&line);
            report(Progress { step: format!("{task}: {stage}"), percent: Some(percent) });
            if ["E: ", "Err:", "dpkg: error", "tar: "].iter().any(|it| line.starts_with(it))
                || line.contains("No space")
            {
                complaints.push_back(line.into_owned());
            }
        }
        let status = self.0.wait().await?;
        // The first complaints name the cause; the later ones only report that each caller gave up.
        complaints.truncate(QUOTED_LINES);
        anyhow::ensure!(status.success(), "mmdebstrap failed ({status}): {}", Vec::from(complaints).join("; "));
        Ok(())
    }
}

impl Drop for Bootstrap {
    /// mmdebstrap removes its work folder when its whole group is interrupted.
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|pid| Pid::from_raw(pid as i32)) {
            let _ = rustix::process::kill_process_group(group, Signal::INT);
        }
    }
}

/// What mmdebstrap announces, what that is called here, and the share of a typical build that is done by then.
const STAGES: [(&str, &str, u8); 6] = [
    ("", "reading the package lists", 0),
    ("I: downloading packages", "downloading packages", 5),
    ("I: installing essential", "installing the base system", 12),
    ("I: installing remaining", "installing packages", 25),
    ("I: cleaning package lists", "packing", 90),
    ("I: success", "packing", 100),
];

#[derive(Default)]
struct Meter {
    stage: usize,
    done: usize,
    expected: usize,
}

impl Meter {
    fn advance(&mut self, line: &str) -> (&'static str, u8) {
        if let Some(stage) = (self.stage + 1..STAGES.len()).find(|stage| line.starts_with(STAGES[*stage].0)) {
            *self = Self { stage, ..Self::default() };
        } else if let Some((before, _)) = line.split_once(" newly installed") {
            self.expected = 3 * before.rsplit(' ').next().and_then(|count| count.parse().ok()).unwrap_or(0);
        } else if ["Get:", "Unpacking ", "Setting up "].iter().any(|step| line.starts_with(step)) {
            self.done = self.expected.min(self.done + 1);
        }
        let (_, name, start) = STAGES[self.stage];
        let span = STAGES.get(self.stage + 1).map_or(0, |next| usize::from(next.2 - start));
        (name, start + (span * self.done / self.expected.max(1)) as u8)
    }
}
