//! The native agent and the browser page in `examples/`, run as their README says.

use futures_util::{SinkExt, StreamExt};
use media_proxy::agent::dialect::Message;
use media_proxy::probe::{ScriptedAgent, Voice};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use crate::call::{AGENT_HZ, CALLER_HZ, dial_in, heard_ms, hears, script};
use crate::support::{
    API_KEY, Browser, BrowserCaller, BrowserKind, Process, Server, eventually, wait_for, wait_until,
};

#[tokio::test]
async fn the_native_agent_chimes_echoes_and_hangs_up_on_a_key() {
    let server = Server::start().await;
    let mut agent = Process::spawn(script("examples/native_agent.py").args(["--port", "0"]));
    let fields = json!({"agent": {"url": agent.line_after("listening on ").await}});
    let (phone, _) = dial_in(&server, Voice::Tone(CALLER_HZ), fields.clone()).await;
    hears(&phone.headset, CALLER_HZ).await;
    assert!(heard_ms(&phone.headset, 880.0) > 200, "no chime");

    let browser = BrowserCaller::open(BrowserKind::Chromium, CALLER_HZ).await;
    let id = browser.call(&server.api, fields).await;
    wait_until("the echo", async || browser.hears(CALLER_HZ).await).await;
    browser.press("#").await;
    assert_eq!(
        server.events.wait("session_end", &id).await["reason"],
        "hangup"
    );
    assert!(
        agent.stdout().contains("'from': 'caller'"),
        "{}",
        agent.stdout()
    );
}

/// A Chromium tab, driven through its DevTools socket.
struct Tab(WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Tab {
    async fn of(browser: &Browser, http: &reqwest::Client) -> Self {
        let url = wait_for("Chromium's tab", async || {
            let (address, _) = browser.devtools()?;
            let list = http.get(format!("http://{address}/json/list"));
            let targets: Vec<Value> = list.send().await.ok()?.json().await.ok()?;
            let page = targets
                .iter()
                .find(|target| target["title"] == "Call an agent")?;
            Some(page["webSocketDebuggerUrl"].as_str()?.to_owned())
        })
        .await;
        Self(tokio_tungstenite::connect_async(url).await.unwrap().0)
    }

    /// Evaluates `expression` until it is true.
    async fn until(&mut self, expression: &str) {
        let params = json!({"expression": expression, "awaitPromise": true});
        let request = json!({"id": 1, "method": "Runtime.evaluate", "params": params}).to_string();
        eventually(async || {
            self.0.send(Message::text(&request)).await.unwrap();
            let reply: Value =
                serde_json::from_slice(&self.0.next().await.unwrap().unwrap().into_data()).unwrap();
            (reply["result"]["result"]["value"] == true)
                .then_some(())
                .ok_or(format!("{expression} gave {reply}"))
        })
        .await;
    }
}

const CLICK: &str = "(button => button.onclick && !button.disabled && !button.click())(document.querySelector('button'))";
const SHOWS_ENDED: &str = "document.querySelector('output').value === 'Ended'";
const LOUDEST_HZ: &str = "(async () => {
    const context = new AudioContext(), speaker = document.querySelector('audio');
    const analyser = new AnalyserNode(context), levels = new Float32Array(analyser.frequencyBinCount);
    if (speaker.srcObject && !speaker.paused) context.createMediaStreamSource(speaker.srcObject).connect(analyser);
    await new Promise(done => setTimeout(done, 300));
    analyser.getFloatFrequencyData(levels);
    context.close();
    return levels.indexOf(Math.max(...levels)) * context.sampleRate / analyser.fftSize;
})()";

#[tokio::test]
async fn the_browser_page_calls_through_its_back_end_and_either_side_can_hang_up() {
    let server = Server::start().await;
    let agent = ScriptedAgent::start(Voice::Tone(AGENT_HZ)).await.unwrap();
    let settings = [
        ("MEDIA_PROXY_API_KEY", API_KEY),
        ("MEDIA_PROXY_URL", &server.url),
        ("AGENT_URL", &agent.url()),
        ("PORT", "0"),
    ];
    let mut back_end = Process::spawn(script("examples/browser/server.mjs").envs(settings));
    let url = back_end.line_after("listening on ").await;
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let from_elsewhere = http
        .post(format!("{url}/call"))
        .header("origin", "http://other.invalid")
        .body("v=0");
    assert_eq!(from_elsewhere.send().await.unwrap().status(), 403);

    let browser = Browser::open(BrowserKind::Chromium, &url);
    let mut tab = Tab::of(&browser, &http).await;
    for (call, reason) in ["peer_closed", "hangup"].into_iter().enumerate() {
        tab.until(CLICK).await;
        tab.until(&format!(
            "{LOUDEST_HZ}.then(hz => Math.abs(hz - {AGENT_HZ}) < 30)"
        ))
        .await;
        let id = agent.events_named("start")[call]["session_id"]
            .as_str()
            .unwrap()
            .to_owned();
        if reason == "hangup" {
            server
                .post("/v1/webrtc/hangup", json!({"session_id": id}))
                .await;
        } else {
            let beeps = async || {
                agent
                    .headset
                    .heard()
                    .iter()
                    .any(|sample| sample.abs() > 0.01)
            };
            wait_until("the fake microphone", beeps).await;
            tab.until(CLICK).await;
        }
        assert_eq!(
            server.events.wait("session_end", &id).await["reason"],
            reason
        );
        tab.until(SHOWS_ENDED).await;
    }
}
