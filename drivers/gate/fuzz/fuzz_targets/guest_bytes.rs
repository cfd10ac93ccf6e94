//! Feeds the gate's parsers whatever a guest could send.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| rigs_gate::fuzz::exercise(input));
