//! Requests from the trunk: new callers, and requests within a call.

use std::sync::Arc;
use std::time::Duration;

use rsipstack::dialog::dialog::Dialog;
use rsipstack::dialog::invite_dialog::InviteDialog;
use rsipstack::sip::prelude::{HeadersExt, ToTypedHeader};
use rsipstack::sip::{Header, Method, Request, StatusCode};
use rsipstack::transaction::TransactionReceiver;
use rsipstack::transaction::transaction::Transaction;
use serde_json::{Map, Value, json};
use tracing::Instrument;

use super::line::{End, say_bye};
use super::{Line, Trunk, allow_header, new_session_id, sdp_headers};
use crate::controller::config::Agent;

/// A request can overtake the 200 or ACK that confirms its dialog, which another task is handling.
const CONFIRMATION_TIME: Duration = Duration::from_millis(200);
/// Keeps a caller's metadata well inside the engine's limit.
const MAX_HEADER_BYTES: usize = 2048;

impl Trunk {
    pub(super) async fn serve(self: Arc<Self>, mut requests: TransactionReceiver) {
        while let Some(transaction) = requests.recv().await {
            let trunk = self.clone();
            tokio::spawn(async move {
                if let Err(error) = trunk.dispatch(transaction).await {
                    tracing::warn!(error = error.to_string(), "could not serve a SIP request");
                }
            });
        }
    }

    async fn dispatch(self: Arc<Self>, mut transaction: Transaction) -> rsipstack::Result<()> {
        let request = &transaction.original;
        let in_dialog = request.to_header()?.tag()?.is_some();
        let (status, header) = match (request.method, &self.config.inbound) {
            (Method::Invite | Method::Bye | Method::Update | Method::Options, _) if in_dialog => {
                return self.continue_dialog(transaction).await;
            }
            (Method::Invite, None) => {
                tracing::warn!("refused an incoming call: the config has no [inbound] agent");
                (StatusCode::Forbidden, allow_header())
            }
            (Method::Invite, Some(inbound)) => match request.header_value("Require") {
                Some(extensions) => (
                    StatusCode::BadExtension,
                    Header::Unsupported(extensions.into()),
                ),
                None => {
                    let session_id = new_session_id();
                    let span = tracing::info_span!("caller", session_id);
                    return self
                        .answer(transaction, &session_id, &inbound.agent)
                        .instrument(span)
                        .await;
                }
            },
            (Method::Options, _) if self.engine.is_connected() => (StatusCode::OK, allow_header()),
            (Method::Options, _) => (StatusCode::ServiceUnavailable, allow_header()),
            (Method::Bye | Method::Update, _) => {
                (StatusCode::CallTransactionDoesNotExist, allow_header())
            }
            _ => (StatusCode::MethodNotAllowed, allow_header()),
        };
        transaction.reply_with(status, vec![header], None).await
    }

    async fn continue_dialog(&self, mut transaction: Transaction) -> rsipstack::Result<()> {
        let is_confirmed = |dialog: &InviteDialog| dialog.state().is_confirmed();
        if !self
            .dialog_of(&transaction)
            .is_some_and(|dialog| is_confirmed(&dialog))
        {
            tokio::time::sleep(CONFIRMATION_TIME).await;
        }
        let is_bye = transaction.original.method == Method::Bye;
        match self.dialog_of(&transaction) {
            Some(mut dialog)
                if is_confirmed(&dialog) || (is_bye && dialog.state().waiting_ack()) =>
            {
                dialog.handle(&mut transaction).await
            }
            Some(dialog) if !dialog.state().is_terminated() => {
                transaction.reply(StatusCode::RequestPending).await
            }
            _ => {
                transaction
                    .reply(StatusCode::CallTransactionDoesNotExist)
                    .await
            }
        }
    }

    fn dialog_of(&self, transaction: &Transaction) -> Option<InviteDialog> {
        match self.dialogs.match_dialog(transaction) {
            Some(Dialog::Invite(dialog)) => Some(dialog),
            _ => None,
        }
    }

    /// Runs a caller's call from its INVITE to its end.
    async fn answer(
        self: &Arc<Self>,
        mut transaction: Transaction,
        session_id: &str,
        agent: &Agent,
    ) -> rsipstack::Result<()> {
        let (sender, mut states) = self.dialogs.new_dialog_state_channel();
        let (credential, contact) = (
            self.config.sip.credential(),
            Some(self.contact(self.address())),
        );
        let Ok(dialog) =
            self.dialogs
                .get_or_create_server_invite(&transaction, sender, credential, contact)
        else {
            return transaction.reply(StatusCode::BadRequest).await;
        };
        let invite = transaction.original.clone();
        // Sends our responses, and sees a CANCEL that comes while the agent is connecting.
        let mut driven = dialog.clone();
        tokio::spawn(async move { driven.handle(&mut transaction).await });

        let (mut line, sdp) = match self.open_line(&invite, session_id, agent).await {
            Ok(opened) => opened,
            Err(status) => {
                self.dialogs.remove_dialog(&dialog.id());
                return dialog.reject(Some(status), None);
            }
        };
        line.expect_answer_unless_offered(&invite);
        let end = match dialog.accept(sdp_headers(), Some(sdp.into_bytes())) {
            Ok(()) => line.talk(&dialog, &mut states, true).await,
            Err(_) => End::disconnected("sip_cancel"),
        };
        line.close(end, say_bye(self, &dialog)).await;
        Ok(())
    }

    async fn open_line(
        self: &Arc<Self>,
        invite: &Request,
        session_id: &str,
        agent: &Agent,
    ) -> Result<(Line, String), StatusCode> {
        if *self.closing.borrow() {
            return Err(StatusCode::ServiceUnavailable);
        }
        let from = invite.from_header().and_then(|header| header.typed());
        let from = from
            .as_ref()
            .ok()
            .and_then(|from| from.uri.user())
            .unwrap_or_default();
        let to = invite.uri.user().unwrap_or_default();
        tracing::info!(from, to, "incoming call");
        let parameters = [
            ("role", "agent"),
            ("session_id", session_id),
            ("from", from),
            ("to", to),
        ];
        let mut request = json!({
            "agent": agent.with_parameters(parameters),
            "metadata": {"from": from, "to": to, "headers": custom_headers(invite)},
        });
        if !invite.body.is_empty() {
            let offer = String::from_utf8_lossy(&invite.body);
            if self.config.sip.srtp() && !offer.contains("a=crypto:") {
                tracing::warn!(
                    "refused an incoming call without SRTP; `sip.srtp = false` allows it"
                );
                return Err(StatusCode::NotAcceptableHere);
            }
            request["sdp"] = offer.into();
        }
        Line::open(self, session_id, request)
            .await
            .map_err(|error| {
                tracing::warn!(%error, "refused an incoming call");
                match error.status() {
                    Some(400 | 413) => StatusCode::NotAcceptableHere,
                    _ => StatusCode::ServiceUnavailable,
                }
            })
    }
}

/// The `X-` headers, by lower-case name, for conditions to test.
fn custom_headers(invite: &Request) -> Map<String, Value> {
    let mut bytes = 0;
    (invite.headers.iter())
        .map(|header| (header.name().to_ascii_lowercase(), header.value()))
        .filter(|(name, _)| name.starts_with("x-"))
        .take_while(|(name, value)| {
            bytes += name.len() + value.len();
            bytes <= MAX_HEADER_BYTES
        })
        .map(|(name, value)| (name, value.into()))
        .collect()
}
