//! `list_ports`.

use kube::api::ListParams;
use kube::{Api, ResourceExt};
use rigs_controllers::id_of;
use rigs_crds::{DevDomain, PortForward};
use rigs_driver::Driver;
use serde_json::{Value, json};

use super::Done;
use crate::Chokepoint;
use crate::pass::Pass;
use crate::refusal::Refusal;

/// A guest can listen on thousands.
const SHOWN: usize = 100;

impl Chokepoint {
    pub(super) async fn list_ports(&self, Pass { rig, .. }: &Pass) -> Result<Done, Refusal> {
        let (workspace, naming) = (
            rig.namespace().unwrap_or_default(),
            ListParams::default().fields(&format!("spec.rig={}", rig.name_any())),
        );
        let forwards = Api::<PortForward>::namespaced(self.records.clone(), &workspace).list(&naming).await?;
        let domains = Api::<DevDomain>::namespaced(self.records.clone(), &workspace).list(&naming).await?;
        let describe = |port: &u16| {
            let forwards = forwards.iter().filter(|it| it.spec.port == *port && rig.may_bind(*it));
            let domains = domains.iter().filter(|it| it.spec.port == *port && rig.may_bind(*it));
            let urls: Vec<_> = domains.filter_map(|it| it.status.as_ref()?.https_url.as_ref()).collect();
            json!({"port": port, "hostPort": forwards.filter_map(|it| it.status.as_ref()?.host_port).next(), "urls": urls})
        };
        let listening = self.driver.network(&id_of(rig)).and_then(|network| network.listening).unwrap_or_default();
        let ports: Vec<_> = listening.iter().map(describe).collect();
        let line = |port: &Value| {
            let forward = port["hostPort"]
                .as_u64()
                .map_or("not forwarded".to_owned(), |it| format!("localhost:{it} on the host"));
            let urls =
                port["urls"].as_array().into_iter().flatten().filter_map(Value::as_str).map(|url| format!(", {url}"));
            format!(
                "{0}: {forward}{1}; browser_use reaches it at localhost:{0}",
                port["port"],
                urls.collect::<String>()
            )
        };
        let mut lines: Vec<_> = ports.iter().take(SHOWN).map(line).collect();
        lines.extend((ports.len() > SHOWN).then(|| format!("and {} more", ports.len() - SHOWN)));
        let text = if lines.is_empty() {
            "Nothing listens. A new server shows within a second or two.".to_owned()
        } else {
            lines.join("\n")
        };
        Ok(Done { text, fields: json!({"ports": ports}) })
    }
}
