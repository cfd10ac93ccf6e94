//! Logs go to standard error, which for a detached daemon is `daemon.log`.

use anyhow::{Context, Result};
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

/// kube logs each reconciliation at `info`, and each failed request that the loops report themselves.
const DEFAULT_FILTER: &str = "info,kube_runtime=warn,kube_runtime::watcher=error,kube_client=off";

pub(crate) fn start() -> Result<()> {
    let filter = std::env::var("RIG_LOG").unwrap_or(DEFAULT_FILTER.into());
    let filter: Targets = filter.parse().context("RIG_LOG must be like `debug` or `info,rigs_store=debug`")?;
    Ok(tracing_subscriber::registry().with(fmt::layer().with_writer(std::io::stderr)).with(filter).try_init()?)
}
