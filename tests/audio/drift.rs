//! Delay through the real engine over time, measured by when a loud mark comes out.

use std::time::Duration;

use media_proxy::audio::{FRAME, Rate};
use media_proxy::codec::Codec;
use media_proxy::probe::signal::tone;
use media_proxy::sim::{Network, Sim, Talk};

use crate::engine::{LISTENER, TALKER, merged};
use crate::sender::{TONE_HZ, ms};

const RATE: Rate = Rate::Hz8000;
const SECOND: Duration = Duration::from_secs(1);

/// Sends a tone that never pauses, the hardest case, with a mark half-way through every second.
/// Returns each mark's delay in milliseconds, or `None` where it was not heard in that second.
fn delays_ms(sim: &mut Sim, talk: &Talk, seconds: u32) -> Vec<Option<f64>> {
    let mut second = tone(RATE, TONE_HZ, 0.1, SECOND);
    second[4000..4480].fill(0.8);
    let bytes: Vec<u8> = second
        .iter()
        .flat_map(|&sample| media_proxy::audio::to_i16(sample).to_be_bytes())
        .collect();
    sim.stream(
        TALKER,
        (0..seconds).flat_map(|_| bytes.chunks(320).map(<[u8]>::to_vec)),
        talk,
    );
    let on_our_clock = |time: Duration| talk.after + time.div_f64(1.0 + talk.drift_ppm * 1e-6);
    (0..seconds)
        .map(|number| {
            sim.run_for(on_our_clock(SECOND * (number + 1)) - sim.elapsed());
            let heard = sim.heard(LISTENER);
            let at = heard.samples.iter().position(|&sample| sample > 0.45)?;
            let left = heard.sent_at[at / 160] + FRAME * (at as u32 % 160) / 160;
            Some(
                (left.as_secs_f64() - on_our_clock(SECOND * number + SECOND / 2).as_secs_f64())
                    * 1000.0,
            )
        })
        .collect()
}

#[test]
fn an_hour_of_drift_keeps_delay_within_20_ms_of_where_it_began() {
    for (drift_ppm, is_two_way) in [
        (500.0, true),
        (-500.0, true),
        (1000.0, false),
        (-1000.0, false),
    ] {
        let mut sim = merged(Codec::Slin, Codec::Slin);
        if is_two_way {
            // A second sender on a true clock keeps the call's deadline from following the first.
            let silence = std::iter::repeat_n(vec![0xff; 160], 3602 * 50);
            sim.stream(
                LISTENER,
                silence,
                &Talk {
                    after: ms(7),
                    ..Talk::new(Codec::Pcmu)
                },
            );
        }
        let talk = Talk {
            drift_ppm,
            ..Talk::new(Codec::Slin)
        };
        let delays: Vec<f64> = delays_ms(&mut sim, &talk, 3600)
            .into_iter()
            .map(Option::unwrap)
            .collect();
        let furthest = delays
            .iter()
            .map(|delay| (delay - delays[0]).abs())
            .fold(0.0, f64::max);
        println!(
            "{drift_ppm} ppm: began at {:.1} ms and strayed by {furthest:.1} ms",
            delays[0]
        );
        assert!(furthest <= 20.0, "{drift_ppm} ppm");
    }
}

#[test]
fn delay_is_back_within_20_ms_of_normal_five_seconds_after_a_stall() {
    for stall_ms in [300, 500] {
        let network = Network {
            stall: Some(ms(10_200 - stall_ms)..ms(10_200)),
            ..Network::default()
        };
        let talk = Talk {
            network,
            after: ms(3),
            ..Talk::new(Codec::Slin)
        };
        let delays = delays_ms(&mut merged(Codec::Slin, Codec::Slin), &talk, 20);
        println!("{stall_ms} ms stall: {delays:.1?}");
        let normal = delays[8].unwrap();
        assert!(
            delays[10].unwrap() > normal + 100.0,
            "the stall had an effect"
        );
        // Mark 14 is sent 4.3 s after the stall ends.
        assert!(
            delays[14..]
                .iter()
                .all(|delay| (delay.unwrap() - normal).abs() <= 20.0)
        );
        assert!((delays[19].unwrap() - normal).abs() < 0.1);
    }
}
