//! Carrying out the desktop's and the phones' verbs, and what they share with the browser's.

use std::path::Path;

use rigs_crds::RigSpec;
use rigs_mobile::Deed;
use rigs_qemu::Lease;
use rigs_verbs::Outcome;
use rigs_verbs::computer::Computer;
use rigs_verbs::error::{Error, Fault};

use crate::pass::Pass;
use crate::refusal::{Code, Refusal};
use crate::verbs::Done;

pub async fn use_computer(pass: &Pass, action: Computer) -> Result<Done, Refusal> {
    let acting = async |lease: &Lease| {
        let (desktop, helper) = lease.desktop(&pass.rig.spec).ok_or_else(has_none)?;
        explained(desktop.act(&helper, &action).await, lease).await
    };
    pass.throughout(acting).await.map(Done::from)
}

pub async fn use_phone(pass: &Pass, deed: Deed<'_>) -> Result<Done, Refusal> {
    let (phone, worktree) = (pass.phone().ok_or_else(has_none)?, pass.rig.spec.worktree.as_ref());
    let acting = async { phone.act(deed, worktree.map(|it| Path::new(&it.path))).await.map_err(refusal_for) };
    pass.unless_taken(acting).await.map(Done::from)
}

/// Lets go of whatever the last actions have left pressed.
pub async fn release_input(lease: &Lease, spec: &RigSpec) {
    if let Some((browser, setting)) = lease.browser(spec) {
        let _ = browser.release_input(&setting).await;
    } else if let Some((desktop, helper)) = lease.desktop(spec) {
        let _ = desktop.release_input(&helper).await;
    }
}

impl From<Outcome> for Done {
    fn from(outcome: Outcome) -> Self {
        Self { text: outcome.text(), fields: outcome.fields.into() }
    }
}

pub fn has_none() -> Refusal {
    Code::Unsupported.because("this rig has no screen")
}

pub async fn explained<T>(outcome: Result<T, Error>, lease: &Lease) -> Result<T, Refusal> {
    match outcome {
        Err(error) if error.fault == Fault::Lost => Err(refusal_for(error).quoting(lease.explain_loss().await)),
        outcome => outcome.map_err(refusal_for),
    }
}

fn refusal_for(error: Error) -> Refusal {
    let code = match error.fault {
        Fault::Invalid => Code::InvalidAction,
        Fault::Denied => Code::Denied,
        Fault::Unsupported => Code::Unsupported,
        Fault::Timeout => Code::Timeout,
        Fault::Failed | Fault::Protocol => Code::Failed,
        Fault::Lost => Code::Unavailable,
    };
    code.because(error.message).quoting(error.quoted)
}
