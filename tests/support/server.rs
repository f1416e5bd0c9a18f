//! The built `media-proxy serve`, on free loopback ports.

use std::process::Command;

use media_proxy::client::{EngineClient, session_path};
use serde_json::{Value, json};

use super::{Events, Process};

pub const API_KEY: &str = "test-key-6f1c0a94d27be8355a1f90c3";

/// The built program, with none of the settings that the developer's shell may hold.
pub fn media_proxy() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_media-proxy"));
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("MEDIA_PROXY_") {
            command.env_remove(name);
        }
    }
    command
}

pub struct Server {
    /// Has the pid and stderr, and takes signals.
    pub process: Process,
    pub url: String,
    pub api: EngineClient,
    /// Every event since the start.
    pub events: Events,
}

impl Server {
    pub async fn start() -> Self {
        Self::start_with(&[], &[]).await
    }

    /// The defaults are set in the environment, so both `flags` and `environment` override them.
    pub async fn start_with(flags: &[&str], environment: &[(&str, &str)]) -> Self {
        let mut process = Process::spawn(
            media_proxy()
                .arg("serve")
                .args(flags)
                .env("MEDIA_PROXY_API_KEY", API_KEY)
                .env("MEDIA_PROXY_LISTEN", "127.0.0.1:0")
                .env("MEDIA_PROXY_WEBRTC_PORT", "0")
                .envs(environment.iter().copied()),
        );
        let url = process.line_after("listening on ").await;
        let api = EngineClient::new(&url, API_KEY);
        let events = Events::collect(&api).await;
        Self {
            process,
            url,
            api,
            events,
        }
    }

    /// A request that must succeed.
    pub async fn post(&self, path: &str, body: Value) -> Value {
        let reply = self.api.post(path, body).await;
        reply.unwrap_or_else(|error| panic!("POST {path}: {error}"))
    }

    pub async fn status(&self, session_id: &str) -> Value {
        self.api.get(&session_path(session_id)).await.unwrap()
    }

    pub async fn link(&self, session_id: &str) -> Value {
        self.post("/v1/webrtc/consult/link", json!({"session_id": session_id}))
            .await
    }

    pub async fn phase(&self, session_id: &str, phase: &str) -> Value {
        let body = json!({"session_id": session_id, "phase": phase});
        self.post("/v1/webrtc/consult/phase", body).await
    }
}
