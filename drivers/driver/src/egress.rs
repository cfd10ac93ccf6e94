//! From a rule as a record has it to the rules of a gate, for rigs and for the machines that build images.

use rigs_crds::{EgressRule, Preset, RigImageSpec};
use rigs_gate::{Pattern, Policy, Rule};
use rigs_packages::Registry;

const FORGES: &str = "github.com *.github.com *.githubusercontent.com gitlab.com bitbucket.org codeberg.org";
const FORGE_PORTS: [u16; 3] = [22, 80, 443];
const MODEL_PROVIDERS: &str = "api.anthropic.com api.openai.com generativelanguage.googleapis.com api.mistral.ai \
                               api.x.ai api.groq.com api.deepseek.com openrouter.ai";

/// What cannot be parsed allows nothing.
pub fn expand(written: &EgressRule, source: &str, registries: &[Registry]) -> Vec<Rule> {
    let rule = |pattern: &str, usual_ports: &[u16], private: bool, source: String| {
        Some(Rule {
            pattern: Pattern::parse(pattern)?,
            ports: if written.ports.is_empty() { usual_ports } else { &written.ports }.to_vec(),
            private: private || written.private(),
            address: written.address.as_deref().map(str::parse).transpose().ok()?,
            source,
        })
    };
    let group = |preset: Preset, hosts: &str, ports: &[u16]| {
        hosts.split(' ').filter_map(|host| rule(host, ports, false, format!("{source}: {preset}"))).collect()
    };
    match written.preset {
        Some(Preset::Packages) => {
            let of = |it: &Registry| rule(&it.host, &[it.port], it.private, format!("{source}: {}", it.source));
            registries.iter().filter_map(of).collect()
        }
        Some(preset @ Preset::Forges) => group(preset, FORGES, &FORGE_PORTS),
        Some(preset @ Preset::ModelProviders) => group(preset, MODEL_PROVIDERS, &[443]),
        None => {
            let pattern = written.host.as_ref().or(written.cidr.as_ref());
            Vec::from_iter(pattern.and_then(|pattern| rule(pattern, written.ports(), false, source.to_owned())))
        }
    }
}

pub fn policy_of_build(image: &RigImageSpec, registries: &[Registry]) -> Policy {
    let packages = EgressRule { preset: Some(Preset::Packages), ..EgressRule::default() };
    Policy(image.allow.iter().chain([&packages]).flat_map(|rule| expand(rule, "the image", registries)).collect())
}
