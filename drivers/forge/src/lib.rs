//! Talking to a forge in a rig's stead. Nothing here decides what a rig may do; the broker does.

mod github;
mod http;
mod own;
pub mod packets;

pub use github::{Installation, Token};
pub use http::{Body, Reach, empty, full, read, send};
pub use own::{http_credentials, ssh};
