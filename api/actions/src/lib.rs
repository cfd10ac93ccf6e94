//! Acting on rigs. Actions are many and fast, so they never go through the store; each passes the [`Chokepoint`].
//! The [`guard`] holds writes to records to the same rules.

mod approvals;
mod broker;
mod browser;
mod chokepoint;
mod execution;
pub mod guard;
mod human;
mod openapi;
mod pass;
mod refusal;
mod routes;
mod screen;
mod stream;
mod takeover;
mod target;
mod terminal;
mod verbs;

pub use chokepoint::Chokepoint;
pub use routes::router;
