//! A call out to a specialist.

use std::time::Duration;

use rsipstack::dialog::dialog::{DialogState, DialogStateReceiver};
use rsipstack::dialog::invitation::{InviteAsyncResult, InviteOption};
use rsipstack::dialog::invite_dialog::InviteDialog;
use rsipstack::sip::prelude::HeadersExt;
use rsipstack::sip::{Header, Response, StatusCode};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::line::{End, say_bye};
use super::{Line, Trunk, allow_header, sip_uri};
use crate::controller::engine::as_evidence;
use crate::controller::policy::DialTarget;

/// How long a cancelled INVITE may go without its final response (RFC 3261 9.1).
const CANCEL_TIMEOUT: Duration = Duration::from_secs(32);

/// An INVITE that has been sent.
struct Invite {
    dialog: InviteDialog,
    states: DialogStateReceiver,
    /// Yields the final response; `None` once that has been read.
    transaction: Option<JoinHandle<InviteAsyncResult>>,
}

impl Line {
    /// Runs the call from its INVITE to its end. `answered` fires when someone picks up.
    pub async fn dial(mut self, target: DialTarget, offer: String, answered: oneshot::Sender<()>) {
        let trunk = self.trunk.clone();
        let sent = tokio::select! {
            biased;
            end = self.ended_here(None) => Err(end),
            sent = Invite::send(&trunk, target, offer) => sent.map_err(trunk_failed),
        };
        let mut invite = match sent {
            Ok(invite) => invite,
            Err(end) => return self.close(end, async {}).await,
        };
        let end = match self.ring(&mut invite).await {
            Ok(()) => {
                let _consult_over = answered.send(());
                self.talk(&invite.dialog, &mut invite.states, false).await
            }
            Err(end) => end,
        };
        self.close(end, invite.hang_up(&trunk)).await;
    }

    async fn ring(&mut self, invite: &mut Invite) -> Result<(), End> {
        let (engine, session_id) = (self.trunk.engine.clone(), self.session_id.clone());
        let mut has_early_media = false;
        // States queue in order, so those of the answered call are left for `talk`.
        loop {
            let transaction = invite.transaction.as_mut().expect("unread while it rings");
            let finished = tokio::select! {
                biased;
                end = self.ended_here(None) => return Err(end),
                Some(state) = invite.states.recv() => match state {
                    DialogState::Early(_, early) if !early.body.is_empty() => {
                        // A bad early SDP is not fatal: the 200 may come from another fork.
                        has_early_media |= engine.negotiate(&session_id, "answer", &early.body).await.is_ok();
                        continue;
                    }
                    DialogState::Confirmed(..) => invite.transaction.as_mut().expect("still unread").await,
                    _ => continue,
                },
                finished = transaction => finished,
            };
            invite.transaction = None;
            let response = match finished {
                Ok(Ok((_, Some(response)))) => response,
                Ok(Err(error)) => return Err(trunk_failed(error.into())),
                _ => {
                    return Err(trunk_failed(anyhow::anyhow!(
                        "the INVITE got no final response"
                    )));
                }
            };
            if response.status_code != StatusCode::OK {
                return Err(rejected(&response));
            }
            if !(response.body.is_empty() && has_early_media) {
                let answer = engine
                    .negotiate(&session_id, "answer", &response.body)
                    .await;
                answer.map_err(|error| End::unusable_sdp(&error))?;
            }
            return Ok(());
        }
    }
}

impl Invite {
    async fn send(trunk: &Trunk, target: DialTarget, offer: String) -> anyhow::Result<Self> {
        let sip = &trunk.config.sip;
        let route = trunk.connection.reach_trunk().await?;
        let custom = target
            .headers
            .iter()
            .map(|(name, value)| Header::Other(name.clone(), value.clone()));
        // A trunk that authenticates looks for the account in its own domain.
        let credential = sip.credential();
        let own_domain = if credential.is_some() {
            sip.trunk.0.clone()
        } else {
            trunk.address().into()
        };
        let options = InviteOption {
            caller: sip_uri(sip.caller_id(), own_domain),
            callee: trunk.routable_uri(&target.number, sip.trunk.0.clone()),
            destination: Some(route.destination),
            contact: trunk.contact(route.contact),
            offer: Some(offer.into_bytes()),
            headers: Some(custom.chain([allow_header()]).collect()),
            credential,
            ..InviteOption::default()
        };
        tracing::info!(number = target.number, "dialling");
        let (sender, states) = trunk.dialogs.new_dialog_state_channel();
        let (dialog, transaction) = trunk.dialogs.do_invite_async(options, sender)?;
        Ok(Self {
            dialog,
            states,
            transaction: Some(transaction),
        })
    }

    /// CANCEL while it rings, BYE once it is answered. The SIP stack sends the BYE for a 200 that crosses the CANCEL.
    async fn hang_up(self, trunk: &Trunk) {
        if let Some(mut transaction) = self.transaction {
            let cancelled = async {
                // Refused or lost, the INVITE's own final response still settles it.
                let dialog = self.dialog.clone();
                tokio::spawn(async move { dialog.cancel().await });
                (&mut transaction).await
            };
            if timeout(CANCEL_TIMEOUT, cancelled).await.is_err() {
                transaction.abort();
            }
        }
        say_bye(trunk, &self.dialog).await;
    }
}

fn rejected(response: &Response) -> End {
    let status = &response.status_code;
    let mut evidence = json!({
        "sip_status_code": status.code(),
        "sip_status": as_evidence(response.wire_reason.as_deref().unwrap_or(status.text())),
    });
    if let Some(reason) = response.header_value("Reason") {
        evidence["reason"] = as_evidence(&reason).into();
    }
    End::Because(evidence)
}

/// RFC 3261 8.1.3.1 counts a transport failure as a 503.
fn trunk_failed(error: anyhow::Error) -> End {
    let cause = format!("{error:#}");
    tracing::warn!(cause, "cannot reach the trunk");
    End::Because(json!({
        "sip_status_code": 503,
        "sip_status": "Service Unavailable",
        "disconnect_reason": "trunk_unreachable",
        "reason": as_evidence(&cause),
    }))
}
