//! Sequences of control commands, departures and waits keep the promises about endings.
#![no_main]

use media_proxy::sim::chaos;

/// Longer games only repeat what shorter ones find, and slowly.
const MAX_COMMANDS: usize = 48;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let commands = bytes.as_chunks().0;
    chaos::play(&commands[..commands.len().min(MAX_COMMANDS)]);
});
