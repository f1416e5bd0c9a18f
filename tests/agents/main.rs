//! Agents, assets and recordings: first in virtual time, then on the real server with real peers.

#[path = "../support/mod.rs"]
mod support;

mod assets;
mod audio_files;
mod call;
mod clearing;
mod consults;
mod dialects;
mod dialing;
mod examples;
mod mock_model;
mod native;
mod openai_adapter;
mod pipecat;
mod pipecat_tools;
mod playout;
mod recorder;
mod rig;
mod tls;
