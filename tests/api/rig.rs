//! Steps that these tests share.

use media_proxy::client::ClientError;
use media_proxy::codec::Codec;
use media_proxy::probe::{Phone, Voice};
use serde_json::{Value, json};

use crate::support::{Server, wait_until};

pub const SESSIONS: &str = "/v1/rtp/sessions";
pub const PHASE: &str = "/v1/webrtc/consult/phase";
pub const LINK: &str = "/v1/webrtc/consult/link";
pub const UNLINK: &str = "/v1/webrtc/consult/unlink";

/// A session with nobody on it.
pub async fn open(server: &Server, id: &str) -> Value {
    server
        .post(SESSIONS, json!({"session_id": id, "codec": "pcmu"}))
        .await
}

pub async fn hang_up(server: &Server, id: &str) {
    server
        .post("/v1/rtp/hangup", json!({"session_id": id}))
        .await;
}

/// The status and code of a request that must be refused.
#[track_caller]
pub fn refusal(reply: Result<Value, ClientError>) -> (u16, String) {
    let error = reply.expect_err("it is refused");
    (error.status().unwrap(), error.code().unwrap().to_owned())
}

/// A GET with no key.
pub async fn fetch(server: &Server, path: &str) -> reqwest::Response {
    http()
        .get(format!("{}{path}", server.url))
        .send()
        .await
        .unwrap()
}

pub fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// Two phones, each with a session of its own: `caller` and `specialist`.
pub struct Pair {
    phones: [Phone; 2],
    next_hz: f32,
}

impl Pair {
    pub async fn unlinked(server: &Server, codec: Codec) -> Self {
        let join = async |id: &str| {
            let phone = Phone::bind(codec, Voice::Silent).await.unwrap();
            phone
                .join(&server.api, json!({"session_id": id}))
                .await
                .unwrap();
            phone
        };
        Self {
            phones: [join("caller").await, join("specialist").await],
            next_hz: 500.0,
        }
    }

    pub async fn merged(server: &Server, codec: Codec) -> Self {
        let mut pair = Self::unlinked(server, codec).await;
        pair.merge(server).await;
        pair
    }

    pub async fn merge(&mut self, server: &Server) {
        let link =
            json!({"session_id": "caller", "consult_session_id": "specialist", "phase": "merged"});
        server.post(LINK, link).await;
        self.assert_two_way().await;
    }

    /// Each says a tone that it has not said before, and the other hears it.
    pub async fn assert_two_way(&mut self) {
        let [near, far] = self.phones.each_ref().map(|phone| &phone.headset);
        let (near_hz, far_hz) = (self.next_hz, self.next_hz + 150.0);
        self.next_hz += 300.0;
        near.say(Voice::Tone(near_hz));
        far.say(Voice::Tone(far_hz));
        wait_until("two-way audio", async || {
            near.hears(far_hz) && far.hears(near_hz)
        })
        .await;
    }
}
