//! `rigctl forward`: a PortForward, and perhaps a DevDomain, that the rig owns.

use anyhow::{Result, bail};
use clap::{Args, value_parser};
use rigs_crds::{Condition, DevDomain, Kind, PortForward, PortForwardSpec, Share};
use serde_json::json;

use crate::session::Session;
use crate::terminal;

#[derive(Args)]
pub struct Forward {
    rig: String,
    /// The port in the rig
    #[arg(value_parser = value_parser!(u16).range(1..))]
    port: u16,
    /// Serve it over HTTP and HTTPS as this name too, such as shop.localhost or shop.test
    #[arg(long)]
    domain: Option<String>,
    /// Add a port that other computers can reach
    #[arg(long)]
    lan: bool,
    /// Ask for this port on the host [default: the same number, if it is free]
    #[arg(long, value_name = "PORT", value_parser = value_parser!(u16).range(1..))]
    host_port: Option<u16>,
}

impl Forward {
    pub async fn run(self, session: &Session) -> Result<()> {
        let (rig, Self { port, host_port, .. }) = (super::open_rig(session, &self.rig).await?, &self);
        let mut urls = Vec::new();
        if let Some(name) = &self.domain {
            let (kind, name) = (Kind::of::<DevDomain>(), name.to_lowercase());
            let domain = super::put(session, kind, &rig.own_domain(&name, *port), |_| json!({"port": port})).await?;
            let status = domain.status.unwrap_or_default();
            if status.https_url.is_none() {
                session.records(kind).delete(&name, domain.metadata.uid.as_deref()).await?;
                bail!("{}", remark(&status.conditions).unwrap_or_default());
            }
            remark(&status.conditions).into_iter().for_each(terminal::note);
            urls.extend(status.http_url.into_iter().chain(status.https_url));
        }

        let share = self.lan.then_some(Share::Lan);
        let mut wanted =
            rig.own_forward(PortForwardSpec { port: *port, share, host_port: *host_port, rig: self.rig.clone() });
        // In a fleet, each host that asks has a forward of its own.
        let here = session.client.info().await?.host;
        if rigs_controllers::host_of(&rig).is_some_and(|host| host != here) {
            wanted.metadata.name = wanted.metadata.name.map(|name| format!("{name}-on-{here}"));
        }
        let change = |_| json!({"share": share, "hostPort": host_port});
        let status = super::put(session, Kind::of::<PortForward>(), &wanted, change).await?.status.unwrap_or_default();
        remark(&status.conditions).into_iter().for_each(terminal::note);
        let ports = [("localhost", status.host_port), ("0.0.0.0", status.lan_port)];
        let addresses = ports.into_iter().filter_map(|(host, port)| Some(format!("{host}:{}", port?)));
        terminal::print(addresses.chain(urls).map(|line| line + "\n").collect::<String>())
    }
}

fn remark(conditions: &[Condition]) -> Option<&str> {
    conditions.iter().map(|condition| &*condition.message).find(|message| !message.is_empty())
}
