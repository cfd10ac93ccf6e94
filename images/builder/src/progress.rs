//! How a long job says where it is.

use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub step: String,
    pub percent: Option<u8>,
}

impl From<&str> for Progress {
    fn from(step: &str) -> Self {
        Self { step: step.to_owned(), percent: None }
    }
}

pub type Report = Arc<dyn Fn(Progress) + Send + Sync>;
