//! An exec over an upgraded connection, as `rigctl` uses it: the guest's own messages, relayed as they come.

use std::io;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use rigs_protocol::exec::{CHUNK, Ending, Exec, Output};
use rigs_protocol::frame;
use rigs_verbs::terminal::Terminal;
use rigs_verbs::{Effect, Variables, Verbs};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::chokepoint::Intent;
use crate::execution::{Execution, Outputs, message};
use crate::pass::{Pass, person};

pub fn intent(exec: &Exec, as_sent: &[u8]) -> Intent {
    let Exec { argv, env, cwd, user, .. } = exec;
    let (verb, mut redacted) = match &argv.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => ("shell", json!({})),
        [rigs_protocol::AGENT_PATH, "pack", path] => ("copy_out", json!({"path": path})),
        [rigs_protocol::AGENT_PATH, "unpack", path, name] => ("copy_in", json!({"path": path, "name": name})),
        _ => (
            "exec",
            json!({"command": shlex::try_join(argv.iter().map(String::as_str)).unwrap_or_else(|_| argv.join(" "))}),
        ),
    };
    for (field, value) in
        [("cwd", json!(cwd)), ("user", json!(user)), ("env", json!((!env.is_empty()).then(|| Variables(env.clone()))))]
    {
        if !value.is_null() {
            redacted[field] = value;
        }
    }
    // Even a copy out: the command can be anything that the guest has put at that path.
    Intent {
        verb: verb.to_owned(),
        classes: Terminal::CLASSES,
        effect: Effect::Mutates,
        redacted,
        exact: String::from_utf8_lossy(as_sent).into_owned(),
    }
}

pub async fn relay(upgrade: OnUpgrade, pass: Pass, Execution { mut input, mut output }: Execution) {
    let Ok(connection) = upgrade.await else { return };
    let (from_client, mut to_client) = tokio::io::split(TokioIo::new(connection));
    let until_hang_up = async {
        let mut from_client = BufReader::with_capacity(CHUNK, from_client);
        while let Ok(bytes @ [_, ..]) = from_client.fill_buf().await {
            // Input is a mutation too, so it waits while somebody else has control.
            pass.seat.open_to(person(&pass.who)).await;
            let length = bytes.len();
            // The guest stops reading when the command ends, and its last output must still get through.
            let _ = input.write_all(bytes).await;
            from_client.consume(length);
        }
    };
    let until_end = async {
        tell(&pass, &mut to_client).await?;
        let ending = forward(&mut output, &mut to_client).await?;
        tell(&pass, &mut to_client).await?;
        for line in pass.refusals().unwrap_or_default().lines() {
            frame::send(&mut to_client, &Output::Notice(line)).await?;
        }
        frame::send(&mut to_client, &Output::Ended(ending)).await
    };
    tokio::select! { _ = until_end => {}, () = until_hang_up => {}, () = pass.who.revoked() => {} }
}

async fn tell(pass: &Pass, client: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    for notice in pass.notices() {
        frame::send(client, &Output::Notice(&notice)).await?;
    }
    Ok(())
}

async fn forward(output: &mut Outputs, client: &mut (impl AsyncWrite + Unpin)) -> io::Result<Ending> {
    loop {
        let frame = output.next().await;
        match frame.as_ref().map_err(Ending::clone).and_then(message) {
            Ok(message) => frame::send(client, &message).await?,
            Err(ending) => return Ok(ending),
        }
    }
}
