//! Reads an audio file of any supported format.

use std::io::ErrorKind;
use std::ops::RangeInclusive;

use symphonia::core::codecs::audio::well_known::CODEC_ID_OPUS;
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder};
use symphonia::core::errors::Error;
use symphonia::core::formats::TrackType;
use symphonia::core::formats::probe::Hint;
use symphonia::core::io::{MediaSource, MediaSourceStream};
use symphonia::core::packet::Packet;

const MAX_MINUTES: usize = 20;
const MIN_MS: usize = 20;
const RATES_HZ: RangeInclusive<u32> = 4_000..=192_000;
const OPUS_HZ: u32 = 48_000;
/// The longest Opus packet, 120 ms.
const OPUS_PACKET_SAMPLES: usize = 5760;

/// Mono audio, at least [`MIN_MS`] long.
pub(crate) struct Clip {
    pub samples: Vec<f32>,
    pub hz: u32,
}

pub(crate) fn to_mono(file: impl MediaSource + 'static) -> Result<Clip, String> {
    let source = MediaSourceStream::new(Box::new(file), Default::default());
    let mut format = symphonia::default::get_probe()
        .probe(&Hint::new(), source, Default::default(), Default::default())
        .map_err(|error| format!("not a readable WAV, MP3, FLAC or Ogg file ({error})"))?;
    let track = format
        .default_track(TrackType::Audio)
        .ok_or("the file has no audio track")?;
    let parameters = track
        .codec_params
        .as_ref()
        .and_then(|parameters| parameters.audio());
    let parameters = parameters.ok_or("the file's codec is not supported")?;
    let hz = parameters.sample_rate.filter(|hz| RATES_HZ.contains(hz));
    let hz = hz.ok_or_else(|| {
        format!(
            "the sample rate must be {} to {} Hz",
            RATES_HZ.start(),
            RATES_HZ.end()
        )
    })?;
    let mut decoder = Decoder::new(parameters, track.delay.unwrap_or(0) as usize)?;
    let track_id = track.id;

    let mut samples = Vec::new();
    loop {
        let packet = match format.next_packet() {
            Ok(Some(packet)) => packet,
            Ok(None) => break,
            // A file that was written to a pipe claims more audio than it has.
            Err(Error::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => break,
            Err(Error::ResetRequired) => {
                return Err("the file chains several streams; save it as one".into());
            }
            Err(error) => return Err(format!("the file is damaged ({error})")),
        };
        if packet.track_id == track_id {
            decoder
                .append(&packet, &mut samples)
                .map_err(|error| format!("the audio is damaged ({error})"))?;
        }
        if samples.len() > MAX_MINUTES * 60 * hz as usize {
            return Err(format!("the audio is longer than {MAX_MINUTES} minutes"));
        }
    }
    if samples.len() < MIN_MS * hz as usize / 1000 {
        return Err(format!("the file holds less than {MIN_MS} ms of audio"));
    }
    if samples.iter().any(|sample| !sample.is_finite()) {
        return Err("the file has samples that are not numbers".into());
    }
    Ok(Clip { samples, hz })
}

enum Decoder {
    Symphonia {
        decoder: Box<dyn AudioDecoder>,
        interleaved: Vec<f32>,
    },
    /// Symphonia reads Opus files but cannot decode them.
    Opus {
        decoder: opus::Decoder,
        lead_in: usize,
    },
}

impl Decoder {
    fn new(parameters: &AudioCodecParameters, lead_in: usize) -> Result<Self, String> {
        if parameters.codec == CODEC_ID_OPUS {
            if parameters
                .channels
                .as_ref()
                .is_some_and(|channels| channels.count() > 2)
            {
                return Err("an Opus file must be mono or stereo".into());
            }
            let decoder = opus::Decoder::new(OPUS_HZ, opus::Channels::Mono)
                .map_err(|error| error.to_string())?;
            return Ok(Self::Opus { decoder, lead_in });
        }
        let decoder =
            symphonia::default::get_codecs().make_audio_decoder(parameters, &Default::default());
        let decoder =
            decoder.map_err(|error| format!("the file's codec is not supported ({error})"))?;
        Ok(Self::Symphonia {
            decoder,
            interleaved: Vec::new(),
        })
    }

    fn append(
        &mut self,
        packet: &Packet,
        mono: &mut Vec<f32>,
    ) -> Result<(), Box<dyn std::error::Error>> {
        match self {
            Self::Symphonia {
                decoder,
                interleaved,
            } => {
                let audio = decoder.decode(packet)?;
                let channels = audio.num_planes().max(1);
                audio.copy_to_vec_interleaved(interleaved);
                mono.extend(
                    interleaved
                        .chunks(channels)
                        .map(|all| all.iter().sum::<f32>() / channels as f32),
                );
            }
            Self::Opus { decoder, lead_in } => {
                let mut audio = [0.0; OPUS_PACKET_SAMPLES];
                let decoded = decoder.decode_float(&packet.data, &mut audio, false)?;
                let end = decoded.saturating_sub(packet.trim_end.get() as usize);
                let start = end.min(*lead_in);
                *lead_in -= start;
                mono.extend_from_slice(&audio[start..end]);
            }
        }
        Ok(())
    }
}
