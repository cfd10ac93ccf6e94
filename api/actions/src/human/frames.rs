//! The human lane over HTTP: a stream of pictures. A desktop's hold only what has changed.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use rigs_access::Principal;
use rigs_protocol::desktop::Patch;
use rigs_qemu::Lease;
use rigs_verbs::{Effect, Picture};
use serde::Deserialize;

use crate::Chokepoint;
use crate::chokepoint::Intent;
use crate::refusal::Refusal;
use crate::screen::{explained, has_none};
use crate::target::{Named, Target};
use crate::verbs::PATIENCE;

/// The most that the viewer can show.
#[derive(Deserialize)]
pub struct Window {
    width: Option<u32>,
    height: Option<u32>,
}

struct Part {
    headers: String,
    picture: Vec<u8>,
}

impl Part {
    fn of_picture(frame: Arc<Picture>) -> Self {
        let picture = BASE64_STANDARD.decode(&frame.base64).unwrap_or_default();
        Self { headers: format!("Content-Type: {}", frame.media_type), picture }
    }

    fn of_patch(Patch { whole: [width, height], corner: [x, y], jpeg }: Patch) -> Self {
        Self { headers: format!("Content-Type: image/jpeg\r\nRigs-Patch: {x},{y} of {width}x{height}"), picture: jpeg }
    }
}

pub async fn frames(
    State(door): State<Chokepoint>,
    Extension(who): Extension<Principal>,
    Path(named): Path<Named>,
    Query(window): Query<Window>,
) -> Result<Response, Refusal> {
    let pass = door.pass(&who, &Target::Named(named), &Intent::plain("watch", Effect::Observes), PATIENCE).await?;
    let bounds = [window.width, window.height].map(|side| side.unwrap_or(u32::MAX).max(1));
    let watching = async |lease: &Lease| {
        if let Some((_, helper)) = lease.desktop(&pass.rig.spec) {
            return Ok(explained(helper.frames(bounds).await, lease).await?.map(Part::of_patch).boxed());
        }
        let (browser, setting) = lease.browser(&pass.rig.spec).ok_or_else(has_none)?;
        Ok(explained(browser.frames(&setting, bounds).await, lease).await?.map(Part::of_picture).boxed())
    };
    let frames = match pass.phone() {
        Some(phone) => {
            phone.frames().map(|picture| Part { headers: "Content-Type: image/png".into(), picture }).boxed()
        }
        None => pass.throughout(watching).await?,
    };
    let frames = frames.take_until(who.revoked());
    // The guest cannot know the boundary, so it cannot add a part of its own kind.
    let boundary = hex::encode(ring::hmac::sign(
        &door.key,
        format!("frames {} {}", rigs_controllers::id_of(&pass.rig), pass.seq).as_bytes(),
    ));
    let content_type = format!("multipart/x-mixed-replace; boundary={boundary}");
    let parts = frames.map(move |Part { headers, picture }| {
        // A viewer counts as use of the rig.
        let _held = &pass;
        let head = format!("--{boundary}\r\n{headers}\r\nContent-Length: {}\r\n\r\n", picture.len());
        Ok::<_, Infallible>([head.as_bytes(), &picture, b"\r\n"].concat())
    });
    let headers = [(CONTENT_TYPE, &*content_type), (CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, Body::from_stream(parts)).into_response())
}
