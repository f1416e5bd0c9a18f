//! The task that moves messages between an agent's WebSocket and its line.
//!
//! It has no timer of its own. The media thread wakes it once a frame, and the socket when there is
//! something to read. A socket that cannot be written never stops it reading or feeding the speech ring.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::{Error as WsError, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use super::dialect::Protocol;
use super::port::{AgentLine, ToAgent};
use super::read_buffer::Shrinker;

pub(super) type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// An agent in mid-burst still gets its own audio on time.
const READS_PER_TURN: usize = 32;
/// An agent that gets one thing wrong usually does so fifty times a second.
const MAX_LOGGED_REFUSALS: u32 = 5;

struct Connection {
    socket: Socket,
    protocol: Protocol,
    unflushed: bool,
    /// The libraries above the TCP socket hold no whole message.
    is_drained: bool,
    shrinker: Shrinker,
    logged_refusals: u32,
}

pub(super) async fn run(socket: Socket, protocol: Protocol, mut line: AgentLine) {
    let mut connection = Connection {
        socket,
        protocol,
        unflushed: false,
        is_drained: false,
        shrinker: Shrinker::default(),
        logged_refusals: 0,
    };
    if let Err(reason) = poll_fn(|cx| connection.poll(cx, &mut line)).await {
        connection.protocol.finish(&mut line);
        line.leave(reason);
        tokio::join!(connection.close(None), play_out(&mut line));
    } else {
        connection.close(Some(&mut line)).await;
    }
}

/// Keeps a departed agent's speech flowing until the call lets go of it.
async fn play_out(line: &mut AgentLine) {
    poll_fn(|cx| {
        line.register(cx.waker());
        line.advance();
        if line.is_stopped() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await;
}

impl Connection {
    /// Ready with `Ok` when the call is done with the agent, or with the reason why the agent left.
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        line: &mut AgentLine,
    ) -> Poll<Result<(), &'static str>> {
        line.register(cx.waker());
        if line.is_stopped() {
            return Poll::Ready(Ok(()));
        }
        if line.is_stalled() {
            return Poll::Ready(Err("stalled"));
        }
        line.advance();
        self.read(cx, line, READS_PER_TURN)?;
        self.protocol.keep_up(line);
        if let Poll::Ready(Err(error)) = self.poll_write(cx, line) {
            // What the agent sent just before it went may still be unread.
            self.read(cx, line, usize::MAX)?;
            return Poll::Ready(Err(departure(&error)));
        }
        Poll::Pending
    }

    fn read(
        &mut self,
        cx: &mut Context<'_>,
        line: &mut AgentLine,
        limit: usize,
    ) -> Result<(), &'static str> {
        // Most turns are for writing, and asking the socket is far cheaper than asking the library.
        if self.is_drained
            && self
                .socket
                .get_ref()
                .get_ref()
                .poll_read_ready(cx)
                .is_pending()
        {
            return Ok(());
        }
        self.is_drained = false;
        for _ in 0..limit {
            let Poll::Ready(message) = self.socket.poll_next_unpin(cx) else {
                // Pending can also mean that the task's turn is over, with input still buffered.
                self.is_drained = tokio::task::coop::has_budget_remaining();
                return Ok(());
            };
            match message.transpose().map_err(|error| departure(&error))? {
                None | Some(Message::Close(_)) => return Err("closed"),
                Some(message) => {
                    self.protocol.receive(&message, line);
                    self.shrinker.note(message);
                }
            }
        }
        cx.waker().wake_by_ref();
        Ok(())
    }

    /// Ready once all that the line has to send is with the kernel.
    fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        line: &mut AgentLine,
    ) -> Poll<Result<(), WsError>> {
        loop {
            ready!(self.socket.poll_ready_unpin(cx))?;
            let Some(item) = line.poll() else { break };
            if let ToAgent::Error(why) = &item
                && self.logged_refusals < MAX_LOGGED_REFUSALS
            {
                self.logged_refusals += 1;
                tracing::warn!(why, "refused a message from the agent");
            }
            for message in self.protocol.encode(item) {
                self.socket.start_send_unpin(message)?;
                self.unflushed = true;
            }
        }
        if let Some(ping) = self.shrinker.poll() {
            self.socket.start_send_unpin(ping)?;
            self.unflushed = true;
        }
        if self.unflushed {
            ready!(self.socket.poll_flush_unpin(cx))?;
            self.unflushed = false;
        }
        Poll::Ready(Ok(()))
    }

    /// Sends what is left on `line`, then closes politely if the agent lets it.
    async fn close(mut self, line: Option<&mut AgentLine>) {
        let farewell = async {
            if let Some(line) = line {
                poll_fn(|cx| self.poll_write(cx, line)).await?;
            }
            let normal = CloseFrame {
                code: CloseCode::Normal,
                reason: "".into(),
            };
            let _agent_closed_first = self.socket.close(Some(normal)).await;
            // Closing with unread input would reset the connection and could lose the last messages.
            while self.socket.next().await.transpose()?.is_some() {}
            Ok::<(), WsError>(())
        };
        let _closed_either_way = tokio::time::timeout(CLOSE_TIMEOUT, farewell).await;
    }
}

fn departure(error: &WsError) -> &'static str {
    tracing::debug!(%error, "the agent's socket failed");
    match error {
        WsError::Capacity(_) => "message_too_large",
        WsError::Protocol(ProtocolError::ResetWithoutClosingHandshake) => "connection_lost",
        WsError::Protocol(_) | WsError::Utf8(_) => "protocol_error",
        _ => "connection_lost",
    }
}
