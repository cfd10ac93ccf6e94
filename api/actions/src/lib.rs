//! Acting on rigs. Actions are many and fast, so they never go through the store; each passes the [`Chokepoint`].

mod chokepoint;
mod execution;
mod json;
mod refusal;
mod routes;
mod stream;

pub use chokepoint::Chokepoint;
pub use routes::router;
