//! What `--image` does.

use anyhow::{Result, anyhow, ensure};
use http::StatusCode;
use rigs_crds::{Conversation, ConversationSpec, Kind, RigImage, Surface, is_image_reference, is_name};
use serde_json::{Value, json};

use crate::session::Session;

/// The name of the RigImage that the flag stands for. A reference gets a record when it is first used.
pub async fn named(session: &Session, flag: Option<String>, surface: Surface) -> Result<Option<String>> {
    let (Some(text), kind) = (flag, Kind::of::<RigImage>()) else { return Ok(None) };
    let images = session.records(kind);
    // A mistyped name must not pull a stranger's image.
    if is_name(&text) {
        return match images.find::<Value>(&text).await? {
            Some(_) => Ok(Some(text)),
            None => {
                let missing = session.not_found(kind, &text).await;
                Err(anyhow!("{missing}\nfor an image in a registry, give its tag too, as in {text}:latest"))
            }
        };
    }
    ensure!(is_image_reference(&text), "--image takes a RigImage, or an image in a registry such as ubuntu:24.04");
    let wanted = rigs_controllers::image_from(&text, surface);
    match images.create(&wanted).await {
        Err(error) if error.status() != Some(StatusCode::CONFLICT) => Err(error.into()),
        _ => Ok(wanted.metadata.name),
    }
}

/// It takes a person's token: an agent cannot choose its own image.
pub async fn give_to_conversation(session: &Session, name: &str, image: String) -> Result<()> {
    let (conversations, patch) = (session.records(Kind::of::<Conversation>()), json!({"spec": {"image": image}}));
    match conversations.create(&Conversation::new(name, ConversationSpec { image: Some(image) })).await {
        Err(error) if error.status() == Some(StatusCode::CONFLICT) => conversations.patch(name, &patch).await?,
        created => created?,
    };
    Ok(())
}
