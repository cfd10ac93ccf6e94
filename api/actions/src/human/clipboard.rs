//! The clipboard's bytes, in and out. Whether they may cross is the person's to say, in their browser.

use axum::body::Body;
use axum::extract::Query;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use rigs_crds::Surface;
use rigs_protocol::clip::{Clip, LARGEST_IMAGE};
use rigs_verbs::phone::Ios;
use rigs_verbs::{Content, Effect};
use serde::Deserialize;
use serde_json::{Value, json};

use super::AS_DOWNLOAD;
use super::grants::Granted;
use super::screen::Screen;
use crate::chokepoint::Intent;
use crate::pass::Pass;
use crate::refusal::{Code, Refusal};
use crate::screen::use_phone;

#[derive(Deserialize)]
pub struct Source {
    #[serde(default)]
    dragged: bool,
}

/// For the audit log.
fn outline(clip: &Clip) -> Value {
    match (clip, clip.image()) {
        (_, Some((bytes, kind))) => json!({"type": kind, "bytes": bytes.len()}),
        (Clip::Text(text), _) => json!({"type": "text/plain", "bytes": text.len()}),
        (Clip::Files(paths), _) => {
            json!({"count": paths.len(), "paths": paths.iter().take(64).map(|it| rigs_verbs::error::clip(it, 1000)).collect::<Value>()})
        }
        _ => json!({"bytes": 0}),
    }
}

async fn take(pass: &Pass, is_dragged: bool) -> Result<Clip, Refusal> {
    let clip = match pass.rig.spec.surface {
        Surface::Ios if !is_dragged => {
            let read = use_phone(pass, (&Ios::ClipboardRead {}).into()).await?;
            Clip::of_text(read.fields["content"].as_str().unwrap_or_default().to_owned())
        }
        _ if is_dragged => Screen::of(pass).await?.dragged().await?,
        _ => Screen::of(pass).await?.clipboard().await?,
    };
    clip.checked().map_err(|limit| Code::Failed.because(limit))
}

pub async fn read(granted: Granted, Query(Source { dragged }): Query<Source>) -> Result<Response, Refusal> {
    let pass = granted.pass(&Intent::plain("clipboard_open", Effect::Observes)).await?;
    let clip = take(&pass, dragged).await?;
    // Its size is known only now, and it has not left yet.
    let reading = Intent { redacted: outline(&clip), ..Intent::plain("clipboard_read", Effect::Observes) };
    granted.door.write_row(&pass.who, &pass.rig, &reading, "ok").await?;
    let (kind, bytes) = match clip {
        Clip::Empty => return Ok(StatusCode::NO_CONTENT.into_response()),
        Clip::Text(text) => ("text/plain; charset=utf-8", text.into()),
        Clip::Png(bytes) => ("image/png", bytes),
        Clip::Jpeg(bytes) => ("image/jpeg", bytes),
        Clip::Files(paths) => ("application/json", json!({"files": paths}).to_string().into()),
    };
    Ok((AS_DOWNLOAD, [(CONTENT_TYPE, kind)], bytes).into_response())
}

async fn receive(headers: &HeaderMap, body: Body) -> Result<Clip, &'static str> {
    let bytes = axum::body::to_bytes(body, LARGEST_IMAGE).await.or(Err("it is over 16 MB; move it as a file"))?;
    match headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()?.split(';').next()) {
        Some("text/plain") => Clip::Text(String::from_utf8_lossy(&bytes).into()).checked(),
        Some("image/png") => Ok(Clip::Png(bytes.into())),
        Some("image/jpeg") => Ok(Clip::Jpeg(bytes.into())),
        _ => Err("the clipboard takes text/plain, image/png or image/jpeg; drop anything else as a file"),
    }
}

pub async fn write(granted: Granted, headers: HeaderMap, body: Body) -> Result<(), Refusal> {
    let intent = Intent::plain("clipboard_write", Effect::Mutates);
    granted.check(&intent).await?;
    let clip = match receive(&headers, body).await {
        Ok(clip) => clip,
        Err(why) => return Err(granted.refuse(&intent, Code::InvalidAction.because(why)).await),
    };
    let pass = granted.pass(&Intent { redacted: outline(&clip), ..intent }).await?;
    match (pass.rig.spec.surface, clip) {
        (Surface::Ios, Clip::Text(text)) => {
            use_phone(&pass, (&Ios::ClipboardWrite { text: Content(text) }).into()).await.map(drop)
        }
        (_, clip) => Screen::of(&pass).await?.offer(&clip).await,
    }
}
