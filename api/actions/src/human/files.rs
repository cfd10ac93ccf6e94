//! Files that a person drops into a rig, or downloads from it. Both stream, so the daemon holds little of either.

use std::ops::ControlFlow;

use axum::Json;
use axum::body::Body;
use axum::extract::{Query, RawQuery};
use axum::response::{IntoResponse, Response};
use futures::{FutureExt, StreamExt};
use http::header::CONTENT_TYPE;
use rigs_browser::Landing;
use rigs_crds::Surface;
use rigs_protocol::clip::Clip;
use rigs_protocol::exec::{CHUNK, Output, Stdio};
use rigs_verbs::Effect;
use rigs_verbs::gesture::Spot;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::AS_DOWNLOAD;
use super::grants::Granted;
use super::screen::Screen;
use crate::chokepoint::Intent;
use crate::execution::Pipe;
use crate::pass::Pass;
use crate::refusal::{Code, Refusal};
use crate::terminal::files::{PATIENCE_OF_A_COPY, agent};

const MOST_FILES: usize = 64;
const LARGEST_FILE: u64 = 256_000_000;
const LARGEST_DROP: u64 = 512_000_000;
const LONGEST_NAME: usize = 255;
const LONGEST_PATH: usize = 4096;
const PIECES_IN_FLIGHT: usize = 8;

#[derive(Debug, Serialize)]
struct Dropped {
    name: String,
    bytes: u64,
}

/// Each is `SIZE:NAME`.
fn dropped(declared: &[String]) -> Result<Vec<Dropped>, String> {
    let parse = |file: &String| {
        let (bytes, name) = file
            .split_once(':')
            .and_then(|(size, name)| Some((size.parse().ok()?, name)))
            .ok_or("each `file` must be SIZE:NAME")?;
        match name {
            "" | "." | ".." => Err(format!("{name:?} is no file's name")),
            _ if name.len() > LONGEST_NAME => Err(format!("a file's name is over {LONGEST_NAME} bytes; rename it")),
            _ if name.contains(|it: char| it == '/' || it.is_control()) => {
                Err(format!("{name:?} has a slash or a control character; rename it"))
            }
            _ if bytes > LARGEST_FILE => Err(format!("{name} is over 256 MB; use `rigctl cp`")),
            _ => Ok(Dropped { name: name.to_owned(), bytes }),
        }
    };
    if !(1..=MOST_FILES).contains(&declared.len()) {
        return Err(format!("a drop holds 1 to {MOST_FILES} files; for more, use `rigctl cp`"));
    }
    let files: Vec<_> = declared.iter().map(parse).collect::<Result<_, _>>()?;
    let fits = files.iter().map(|file| file.bytes).sum::<u64>() <= LARGEST_DROP;
    fits.then_some(files).ok_or("a drop holds at most 512 MB; use `rigctl cp`".to_owned())
}

#[derive(Deserialize)]
pub struct Release {
    x: Option<f64>,
    y: Option<f64>,
    /// Only says whether the limits admit it.
    #[serde(default)]
    check: bool,
}

pub async fn drop_in(
    granted: Granted,
    RawQuery(query): RawQuery,
    Query(Release { x, y, check }): Query<Release>,
    body: Body,
) -> Result<Json<Value>, Refusal> {
    let pairs = form_urlencoded::parse(query.as_deref().unwrap_or_default().as_bytes());
    let declared: Vec<_> = pairs.filter(|(name, _)| name == "file").map(|(_, file)| file.into_owned()).collect();
    let (intent, surface) = (Intent::plain("drop_files", Effect::Mutates), granted.rig.spec.surface);
    let files = match dropped(&declared) {
        Ok(files) if surface.is_vm() => files,
        Ok(_) => return Err(granted.refuse(&intent, Code::Unsupported.because("a phone takes no drops")).await),
        Err(why) => return Err(granted.refuse(&intent, Code::InvalidAction.because(why)).await),
    };
    if check {
        return granted.check(&intent).await.map(|()| Json(json!({})));
    }
    let folder = match surface {
        Surface::Computer => "~/Drops",
        Surface::Browser => "/tmp/drops",
        _ => "~/drops",
    };
    let pass = granted
        .pass(&Intent { redacted: json!({"count": files.len(), "folder": folder, "files": files}), ..intent })
        .await?;
    let paths = pass.unless_taken(upload(&pass, folder, &declared, body)).await?;
    let screen = Screen::of(&pass).await?;
    let delivery = match surface {
        Surface::Computer => screen.offer(&Clip::Files(paths.clone())).await.map(|()| "clipboard")?,
        Surface::Browser => match screen
            .run(screen.browser().await?.drop_files(Spot([x, y].map(|it| it.unwrap_or(0.5))), &paths))
            .await?
        {
            Landing::DropEvent => "dropEvent",
            Landing::FileInput => "fileInput",
            Landing::Not => "folder",
        },
        _ => "prompt",
    };
    let typed = shlex::try_join(paths.iter().map(String::as_str)).unwrap_or_default();
    Ok(Json(json!({"delivery": delivery, "paths": paths, "typed": (delivery == "prompt").then_some(typed)})))
}

/// Returns where the guest says that they have landed.
async fn upload(pass: &Pass, folder: &str, declared: &[String], body: Body) -> Result<Vec<String>, Refusal> {
    let arguments: Vec<_> = ["drop", folder].into_iter().chain(declared.iter().map(String::as_str)).collect();
    let receiving = agent(pass, &arguments, Stdio::Interactive, PATIENCE_OF_A_COPY).await?;
    let ((sender, feed), mut body, mut landed) = (mpsc::channel(PIECES_IN_FLIGHT), body.into_data_stream(), Vec::new());
    let pump = async move {
        while let Some(Ok(bytes)) = body.next().await {
            for chunk in bytes.chunks(CHUNK) {
                sender.send(chunk.to_vec()).await.ok()?;
            }
        }
        Some(())
    };
    let collect = |piece: Output| {
        if let Output::Stdout(bytes) = piece {
            landed.extend(bytes);
        }
        if landed.len() > MOST_FILES * LONGEST_PATH { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    tokio::select! { received = receiving.succeed(Some(feed), collect) => received?, never = pump.then(|_| std::future::pending()) => never }
    let landed = String::from_utf8_lossy(&landed);
    Ok(landed.split_terminator('\0').take(declared.len()).map(|path| path.replace(char::is_control, "")).collect())
}

#[derive(Deserialize)]
pub struct Wanted {
    path: String,
}

pub async fn download(granted: Granted, Query(Wanted { path }): Query<Wanted>) -> Result<Response, Refusal> {
    let pass = granted
        .pass(&Intent { redacted: json!({"path": path}), ..Intent::plain("read_file", Effect::Observes) })
        .await?;
    let reading = agent(&pass, &["read", &path, "0"], Stdio::Output, PATIENCE_OF_A_COPY).await?;
    let (pipe, mut pieces) = mpsc::channel(PIECES_IN_FLIGHT);
    let outcome = tokio::spawn(async move { (reading.succeed(None, Pipe(pipe)).await, drop(pass)).0 });
    let ended = outcome.map(|it| it.unwrap_or_else(|_| Err(Code::Failed.because("it failed"))).err().map(Err));
    let mut size = 0;
    let pieces = futures::stream::poll_fn(move |context| pieces.poll_recv(context)).map(move |piece| {
        size += piece.len() as u64;
        (size <= LARGEST_FILE).then_some(piece).ok_or_else(|| Code::Failed.because("it is over 256 MB"))
    });
    let mut pieces = pieces.chain(ended.into_stream().filter_map(std::future::ready));
    // A file that cannot be read is refused. A later failure breaks the connection, so no part passes for the whole.
    let first = pieces.next().await.transpose()?.unwrap_or_default();
    let body = futures::stream::iter([Ok(first)]).chain(pieces).map(|piece| piece.map_err(|it| it.message));
    Ok((AS_DOWNLOAD, [(CONTENT_TYPE, "application/octet-stream")], Body::from_stream(body)).into_response())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_drop_is_held_to_its_three_limits() {
        let fits = |count, size: u64| dropped(&vec![format!("{size}:a"); count]).is_ok();
        assert!(fits(64, 0) && fits(2, LARGEST_FILE));
        assert!(
            !fits(0, 0) && !fits(65, 0) && !fits(1, LARGEST_FILE + 1) && !fits(3, 200_000_000) && !fits(2, u64::MAX)
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_name_that_passes_stays_in_its_folder(name in "[a./:\n\0]{0,5}") {
            for file in dropped(&[format!("1:{name}")]).unwrap_or_default() {
                prop_assert_eq!(std::path::Path::new(&file.name).file_name().and_then(|it| it.to_str()), Some(&*name));
            }
        }
    }
}
