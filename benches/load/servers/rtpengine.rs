//! rtpengine in user space, transcoding between an Opus caller and a PCMU callee.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use media_proxy::codec::Codec;
use media_proxy::consult::Party;
use tokio::net::UdpSocket;

use super::{MEDIA_PORTS, media_address, phone_sdp};
use crate::call::Call;
use crate::generator::{Crowd, Format, Link, Part, UdpEnd};
use crate::support::{Process, eventually};
use crate::{Options, host};

const OPUS: &str = "RTP/AVP 111\r\na=rtpmap:111 opus/48000/2\r\na=fmtp:111 useinbandfec=1";

pub struct Rtpengine {
    pub process: Process,
    control: UdpSocket,
}

impl Rtpengine {
    pub async fn start(options: &Options) -> Result<Self> {
        let address = UdpEnd::bind()?.address;
        let process = Process::spawn(
            host::pinned(
                &options.server_cores,
                options.peers.join("usr/bin/rtpengine"),
            )
            .args([
                "--config-file=none",
                "--table=-1",
                "--interface=127.0.0.1",
                "--foreground",
                "--log-stderr",
                "--log-level=6",
            ])
            .arg(format!("--listen-ng={address}"))
            .arg(format!("--port-min={}", MEDIA_PORTS.0))
            .arg(format!("--port-max={}", MEDIA_PORTS.1)),
        );
        let has_started = async || {
            process
                .stderr()
                .contains("Startup complete")
                .then_some(())
                .ok_or("rtpengine does not start".into())
        };
        eventually(has_started).await;
        let control = UdpSocket::bind("127.0.0.1:0").await?;
        control.connect(address).await?;
        Ok(Self { process, control })
    }

    pub async fn place(&self, crowd: &Crowd) -> Result<Call> {
        let call_number = crowd.next_call_number();
        let (caller, callee) = (UdpEnd::bind()?, UdpEnd::bind()?);
        let common = format!(
            "3:ICE6:remove7:call-id{}8:from-tag1:a",
            bencode(&call_number.to_string())
        );
        let offer = format!(
            "d{common}7:command5:offer5:codecd4:maskl3:alle9:transcodel4:PCMUee3:sdp{}e",
            bencode(&phone_sdp(caller.address, OPUS))
        );
        let answer = format!(
            "d{common}7:command6:answer6:to-tag1:b3:sdp{}e",
            bencode(&phone_sdp(callee.address, "RTP/AVP 0"))
        );
        let (for_callee, for_caller) =
            (self.exchange(&offer).await?, self.exchange(&answer).await?);
        let join = |end, server, codec, turn| {
            crowd.join(
                Link::rtp(end, server, codec, None),
                Format::Rtp(codec),
                Part {
                    call_number,
                    turn,
                    turns: 2,
                },
            )
        };
        let lines = vec![
            (Party::Caller, join(caller, for_caller, Codec::Opus, 0)),
            (Party::Specialist, join(callee, for_callee, Codec::Pcmu, 1)),
        ];
        Ok(Call {
            lines,
            ..Call::default()
        })
    }

    /// Returns the media address in the reply's SDP.
    async fn exchange(&self, request: &str) -> Result<SocketAddr> {
        self.control
            .send(format!("{} {request}", rand::random::<u64>()).as_bytes())
            .await?;
        let mut buffer = [0; 4096];
        let length =
            tokio::time::timeout(Duration::from_secs(10), self.control.recv(&mut buffer)).await??;
        let reply = String::from_utf8_lossy(&buffer[..length]);
        media_address(&reply).with_context(|| format!("rtpengine said {reply}"))
    }
}

fn bencode(text: &str) -> String {
    format!("{}:{text}", text.len())
}
