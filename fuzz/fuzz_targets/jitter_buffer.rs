//! Any order and timing of any packets gives finite audio and a bounded depth.
#![no_main]

use std::time::{Duration, Instant};

use media_proxy::audio::{FRAME, MAX_FRAME_SAMPLES, Rate};
use media_proxy::codec::Codec;
use media_proxy::playout::{Content, JitterBuffer, Packet};

/// Kind and flags, the wait before it, steps of sequence and timestamp, repeats of the payload, and the payload.
type Step<'a> = (u8, u8, i8, i16, u8, &'a [u8]);

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let mut buffer = JitterBuffer::new(Rate::Hz16000);
    let mut now = Instant::now();
    let (mut deadline, mut out) = (now, [0.0; MAX_FRAME_SAMPLES]);
    let (mut sequence, mut timestamp) = (u16::MAX - 5, u32::MAX - 1000);
    for (flags, wait_ms, sequence_step, timestamp_step, repeats, payload) in steps {
        let flag = |bit: u8| flags >> bit & 1 == 1;
        sequence = sequence.wrapping_add_signed(sequence_step.into());
        timestamp = timestamp
            .wrapping_add_signed(i32::from(timestamp_step) << if flag(3) { 16 } else { 0 });
        now += Duration::from_millis(wait_ms.into());
        while deadline <= now {
            if let Some(rate) = buffer.pull(deadline, !flag(4), &mut out) {
                assert!(
                    out[..rate.frame_samples()]
                        .iter()
                        .all(|sample| sample.is_finite())
                );
            }
            deadline += FRAME;
        }
        let content = match Codec::ALL.get(usize::from(flags % 8)) {
            Some(&codec) => Content::Audio(codec),
            None if flag(0) => Content::ComfortNoise,
            None => Content::Other,
        };
        let payload = payload.repeat(repeats.into());
        buffer.push(Packet {
            content,
            ssrc: flag(5).into(),
            sequence,
            timestamp,
            marker: flag(6),
            payload: &payload[..payload.len().min(4000)],
            arrived: now,
        });
        assert!(buffer.stats().depth_ms < 5000.0);
    }
});
