//! One SIP dialog tied to one engine session: whichever ends first ends the other, once.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, pending};
use rsipstack::dialog::dialog::{
    Dialog, DialogState, DialogStateReceiver, TerminatedReason, TransactionHandle,
};
use rsipstack::dialog::invite_dialog::InviteDialog;
use rsipstack::sip::prelude::HeadersExt;
use rsipstack::sip::{Method, Request, StatusCode};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::timeout;

use super::{Trunk, allow_header, sdp_headers};
use crate::client::ClientError;
use crate::controller::engine::{Signal, Watch};

/// Long enough for five tries over UDP.
const PROBE_TIMEOUT: Duration = Duration::from_secs(8);

/// Why a line ends.
pub(super) enum End {
    /// The engine's session is over, so the phone must be told.
    SessionOver,
    /// The engine must be told too, with this evidence.
    Because(Value),
}

impl End {
    pub(super) fn disconnected(reason: &str) -> Self {
        Self::Because(json!({"disconnect_reason": reason}))
    }

    pub(super) fn unusable_sdp(error: &ClientError) -> Self {
        tracing::warn!(%error, "could not use the phone's SDP");
        Self::Because(json!({
            "sip_status_code": 488,
            "sip_status": "Not Acceptable Here",
            "disconnect_reason": "unusable_sdp",
        }))
    }
}

pub struct Line {
    pub(super) trunk: Arc<Trunk>,
    pub(super) session_id: String,
    signals: Watch,
    closing: watch::Receiver<bool>,
    /// The CSeq of an INVITE that we answered with an offer: its ACK holds the answer.
    answer_due_in_ack: Option<u32>,
    /// Completes if the phone turns out to be gone.
    probe: BoxFuture<'static, ()>,
}

impl Line {
    /// Creates the engine's session from `request`, and returns the SDP for the phone.
    pub async fn open(
        trunk: &Arc<Trunk>,
        session_id: &str,
        mut request: Value,
    ) -> Result<(Self, String), ClientError> {
        let line = Self {
            trunk: trunk.clone(),
            session_id: session_id.to_owned(),
            signals: trunk.engine.watch(&[session_id]).await?,
            closing: trunk.closing.subscribe(),
            answer_due_in_ack: None,
            probe: pending().boxed(),
        };
        request["session_id"] = session_id.into();
        request["answered"] = false.into();
        if request.get("sdp").is_none() && trunk.config.sip.srtp() {
            request["srtp"] = true.into();
        }
        let created = trunk.engine.api.post("/v1/rtp/sessions", request).await;
        if let Err(ClientError::Unreachable(_)) = created {
            // Only the reply may have been lost, and a ringing session is never reaped.
            let (engine, id) = (trunk.engine.clone(), session_id.to_owned());
            tokio::spawn(async move { engine.hang_up(&id, json!({})).await });
        }
        Ok((
            line,
            created?["sdp"].as_str().unwrap_or_default().to_owned(),
        ))
    }

    /// Waits for the end that comes from our side. Safe to cancel.
    pub(super) async fn ended_here(&mut self, dialog: Option<&InviteDialog>) -> End {
        loop {
            tokio::select! {
                signal = self.signals.next() => match (signal, dialog) {
                    (Signal::SessionEnded { .. }, _) => return End::SessionOver,
                    (Signal::Lost, _) => return End::disconnected("engine_lost"),
                    (Signal::MediaStalled, Some(dialog)) => self.probe = phone_gone(dialog.clone()).boxed(),
                    (Signal::MediaResumed, _) => self.probe = pending().boxed(),
                    _ => {}
                },
                () = &mut self.probe => return End::disconnected("phone_gone"),
                _ = self.closing.wait_for(|closing| *closing) => return End::disconnected("controller_shutdown"),
            }
        }
    }

    /// Serves an answered dialog to its end. `awaits_ack`: the session counts as answered from the first ACK.
    pub(super) async fn talk(
        &mut self,
        dialog: &InviteDialog,
        states: &mut DialogStateReceiver,
        mut awaits_ack: bool,
    ) -> End {
        loop {
            let state = tokio::select! {
                end = self.ended_here(Some(dialog)) => return end,
                state = states.recv() => state,
            };
            match state {
                Some(DialogState::Updated(_, request, handle)) => {
                    follow_contact(dialog, &request);
                    self.renegotiate(&request, handle).await;
                }
                Some(DialogState::Options(_, _, handle)) => {
                    let _gone = handle
                        .respond(StatusCode::OK, Some(vec![allow_header()]), None)
                        .await;
                }
                Some(DialogState::Confirmed(..)) => {
                    if let Err(error) = self.take_answer_from_ack(dialog).await {
                        return End::unusable_sdp(&error);
                    }
                    if std::mem::take(&mut awaits_ack)
                        && self
                            .trunk
                            .engine
                            .mark_answered(&self.session_id)
                            .await
                            .is_err()
                    {
                        return End::disconnected("engine_lost");
                    }
                }
                Some(DialogState::Terminated(
                    _,
                    TerminatedReason::UacBye | TerminatedReason::UasBye,
                )) => {
                    return End::disconnected("sip_bye");
                }
                Some(DialogState::Terminated(_, TerminatedReason::UacCancel)) => {
                    return End::disconnected("sip_cancel");
                }
                Some(DialogState::Terminated(..)) | None => return End::disconnected("sip_error"),
                Some(_) => {}
            }
        }
    }

    /// A re-INVITE or UPDATE. If the engine refuses it, the call goes on as it was.
    async fn renegotiate(&mut self, request: &Request, handle: TransactionHandle) {
        if request.method == Method::Update && request.body.is_empty() {
            let _gone = handle.reply(StatusCode::OK).await;
            return;
        }
        let _gone = match self
            .trunk
            .engine
            .negotiate(&self.session_id, "offer", &request.body)
            .await
        {
            Ok(sdp) => {
                self.expect_answer_unless_offered(request);
                handle
                    .respond(StatusCode::OK, sdp_headers(), Some(sdp.into_bytes()))
                    .await
            }
            Err(error) => {
                tracing::warn!(%error, "refused a re-INVITE");
                handle.reply(StatusCode::NotAcceptableHere).await
            }
        };
    }

    pub(super) fn expect_answer_unless_offered(&mut self, invite: &Request) {
        if invite.body.is_empty() {
            self.answer_due_in_ack = sequence_number(invite);
        }
    }

    async fn take_answer_from_ack(&mut self, dialog: &InviteDialog) -> Result<(), ClientError> {
        if let Some(ack) = dialog.last_remote_ack()
            && self
                .answer_due_in_ack
                .take_if(|due| Some(*due) == sequence_number(&ack))
                .is_some()
        {
            self.trunk
                .engine
                .negotiate(&self.session_id, "answer", &ack.body)
                .await?;
        }
        Ok(())
    }

    /// The one way out. Neither side waits for the other, since either may be dead.
    pub(super) async fn close(self, end: End, tell_phone: impl Future<Output = ()>) {
        let (engine, session_id) = (self.trunk.engine.clone(), self.session_id.clone());
        let tell_engine = async {
            match end {
                End::SessionOver => tracing::info!("the session ended; hanging up the phone"),
                End::Because(evidence) => {
                    tracing::info!(%evidence, "the call ended");
                    engine.hang_up(&session_id, evidence).await;
                }
            }
        };
        tokio::join!(tell_engine, tell_phone);
    }
}

/// Sends a BYE unless the dialog is over already, and forgets the dialog.
pub(super) async fn say_bye(trunk: &Trunk, dialog: &InviteDialog) {
    let state = dialog.state();
    if (state.is_confirmed() || state.waiting_ack())
        && let Err(error) = dialog.bye().await
    {
        tracing::warn!(%error, "could not send the BYE");
    }
    trunk.dialogs.remove_dialog(&dialog.id());
}

/// Silence may be hold, mute or a pause, so ask. These answers end a dialog (RFC 3261 12.2.1.2).
async fn phone_gone(dialog: InviteDialog) {
    let alive = match timeout(PROBE_TIMEOUT, dialog.request(Method::Options, None, None)).await {
        Ok(Ok(Some(response))) => !matches!(response.status_code.code(), 408 | 481),
        // Not sent, because the dialog is not confirmed yet.
        Ok(Ok(None)) => true,
        Ok(Err(_)) | Err(_) => false,
    };
    if alive {
        pending::<()>().await;
    }
}

/// A re-INVITE or UPDATE may move the far end, and our BYE must follow it.
fn follow_contact(dialog: &InviteDialog, request: &Request) {
    if let Some(contact) = request.typed_contact_headers().unwrap_or_default().pop() {
        Dialog::Invite(dialog.clone())
            .set_remote_target(contact.uri, request.contact_header().ok().cloned());
    }
}

fn sequence_number(request: &Request) -> Option<u32> {
    request.cseq_header().and_then(|header| header.seq()).ok()
}
