//! The MCP server. It is one more client of the daemon's HTTP API, always as an agent, so it can do nothing that the
//! chokepoint has not allowed.

mod agent;
mod http;
mod server;
mod stdio;
#[cfg(test)]
mod tests;
mod tools;

pub use http::router;
pub use stdio::serve_stdio;
