//! A login shell's WebSocket. Binary messages are its input and its output, and a text one is its new size.

use axum::Extension;
use axum::extract::ws::Message;
use axum::extract::{Path, Query, State, WebSocketUpgrade};
use axum::response::Response;
use rigs_access::Principal;
use rigs_protocol::exec::{CHUNK, Exec, Input, Output, Stdio, Window, WindowSize};
use rigs_protocol::frame;
use rigs_verbs::{Effect, Typed};
use serde_json::json;
use tokio::io::AsyncWrite;

use super::socket::{self, Viewer};
use crate::Chokepoint;
use crate::chokepoint::Intent;
use crate::execution::{Execution, Outputs, message};
use crate::pass::Pass;
use crate::refusal::{Code, Refusal};
use crate::target::{Named, Target};
use crate::verbs::PATIENCE;

const OUTPUT_IN_FLIGHT: usize = 16;

pub async fn serve(
    State(door): State<Chokepoint>,
    Extension(who): Extension<Principal>,
    Path(named): Path<Named>,
    Query(size): Query<WindowSize>,
    upgrade: WebSocketUpgrade,
) -> Response {
    socket::accept(upgrade, &who.clone(), OUTPUT_IN_FLIGHT, async move |viewer| {
        let mut exec = Exec { stdio: Stdio::Terminal(size), ..Exec::default() };
        let pass = door.pass(&who, &Target::Named(named), &crate::stream::intent(&exec, &[]), PATIENCE).await?;
        exec.env.insert("TERM".into(), "xterm-256color".into());
        let (Execution { input, output }, window) = (pass.exec(exec).await?, Window::default());
        tokio::select! {
            () = show(output, &viewer, &window) => Ok(()),
            ended = obey(&door, &pass, &viewer, input, &window) => ended,
            ended = socket::attend(&pass) => ended,
        }
    })
}

async fn show(mut output: Outputs, viewer: &Viewer, window: &Window) {
    loop {
        let frame = output.next().await;
        match frame.as_ref().map_err(Clone::clone).and_then(message) {
            Ok(Output::Stdout(bytes) | Output::Stderr(bytes)) => viewer.send_counted(bytes.into()).await,
            Ok(Output::Consumed(count)) => window.give_back(count),
            Ok(_) => {}
            Err(ending) => {
                return viewer
                    .tell(json!({"ended": {"code": ending.exit_code(), "message": ending.complaint()}}))
                    .await;
            }
        }
    }
}

async fn obey(
    door: &Chokepoint,
    pass: &Pass,
    viewer: &Viewer,
    mut input: impl AsyncWrite + Unpin,
    window: &Window,
) -> Result<(), Refusal> {
    // The guest stops reading when the shell ends, and its last output must still get through.
    while let Some(message) = viewer.next().await {
        let Message::Binary(bytes) = message else {
            let size = serde_json::from_slice(&message.into_data())
                .map_err(|it| Code::InvalidAction.because(it.to_string()))?;
            let _ = frame::send(&mut input, &Input::Resize(size)).await;
            continue;
        };
        let redacted = json!({"text": Typed(String::from_utf8_lossy(&bytes).into())});
        let typing = Intent { redacted, ..Intent::plain("type", Effect::Mutates) };
        if let Err(refusal) = door.pass(&pass.who, &Target::Named(Named::of(&pass.rig)), &typing, PATIENCE).await {
            viewer.refuse(&refusal).await;
            continue;
        }
        for chunk in bytes.chunks(CHUNK) {
            window.take(chunk.len()).await;
            let _ = frame::send(&mut input, &Input::Stdin(chunk)).await;
        }
    }
    Ok(())
}
