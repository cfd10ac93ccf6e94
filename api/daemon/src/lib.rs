//! The daemon: it owns a data directory, serves its records behind a token, and runs the controllers.

mod auth;
mod control;
mod files;
mod fleet;
mod in_process;
mod listeners;
mod logging;
mod rate_limit;
mod tls;

use std::{net::SocketAddr, num::NonZeroU32, sync::Arc};

use anyhow::Result;
use rigs_access::Tokens;
use rigs_actions::{Chokepoint, guard};
use rigs_audit::Audit;
use rigs_client::Home;
use rigs_controllers::Controllers;
use rigs_crds::{LOCAL_HOST, Surface};
use rigs_driver::Driver;
use rigs_mobile::{Phones, WithPhones};
use rigs_qemu::Qemu;
use rigs_store::{Retention, Store};
use rigs_web::Web;

pub use crate::fleet::Membership;
use crate::{control::Control, files::Ownership, fleet::Joined, listeners::Listeners};

/// The requests a second that the record API admits, unless told otherwise.
pub const DEFAULT_REQUEST_RATE: NonZeroU32 = NonZeroU32::new(20_000).unwrap();

pub struct Options {
    pub home: Home,
    /// Where to listen with TLS. Default: loopback, on the port of the last run if it is free.
    pub listen: Option<SocketAddr>,
    pub request_rate: NonZeroU32,
    pub allow_emulation: bool,
    pub membership: Membership,
    /// Whether a command started this daemon, and is waiting to hear that it listens.
    pub detached: bool,
}

/// Runs the daemon, and ends the process when it is told to stop.
pub fn serve(options: Options) -> Result<!> {
    logging::start()?;
    tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(wire(options))
}

async fn wire(options: Options) -> Result<!> {
    let home = &options.home;
    let ownership = Ownership::take(home).await?;
    // A command reads it as soon as the socket is there.
    let owner_token = files::secret(&home.admin_token_file())?;
    // Before any forward is made, so that no guest gets the port, and with it the page's origin.
    let listeners = Listeners::bind(home, options.listen).await?;
    let _hidden_from_guests = rigs_gate::OwnPort::new(listeners.address.port());
    let driver = Qemu::open(&home.data, &home.cache)?;
    let phones = Phones::open(&home.data, &home.cache);
    let both = Arc::new(WithPhones { vms: driver.clone(), phones: phones.clone() });

    let joined = fleet::join(home, options.membership, !both.machines().is_empty(), options.allow_emulation).await?;
    let (records, client, controllers) = match &joined {
        Some(Joined { client, fleet, .. }) => {
            (rigs_records::relay(client.clone()), client.clone(), Controllers::start_in(fleet, both, &home.data))
        }
        None => {
            let records = rigs_records::router(Store::open(&home.data.join("store.db"), Retention::default())?);
            let client = in_process::client(records.clone());
            in_process::create_built_in_records(&client, options.allow_emulation).await?;
            (records, client.clone(), Controllers::start(client, both, LOCAL_HOST, &home.data))
        }
    };
    let controllers = Arc::new(controllers);
    tokio::spawn(look_for_phones(controllers.clone()));
    let audit = Audit::open(&home.data.join("audit.db"))?;
    let hash_key = files::secret(&home.data.join("hash.key"))?;
    let chokepoint =
        Chokepoint::new(client.clone(), driver.clone(), phones, controllers.clone(), audit, hash_key.as_bytes());
    tokio::spawn(chokepoint.clone().forget_old_rows());
    let door = chokepoint.clone();
    driver.connect_broker(Arc::new(move |id, owner, calls| Box::pin(door.clone().serve_broker(id, owner, calls))));

    let tokens = Tokens::new(client, controllers.fleet().cloned(), &owner_token);
    let mut control = Control::new(&listeners, controllers.clone())?;
    let records = rate_limit::limited(guard::guarded(records, chokepoint.clone()), options.request_rate);
    let mut of_rigs = records.merge(auth::require_role(rigs_actions::router(chokepoint)));
    if let Some(Joined { peers, listener, .. }) = joined {
        rigs_fleet::serve(&peers, listener, of_rigs.clone(), controllers.clone())?;
        of_rigs = rigs_fleet::routed(of_rigs, peers, controllers.clone());
    }
    let web = Web::new(home, listeners.address, &files::secret(&home.data.join("session.key"))?);
    let of_this_host = auth::require_role(rigs_mcp::router(home.clone()).merge(control.routes()).merge(web.routes()));
    listeners.serve(auth::require_token(of_rigs.merge(of_this_host), tokens), &web);
    control.announce(options.detached)?;

    let stop = control.stop_requested().await;
    tracing::info!(keep = stop.keep, "stopping");
    if let Some(fleet) = controllers.fleet() {
        fleet.leave().await;
    }
    // The API still serves, so that those who watch see their rigs close.
    if !stop.keep {
        controllers.close_all().await;
    }
    driver.shut_down().await;
    ownership.exit()
}

/// Their tools can take seconds to answer, which no command should wait for.
async fn look_for_phones(controllers: Arc<Controllers>) {
    let mut surfaces = Vec::new();
    for surface in [Surface::Android, Surface::Ios] {
        surfaces.extend(rigs_mobile::readiness(surface).await.ok().map(|_| surface));
    }
    controllers.offer_phones(surfaces);
}
