//! The made-up addresses that stand for names. An address follows from its name, so it is the same in every rig.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use crate::Host;

/// From here to the end of 198.18.0.0/15, which is never routed. The guest and its resolver come before.
const FIRST: u32 = Ipv4Addr::new(198, 18, 1, 0).to_bits();
const COUNT: u32 = (1 << 17) - 512;
/// At this many the table starts over.
const MAX_NAMES: usize = 16_384;

pub struct Names {
    file: PathBuf,
    /// Read at first use.
    table: Option<HashMap<u32, String>>,
}

impl Names {
    pub fn kept_in(file: PathBuf) -> Self {
        Self { file, table: None }
    }

    fn table(&mut self) -> &mut HashMap<u32, String> {
        self.table.get_or_insert_with(|| {
            let (mut table, text) = (HashMap::new(), fs::read_to_string(&self.file).unwrap_or_default());
            for line in text.lines().take(MAX_NAMES) {
                if let Some(Host::Name(name)) = Host::parse(line) {
                    table.insert(slot(&table, &name), name);
                }
            }
            table
        })
    }

    pub fn address_of(&mut self, name: &str) -> Ipv4Addr {
        if self.table().len() >= MAX_NAMES {
            self.table().clear();
            let _ = fs::remove_file(&self.file);
        }
        let slot = slot(self.table(), name);
        if self.table().insert(slot, name.to_owned()).is_none() {
            // Without the file, a guest only has to look the name up again after the daemon restarts.
            let file = File::options().create(true).append(true).open(&self.file);
            let _ = file.and_then(|mut file| file.write_all(format!("{name}\n").as_bytes()));
        }
        Ipv4Addr::from_bits(FIRST + slot)
    }

    pub fn host_at(&mut self, address: Ipv4Addr) -> Host {
        let name = self.table().get(&address.to_bits().wrapping_sub(FIRST));
        name.map_or(Host::Address(address.into()), |name| Host::Name(name.clone()))
    }
}

/// The name's own slot, or the first free one from its hash (FNV-1a) on.
fn slot(table: &HashMap<u32, String>, name: &str) -> u32 {
    let hash = name.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let mut slots = (hash % COUNT..).map(|slot| slot % COUNT);
    slots.find(|slot| table.get(slot).is_none_or(|taken| taken == name)).expect("the table is never full")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_has_its_own_address_and_the_next_daemon_knows_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let [mut first, mut next] = [(); 2].map(|()| Names::kept_in(file.path().into()));
        let names: Vec<_> = (0..3000).map(|number| format!("host{number}.example")).collect();
        let addresses: Vec<_> = names.iter().map(|name| first.address_of(name)).collect();
        for (name, address) in names.into_iter().zip(addresses) {
            assert_eq!(next.host_at(address), Host::Name(name));
        }
    }
}
