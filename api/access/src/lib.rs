//! Who is asking, and what they may do. Apart from [`Tokens`], everything here is a pure function.

pub mod limits;
pub mod policy;
mod principal;
pub mod records;
mod referral;
pub mod routes;
mod tokens;

pub use principal::Principal;
pub use referral::Referral;
pub use tokens::{Denial, Tokens, digest};
