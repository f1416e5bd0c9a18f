//! The mixer's parts: a frame of each phase's table, and the hold source.

#[allow(dead_code)]
mod support;

use std::sync::Arc;

use criterion::Criterion;
use media_proxy::audio::{MAX_FRAME_SAMPLES, Rate, ramp, to_i16};
use media_proxy::consult::{
    ClipLoop, ConsultMatrix, Ear, HoldSource, HoldTone, Party, Phase, Source,
};
use media_proxy::probe::signal::sine;
use support::per_frame;

const RATE: Rate = Rate::Hz16000;

fn frame(hz: f32) -> Vec<f32> {
    sine(RATE, hz, 0.2).take(RATE.frame_samples()).collect()
}

fn phases(criterion: &mut Criterion) {
    let sources = [250.0, 600.0, 900.0, 1200.0, 425.0, 1500.0].map(frame);
    for phase in Phase::ALL {
        let matrix = ConsultMatrix::for_phase(phase);
        let (mut ears, mut mix) = (Party::ALL.map(|_| Ear::default()), frame(0.0));
        per_frame(criterion, &format!("mix/{}", phase.name()), || {
            for (listener, ear) in Party::ALL.into_iter().zip(&mut ears) {
                mix.fill(0.0);
                let mut has_sound = false;
                for source in Source::ALL
                    .into_iter()
                    .filter(|&source| matrix.hears(listener, source))
                {
                    let gain = matrix.gain(listener, source) as f32;
                    ramp::add_with_gain(&mut mix, &sources[source as usize], gain, gain);
                    has_sound = true;
                }
                std::hint::black_box(ear.finish(&mut mix, has_sound));
            }
        });
    }
}

fn hold(criterion: &mut Criterion) {
    let clip: Arc<[i16]> = sine(RATE, 300.0, 0.2).take(80_000).map(to_i16).collect();
    let sources = [
        ("hold/tone", HoldSource::tone(HoldTone::default(), RATE)),
        ("hold/clip", HoldSource::Clip(ClipLoop::new(clip, RATE))),
    ];
    for (name, mut source) in sources {
        let mut out = [0.0; MAX_FRAME_SAMPLES];
        per_frame(criterion, name, || source.fill(&mut out));
    }
}

fn main() {
    support::run(|criterion| {
        phases(criterion);
        hold(criterion);
    });
}
