//! No datagram (STUN, DTLS or SRTP) from a browser's address causes a panic, at any stage of its handshake.
#![no_main]

use media_proxy::audio::FRAME;
use media_proxy::sim::{PEER, Sim, Tab};

/// Which of the browser's own datagrams to send again, with which byte set to what. Few random ones would parse.
type Change = (u8, u16, u8);

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Change>, Vec<&[u8]>)| {
    let (frames, changes, strays) = input;
    let mut sim = Sim::new(0);
    let mut tab = Tab::open(&mut sim, "a", str::to_owned);
    let mut seen = Vec::new();
    for _ in 0..=frames % 8 {
        tab.run_frame(&mut sim, &[0xf8], |datagram| {
            seen.push(datagram.to_vec());
            vec![PEER]
        });
    }
    let changed = changes.into_iter().filter_map(|(which, at, value)| {
        let datagram = seen.iter_mut().rev().nth(usize::from(which % 4))?;
        let at = usize::from(at) % datagram.len();
        datagram[at] = value;
        Some(datagram.clone())
    });
    for datagram in changed.chain(strays.into_iter().map(<[u8]>::to_vec)) {
        sim.deliver("a", sim.elapsed(), PEER, datagram);
    }
    sim.run_for(2 * FRAME);
});
