//! The human lane: a stream of pictures. A desktop's hold only what has changed.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use futures::stream::BoxStream;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use rigs_access::Principal;
use rigs_protocol::desktop::Patch;
use rigs_protocol::picture::Size;
use rigs_verbs::{Effect, Picture};
use serde::Deserialize;

use crate::Chokepoint;
use crate::chokepoint::Intent;
use crate::pass::Pass;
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

impl Window {
    pub fn bounds(&self) -> Size {
        [self.width, self.height].map(|side| side.unwrap_or(u32::MAX).max(1))
    }
}

pub struct Frame {
    media_type: &'static str,
    /// For a patch: its corner, and the size of the whole picture.
    pub place: Option<[Size; 2]>,
    pub picture: Vec<u8>,
}

impl Frame {
    fn of_picture(frame: Arc<Picture>) -> Self {
        Self {
            media_type: frame.media_type,
            place: None,
            picture: BASE64_STANDARD.decode(&frame.base64).unwrap_or_default(),
        }
    }

    fn of_patch(Patch { whole, corner, jpeg }: Patch) -> Self {
        Self { media_type: "image/jpeg", place: Some([corner, whole]), picture: jpeg }
    }
}

/// Each frame is made when it is asked for, so a slow viewer gets fewer.
pub async fn of(pass: &Pass, bounds: Size) -> Result<BoxStream<'static, Frame>, Refusal> {
    if let Some(phone) = pass.phone() {
        return Ok(phone.frames().map(|picture| Frame { media_type: "image/png", place: None, picture }).boxed());
    }
    let lease = pass.lease().await?;
    if let Some((_, helper)) = lease.desktop(&pass.rig.spec) {
        return Ok(explained(helper.frames(bounds).await, &lease).await?.map(Frame::of_patch).boxed());
    }
    let (browser, setting) = lease.browser(&pass.rig.spec).ok_or_else(has_none)?;
    Ok(explained(browser.frames(&setting, bounds).await, &lease).await?.map(Frame::of_picture).boxed())
}

pub async fn multipart(
    State(door): State<Chokepoint>,
    Extension(who): Extension<Principal>,
    Path(named): Path<Named>,
    Query(window): Query<Window>,
) -> Result<Response, Refusal> {
    let pass = door.pass(&who, &Target::Named(named), &Intent::plain("watch", Effect::Observes), PATIENCE).await?;
    let frames = of(&pass, window.bounds()).await?;
    let frames = frames.take_until(who.revoked());
    // The guest cannot know the boundary, so it cannot add a part of its own kind.
    let boundary = hex::encode(ring::hmac::sign(
        &door.key,
        format!("frames {} {}", rigs_controllers::id_of(&pass.rig), pass.seq).as_bytes(),
    ));
    let content_type = format!("multipart/x-mixed-replace; boundary={boundary}");
    let parts = frames.map(move |Frame { media_type, place, picture }| {
        // A viewer counts as use of the rig.
        let _held = &pass;
        let patch = place.map(|[[x, y], [width, height]]| format!("Rigs-Patch: {x},{y} of {width}x{height}\r\n"));
        let patch = patch.unwrap_or_default();
        let head =
            format!("--{boundary}\r\nContent-Type: {media_type}\r\n{patch}Content-Length: {}\r\n\r\n", picture.len());
        Ok::<_, !>([head.as_bytes(), &picture, b"\r\n"].concat())
    });
    let headers = [(CONTENT_TYPE, &*content_type), (CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, Body::from_stream(parts)).into_response())
}
