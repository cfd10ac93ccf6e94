//! The declarative workflow, through the built binary. No test here boots a machine: the rigs are iOS rigs, which fail
//! at once on Linux, and most tests use kinds that no controller writes to.

mod apply;
mod commands;
mod conformance;
mod crashes;
mod daemon;
mod following;
mod kubectl;
mod limits;
mod manifests;
mod stored;

use rigs_e2e::Home;

/// One document of a manifest. `spec` is the inside of a flow mapping.
fn document(kind: &str, name: &str, spec: &str) -> String {
    format!("---\napiVersion: rigs.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n")
}

fn forward(name: &str, port: u16) -> String {
    document("PortForward", name, &format!("rig: dev, port: {port}"))
}

/// The names of the PortForwards in the default workspace, joined by spaces.
fn forwards(home: &Home) -> String {
    home.rigctl("get portforwards -o name").ok().replace("portforward/", "").trim().replace('\n', " ")
}
