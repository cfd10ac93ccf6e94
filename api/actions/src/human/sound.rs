//! What a guest plays, as 16-bit stereo samples at 44.1 kHz. That is its sink's own format, so it converts nothing.

use std::ops::ControlFlow;

use futures::FutureExt;
use rigs_crds::Surface;
use rigs_protocol::exec::{Exec, Output};
use tokio::sync::watch;

use super::socket::Viewer;
use crate::execution::Execution;
use crate::pass::Pass;
use crate::refusal::{Code, Refusal};

const SOUND: u8 = 1;
/// One sample of each channel, in bytes.
const SAMPLE: usize = 4;
const RECORDER: [&str; 6] =
    ["parec", "--device=speakers.monitor", "--format=s16le", "--rate=44100", "--channels=2", "--latency-msec=60"];

/// The guest records only while somebody listens.
pub async fn play(pass: &Pass, viewer: &Viewer, mut is_audible: watch::Receiver<bool>) -> Result<(), Refusal> {
    while is_audible.wait_for(|it| *it).await.is_ok() {
        let recording = async {
            let refusal = record(pass, viewer).await.err().unwrap_or_else(|| Code::Failed.because("it has stopped"));
            viewer.refuse(&Refusal { message: format!("there is no sound: {}", refusal.message), ..refusal }).await;
            std::future::pending().await
        };
        tokio::select! { _ = is_audible.wait_for(|it| !it).map(drop) => {}, () = recording => {} }
    }
    Ok(())
}

async fn record(pass: &Pass, viewer: &Viewer) -> Result<(), Refusal> {
    let folder = match pass.rig.spec.surface {
        Surface::Browser => rigs_protocol::browser::RUNTIME_FOLDER,
        Surface::Computer => rigs_protocol::desktop::RUNTIME_FOLDER,
        _ => return Err(Code::Unsupported.because("only browsers and desktops have any")),
    };
    let env = [("XDG_RUNTIME_DIR".to_owned(), folder.to_owned())].into();
    let (exec, mut unsent) = (Exec { env, user: Some("rig".into()), ..Exec::new(RECORDER) }, Vec::new());
    let relay = |piece: Output| {
        if let Output::Stdout(bytes) = piece {
            unsent.extend(bytes);
            let whole: Vec<u8> = unsent.drain(..unsent.len() / SAMPLE * SAMPLE).collect();
            if whole.iter().any(|byte| *byte != 0) {
                viewer.send_or_drop([&[SOUND], &whole[..]].concat());
            }
        }
        ControlFlow::Continue(())
    };
    Execution::start(pass.lease().await?, exec).await?.succeed(None, relay).await
}
