//! The records that `rigctl allow`, `rigctl forward`, approvals and port discovery make. They go with their rig.

use kube::{Resource, ResourceExt};

use crate::{
    DevDomain, DevDomainSpec, EgressAllowlist, EgressAllowlistSpec, EgressRule, PortForward, PortForwardSpec, Rig,
};

/// Marks a PortForward that exists only because the guest listens.
const AUTOMATIC_LABEL: &str = "rigs.dev/automatic";

impl Rig {
    /// The rig's own list. There is one, which later rules are added to.
    pub fn own_allowlist(&self, allow: Vec<EgressRule>) -> EgressAllowlist {
        let spec = EgressAllowlistSpec { rig: Some(self.name_any()), rig_selector: None, allow };
        self.owning(EgressAllowlist::new(&format!("{}-allowed", self.name_any()), spec))
    }

    pub fn own_forward(&self, spec: PortForwardSpec) -> PortForward {
        let name = format!("{}-{}", self.name_any(), spec.port);
        self.owning(PortForward::new(&name, PortForwardSpec { rig: self.name_any(), ..spec }))
    }

    pub fn automatic_forward(&self, port: u16) -> PortForward {
        let mut forward = self.own_forward(PortForwardSpec { port, ..PortForwardSpec::default() });
        forward.metadata.name = Some(format!("{}-auto", forward.name_any()));
        forward.labels_mut().insert(AUTOMATIC_LABEL.to_owned(), "true".to_owned());
        forward
    }

    pub fn own_domain(&self, domain: &str, port: u16) -> DevDomain {
        self.owning(DevDomain::new(domain, DevDomainSpec { domain: domain.to_owned(), rig: self.name_any(), port }))
    }

    fn owning<K: Resource>(&self, mut record: K) -> K {
        record.meta_mut().namespace = self.namespace();
        record.owner_references_mut().extend(self.owner_ref(&()));
        record
    }

    /// Whether a record that names or selects this rig may bind to it: it is not left over from another of its name.
    pub fn may_bind(&self, record: &impl Resource) -> bool {
        let mut rigs = record.owner_references().iter().filter(|owner| owner.kind == Self::kind(&()));
        record.namespace() == self.namespace() && rigs.all(|owner| Some(&owner.uid) == self.metadata.uid.as_ref())
    }
}

impl PortForward {
    pub fn is_automatic(&self) -> bool {
        self.labels().contains_key(AUTOMATIC_LABEL)
    }
}
