//! The daemon: it owns a data directory, serves its records behind a token, and runs the controllers.

mod auth;
mod control;
mod files;
mod in_process;
mod listeners;
mod logging;
mod rate_limit;
mod tls;

use std::{convert::Infallible, net::SocketAddr, num::NonZeroU32, sync::Arc};

use anyhow::Result;
use rigs_access::Tokens;
use rigs_actions::{Chokepoint, guard};
use rigs_audit::Audit;
use rigs_client::Home;
use rigs_controllers::Controllers;
use rigs_crds::LOCAL_HOST;
use rigs_mobile::{Phones, WithPhones};
use rigs_qemu::Qemu;
use rigs_store::{Retention, Store};
use rigs_web::Web;

use crate::{control::Control, files::Ownership, listeners::Listeners};

/// The requests a second that the record API admits, unless told otherwise.
pub const DEFAULT_REQUEST_RATE: NonZeroU32 = NonZeroU32::new(20_000).unwrap();

pub struct Options {
    pub home: Home,
    /// Where to listen with TLS. Default: loopback, on the port of the last run if it is free.
    pub listen: Option<SocketAddr>,
    pub request_rate: NonZeroU32,
    pub allow_emulation: bool,
    /// Whether a command started this daemon, and is waiting to hear that it listens.
    pub detached: bool,
}

/// Runs the daemon, and ends the process when it is told to stop.
pub fn serve(options: Options) -> Result<Infallible> {
    logging::start()?;
    tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(wire(options))
}

async fn wire(options: Options) -> Result<Infallible> {
    let home = &options.home;
    let ownership = Ownership::take(home).await?;
    // Before any forward is made, so that no guest gets the port, and with it the page's origin.
    let listeners = Listeners::bind(home, options.listen).await?;
    let _hidden_from_guests = rigs_gate::OwnPort::new(listeners.address.port());
    let records = rigs_records::router(Store::open(&home.data.join("store.db"), Retention::default())?);
    let client = in_process::client(records.clone());
    in_process::create_built_in_records(&client, options.allow_emulation).await?;

    let driver = Qemu::open(&home.data, &home.cache)?;
    let phones = Phones::open(&home.data, &home.cache);
    let both = Arc::new(WithPhones { vms: driver.clone(), phones: phones.clone() });
    let controllers = Arc::new(Controllers::start(client.clone(), both, LOCAL_HOST, &home.data));
    let audit = Audit::open(&home.data.join("audit.db"))?;
    let hash_key = files::secret(&home.data.join("hash.key"))?;
    let chokepoint =
        Chokepoint::new(client.clone(), driver.clone(), phones, controllers.clone(), audit, hash_key.as_bytes());
    tokio::spawn(chokepoint.clone().forget_old_rows());
    let door = chokepoint.clone();
    driver.connect_broker(Arc::new(move |id, owner, calls| Box::pin(door.clone().serve_broker(id, owner, calls))));

    let tokens = Tokens::new(client, &files::secret(&home.admin_token_file())?);
    let mut control = Control::new(&listeners)?;
    let records = rate_limit::limited(guard::guarded(records, chokepoint.clone()), options.request_rate);
    let others = rigs_actions::router(chokepoint).merge(rigs_mcp::router(home.clone())).merge(control.routes());
    let web = Web::new(home, listeners.address, &files::secret(&home.data.join("session.key"))?);
    listeners.serve(auth::require_token(records.merge(auth::require_role(others.merge(web.routes()))), tokens), &web);
    control.announce(options.detached)?;

    let stop = control.stop_requested().await;
    tracing::info!(keep = stop.keep, "stopping");
    // The API still serves, so that those who watch see their rigs close.
    if !stop.keep {
        controllers.close_all().await;
    }
    driver.shut_down().await;
    ownership.exit()
}
