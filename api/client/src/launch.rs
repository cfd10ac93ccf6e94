//! Reaches the daemon's socket, starting the daemon if nobody listens.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, ErrorKind, Read},
    os::unix::{net::UnixStream, process::CommandExt},
    process::{Command, Stdio},
};

use crate::{Error, Home, Result};

/// Tells `rigctl serve` to print [`READY_LINE`] once it listens, and then to let go of its standard output.
pub const DETACHED_FLAG: &str = "detached";
pub const READY_LINE: &str = "ready";

const LOG: &str = "daemon.log";
/// A larger log is set aside when a daemon starts.
const LOG_BYTES: u64 = 8 << 20;

/// `None` if no daemon listens.
pub(crate) fn dial(home: &Home) -> Result<Option<UnixStream>> {
    let socket = home.socket_file();
    match rigs_platform::socket::connect(&socket) {
        // The read returns when it has gone, and from then on another can start.
        Ok(stream) if rigs_platform::socket::peer_is_dying(&stream) => Ok((&stream).read(&mut [0]).ok().and(None)),
        Ok(stream) => Ok(Some(stream)),
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => Ok(None),
        Err(cause) => Err(Error::File { path: socket, cause }),
    }
}

pub(crate) fn dial_or_start(home: &Home) -> Result<UnixStream> {
    if let Some(stream) = dial(home)? {
        return Ok(stream);
    }
    home.make_private()?;
    // Commands that race queue up here, and all but the first then find a daemon.
    let turn = home.open_private("start.lock")?;
    turn.lock().map_err(Error::file(&home.data))?;
    if let Some(stream) = dial(home)? {
        return Ok(stream);
    }
    let started = start(home);
    // A start fails harmlessly if someone ran `rigctl serve` at the same moment.
    dial(home)?.ok_or_else(|| started.err().unwrap_or(Error::Start("it stopped at once".into())))
}

fn start(home: &Home) -> Result<()> {
    let log_path = home.data.join(LOG);
    if fs::metadata(&log_path).is_ok_and(|log| log.len() > LOG_BYTES) {
        fs::rename(&log_path, log_path.with_extension("log.old")).map_err(Error::file(&log_path))?;
    }
    let log = home.open_private(LOG)?;
    let earlier_bytes = log.metadata().map_err(Error::file(&log_path))?.len() as usize;
    let failed = |cause: io::Error| Error::Start(cause.to_string());

    let mut daemon = detached_command(home).and_then(|mut command| command.stderr(log).spawn()).map_err(failed)?;
    let announcement = daemon.stdout.take().and_then(|output| BufReader::new(output).lines().next());
    if announcement.is_some_and(|line| line.is_ok_and(|line| line == READY_LINE)) {
        // A client that outlives the daemon must not leave it a zombie.
        std::thread::spawn(move || daemon.wait());
        return Ok(());
    }
    let exit = daemon.wait().map_err(failed)?;
    let log = fs::read(&log_path).map_err(Error::file(&log_path))?;
    let output = String::from_utf8_lossy(log.get(earlier_bytes..).unwrap_or_default());
    Err(Error::Start(match output.trim() {
        "" => exit.to_string(),
        cause => cause.trim_prefix("error: ").into(),
    }))
}

fn detached_command(home: &Home) -> io::Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["serve", &format!("--{DETACHED_FLAG}")]).current_dir("/").stdin(Stdio::null()).stdout(Stdio::piped());
    command.env("RIG_HOME", &home.data).env("RIG_CACHE", &home.cache).env_remove("RIG_TOKEN");
    // A descriptor that the daemon inherited would keep the caller's pipe open, or its lock held, for ever.
    let names = fs::read_dir("/dev/fd")?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let inherited: Vec<i32> = names.filter_map(|name| name.parse().ok()).filter(|fd| *fd > 2).collect();
    let detach = move || {
        for fd in &inherited {
            // SAFETY: this only sets a flag, and fails harmlessly if the descriptor has been closed since.
            unsafe { libc::fcntl(*fd, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        rustix::process::setsid().map(drop).map_err(io::Error::from)
    };
    // SAFETY: `detach` makes only system calls that are safe between fork and exec.
    unsafe { command.pre_exec(detach) };
    Ok(command)
}
