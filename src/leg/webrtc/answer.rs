//! The answer to a browser's offer.

use rtc::sdp::MediaDescription;

use super::Browser;
use crate::leg::formats::Formats;
use crate::leg::sdp::{Direction, RemoteDescription, SdpText};

/// RFC 8445's formula for a host candidate of component 1.
const HOST_PRIORITY: u32 = 2_130_706_431;

pub fn write(
    browser: &Browser,
    offer: &RemoteDescription,
    formats: &Formats,
    direction: Direction,
) -> SdpText {
    let audio_mid = mid(offer.audio());
    let bundle: Vec<&str> = (offer
        .values("group")
        .filter_map(|group| group.strip_prefix("BUNDLE ")))
    .map(|mids| mids.split_whitespace().collect::<Vec<_>>())
    .find(|mids| audio_mid.is_some_and(|mid| mids.contains(&mid)))
    .unwrap_or_default();
    // Other bundled media is kept, inactive: rejecting a bundle's first section would take its transport away.
    let is_kept_idle = |section: &MediaDescription| {
        matches!(section.media_name.media.as_str(), "audio" | "video")
            && mid(section).is_some_and(|mid| bundle.contains(&mid))
    };

    let mut text = SdpText::default();
    text.line("a=ice-lite");
    let kept_mids: Vec<&str> = offer
        .sections()
        .iter()
        .filter(|section| is_kept_idle(section))
        .filter_map(mid)
        .collect();
    if !kept_mids.is_empty() {
        text.line(format_args!("a=group:BUNDLE {}", kept_mids.join(" ")));
    }
    for (index, section) in offer.sections().iter().enumerate() {
        if index == offer.audio_index() {
            text.audio_section(
                browser.local,
                &offer.protocol(),
                &formats.chosen(),
                direction,
                browser.opus_receive_rate,
            );
            text.line("a=msid:media-proxy audio");
            text.ssrc(browser.ssrc);
        } else if is_kept_idle(section) {
            idle_section(&mut text, browser, section);
        } else {
            text.rejected_section(section);
            continue;
        }
        text.mid_of(section);
        transport(&mut text, browser);
    }
    text
}

fn mid(section: &MediaDescription) -> Option<&str> {
    section.attribute("mid").flatten()
}

/// Accepts the section's first format, in neither direction.
fn idle_section(text: &mut SdpText, browser: &Browser, offered: &MediaDescription) {
    let name = &offered.media_name;
    let format = name.formats.first().map_or("0", String::as_str);
    text.media_line(&name.media, browser.local, &name.protos.join("/"), format);
    for attribute in offered
        .attributes
        .iter()
        .filter(|attribute| ["rtpmap", "fmtp"].contains(&attribute.key.as_str()))
    {
        if let Some(value) = attribute
            .value
            .as_ref()
            .filter(|value| value.split(' ').next() == Some(format))
        {
            text.line(format_args!("a={}:{value}", attribute.key));
        }
    }
    text.line(format_args!("a={}", Direction::NEITHER.attribute()));
}

fn transport(
    text: &mut SdpText,
    Browser {
        ice, dtls, local, ..
    }: &Browser,
) {
    text.line("a=rtcp-mux");
    text.line(format_args!("a=ice-ufrag:{}", ice.ufrag()));
    text.line(format_args!("a=ice-pwd:{}", ice.password()));
    text.line(format_args!("a=fingerprint:sha-256 {}", dtls.fingerprint()));
    text.line(format_args!(
        "a=setup:{}",
        if dtls.is_client() {
            "active"
        } else {
            "passive"
        }
    ));
    text.line(format_args!(
        "a=candidate:1 1 udp {HOST_PRIORITY} {} {} typ host",
        local.ip(),
        local.port()
    ));
    text.line("a=end-of-candidates");
}
