//! What the worktree's git runs in place of `ssh`. The key stays on the host, where the broker runs the real one.

use std::fs::File;
use std::io::{self, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, bail};
use rigs_protocol::frame::{Frame, encode};

use crate::broker::{ADDRESS, LARGEST_MESSAGE, SSH_PORT, SshAnswer, SshRequest};

/// Git passes `[-o SendEnv=GIT_PROTOCOL] [-p PORT] DESTINATION COMMAND`.
pub fn ssh(arguments: &[&str], mut output: File) -> Result<()> {
    let [options @ .., destination, command] = arguments else { bail!("only git runs this") };
    let request = SshRequest {
        secret: std::fs::read_to_string(rigs_protocol::SECRET_PATH)?,
        destination: (*destination).to_owned(),
        port: options.windows(2).find(|pair| pair[0] == "-p").map(|pair| pair[1].parse()).transpose()?,
        command: (*command).to_owned(),
        wants_version_2: std::env::var("GIT_PROTOCOL").is_ok_and(|protocol| protocol == "version=2"),
    };
    let mut broker = TcpStream::connect((ADDRESS, SSH_PORT)).context("cannot reach the host's credential broker")?;
    broker.set_nodelay(true)?;
    broker.write_all(&encode(&request))?;
    match Frame::read(&mut broker, LARGEST_MESSAGE)?.parse()? {
        SshAnswer::Connected => {}
        SshAnswer::NotServed => return Err(Command::new("ssh").args(arguments).exec()).context("cannot run ssh"),
        SshAnswer::Refused(why) => bail!("rigs: {why}"),
    }
    let mut upward = broker.try_clone()?;
    std::thread::spawn(move || relay(io::stdin().lock(), &mut upward).and(upward.shutdown(Shutdown::Write)));
    Ok(relay(broker, &mut output)?)
}

/// `io::copy` would splice, which holds a pipe's lock while it waits and so stalls the other end of a dialogue.
fn relay(mut from: impl io::Read, to: &mut impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..length])?;
    }
    Ok(())
}
