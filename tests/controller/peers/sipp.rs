//! SIPp, and the steps that its scenarios are made of.

use std::net::SocketAddr;
use std::process::Command;

use tempfile::TempDir;

use super::{free_ports, loopback};
use crate::support::{Process, wait_until};

/// Where Debian's sip-tester package keeps the recordings that the stock scenario plays.
pub const RECORDINGS: &str = "/usr/share/sip-tester";

pub struct Sipp {
    process: Process,
    pub address: SocketAddr,
    folder: TempDir,
}

impl Sipp {
    /// Takes one call through `steps`. `transport` is SIPp's `u1` or `t1`.
    pub async fn answering(transport: &str, steps: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let scenario = format!(
            "<?xml version=\"1.0\"?>\n<scenario name=\"test\">\n{}</scenario>\n",
            steps.concat()
        );
        std::fs::write(folder.path().join("scenario.xml"), scenario).unwrap();
        let sipp = Self::run(
            folder,
            &["-sf", "scenario.xml", "-t", transport, "-rtp_echo", "-aa"],
        );
        // It announces nothing, and a trial bind could take the port from under it.
        let table = if transport == "t1" {
            "/proc/net/tcp"
        } else {
            "/proc/net/udp"
        };
        let socket = format!(":{:04X} 00000000:0000", sipp.address.port());
        wait_until("SIPp to listen", async || {
            std::fs::read_to_string(table).unwrap().contains(&socket)
        })
        .await;
        sipp
    }

    /// Places the stock `uac_pcap` call. Playing a capture takes a raw socket: root, or CAP_NET_RAW on sipp.
    pub fn playing_stock_call(to: SocketAddr) -> Self {
        let folder = TempDir::new().unwrap();
        std::os::unix::fs::symlink(RECORDINGS, folder.path().join("pcap")).unwrap();
        Self::run(folder, &["-sn", "uac_pcap", &to.to_string()])
    }

    fn run(folder: TempDir, arguments: &[&str]) -> Self {
        let port = free_ports();
        let process = Process::spawn(
            Command::new("sipp")
                .current_dir(folder.path())
                .args([
                    "-i",
                    "127.0.0.1",
                    "-bind_local",
                    "-mi",
                    "127.0.0.1",
                    "-ci",
                    "127.0.0.1",
                ])
                .args([
                    "-p",
                    &port.to_string(),
                    "-cp",
                    &(port + 1).to_string(),
                    "-mp",
                    &(port + 2).to_string(),
                ])
                .args([
                    "-m",
                    "1",
                    "-max_socket",
                    "50",
                    "-nostdin",
                    "-trace_msg",
                    "-message_file",
                    "messages",
                ])
                .args(arguments),
        );
        Self {
            process,
            address: loopback(port),
            folder,
        }
    }

    /// Every SIP message so far, in both directions.
    pub fn messages(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("messages")).unwrap_or_default()
    }

    pub async fn logs(&self, text: &str) {
        wait_until(text, async || self.messages().contains(text)).await;
    }

    /// Waits for the scenario to end, with nothing missing or unexpected.
    pub async fn passes(&mut self) {
        let status = self.process.exit().await;
        assert!(status.success(), "SIPp: {status}\n{}", self.messages());
    }
}

/// Keeps what later steps need of the INVITE.
pub const TAKE_INVITE: &str = r#"<recv request="INVITE" rrs="true"><action>
<ereg regexp=".*" search_in="hdr" header="From:" assign_to="from"/>
<ereg regexp=".*" search_in="hdr" header="CSeq:" assign_to="cseq"/>
<log message="[$from] [$cseq]"/>
</action></recv>
"#;
pub const TAKE_ACK: &str = "<recv request=\"ACK\"/>\n";
pub const PAUSE: &str = "<pause milliseconds=\"600\"/>\n";

const SDP: &str = "Content-Type: application/sdp\nContent-Length: [len]\n\n\
    v=0\no=- 1 1 IN IP4 [local_ip]\ns=-\nc=IN IP4 [media_ip]\nt=0 0\nm=audio [media_port] RTP/AVP 0\n";

/// A response to the INVITE. `status` may be followed by header lines.
pub fn respond(status: &str) -> String {
    let body = if status.starts_with("200") {
        SDP
    } else {
        "Content-Length: 0\n"
    };
    send(&format!(
        "SIP/2.0 {status}\n[last_Via:]\n[last_From:]\n[last_To:];tag=sipp\n[last_Call-ID:]\nCSeq:[$cseq]\n\
         Contact: <sip:[local_ip]:[local_port];transport=[transport]>\n{body}"
    ))
}

/// Takes a BYE or a CANCEL, and accepts it.
pub fn accept(method: &str) -> String {
    let ok = "SIP/2.0 200 OK\n[last_Via:]\n[last_From:]\n[last_To:]\n[last_Call-ID:]\n[last_CSeq:]\nContent-Length: 0\n";
    format!("<recv request=\"{method}\"/>\n{}", send(ok))
}

pub fn hang_up() -> String {
    let bye = "BYE [next_url] SIP/2.0\nVia: SIP/2.0/[transport] [local_ip]:[local_port];branch=[branch]\n\
        From: <sip:4000@[local_ip]:[local_port]>;tag=sipp\nTo:[$from]\n[last_Call-ID:]\nCSeq: 1 BYE\n\
        Max-Forwards: 70\nContent-Length: 0\n";
    format!("{}<recv response=\"200\"/>\n", send(bye))
}

fn send(message: &str) -> String {
    format!("<send><![CDATA[\n{message}\n]]></send>\n")
}
