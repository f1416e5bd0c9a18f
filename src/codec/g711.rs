//! Single mu-law samples, for protocols that carry them outside RTP.

use audio_codec::pcmu::{PcmuDecoder, PcmuEncoder};
use audio_codec::{Decoder, Encoder};

#[inline]
pub fn ulaw_to_i16(byte: u8) -> i16 {
    let mut sample = [0];
    PcmuDecoder::new()
        .decode_into(&[byte], &mut sample)
        .map_or(0, |_| sample[0])
}

#[inline]
pub fn i16_to_ulaw(sample: i16) -> u8 {
    const SILENCE: u8 = 0xff;
    let mut byte = [SILENCE];
    PcmuEncoder::new()
        .encode_into(&[sample], &mut byte)
        .map_or(SILENCE, |_| byte[0])
}
