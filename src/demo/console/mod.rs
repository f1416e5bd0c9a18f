//! `demo --browser`: a page for making the call yourself, and the back end that holds the key.

mod call;
mod guard;
mod routes;
mod scene;

use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::Mutex;

use crate::client::{EngineClient, EventStream};
use call::Call;

const EVENTS_KEPT: usize = 100;
const CUE_INTERVAL: Duration = Duration::from_millis(100);

/// There is one call at a time: a new one hangs up the last.
struct Console {
    engine: EngineClient,
    call: Option<Call>,
    /// The latest events, each with its number.
    events: VecDeque<(u64, Value)>,
}

type Shared = Arc<Mutex<Console>>;

/// Serves the console until Ctrl-C.
pub async fn serve(engine: EngineClient, port: u16, open_browser: bool) -> anyhow::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
    let url = format!("http://{}/", listener.local_addr()?);
    let events = engine.events(None, None).await?;
    let console = Arc::new(Mutex::new(Console {
        engine,
        call: None,
        events: VecDeque::new(),
    }));
    println!("The console is at {url}\nPress Ctrl-C to stop.");
    if open_browser {
        open(&url);
    }
    tokio::select! {
        result = axum::serve(listener, routes::router(console.clone())) => result?,
        result = tokio::signal::ctrl_c() => result?,
        () = follow(&console, events) => anyhow::bail!("the engine's event stream ended"),
    }
    console.lock().await.end_call().await
}

fn open(url: &str) {
    let opener = if cfg!(target_os = "macos") {
        "open"
    } else {
        "xdg-open"
    };
    let mut command = tokio::process::Command::new(opener);
    // In a group of its own, the browser outlives the Ctrl-C that stops the demo.
    command
        .arg(url)
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    if command.spawn().is_err() {
        println!("Open that address in a browser on this machine.");
    }
}

/// Logs the engine's events, and cues the built-in parties.
async fn follow(console: &Shared, mut events: EventStream) {
    let mut cues = tokio::time::interval(CUE_INTERVAL);
    loop {
        tokio::select! {
            event = events.next() => match event {
                Some(event) => console.lock().await.note(event).await,
                None => return,
            },
            _ = cues.tick() => {
                if let Some(call) = &mut console.lock().await.call {
                    call.keep_talking();
                }
            }
        }
    }
}

impl Console {
    async fn note(&mut self, event: Value) {
        let about_the_caller = self
            .call
            .as_ref()
            .is_some_and(|call| event["session_id"] == call.session_id);
        if about_the_caller
            && event["type"] == "session_end"
            && let Err(error) = self.end_call().await
        {
            tracing::warn!("cannot hang up the specialist: {error}");
        }
        let number = self.events.back().map_or(1, |(last, _)| last + 1);
        self.events.push_back((number, event));
        if self.events.len() > EVENTS_KEPT {
            self.events.pop_front();
        }
    }

    async fn end_call(&mut self) -> anyhow::Result<()> {
        match self.call.take() {
            Some(call) => call.end().await,
            None => Ok(()),
        }
    }
}
