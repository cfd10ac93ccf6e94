//! Carrying out `browser_use`. The browser driver does all of it but the moving of files.

mod files;
mod frames;

use rigs_browser::{Fault, Outcome};
use rigs_qemu::Lease;
use rigs_verbs::browser::Browser;

pub use self::frames::frames;
use crate::Chokepoint;
use crate::pass::Pass;
use crate::refusal::{Code, Refusal};
use crate::verbs::Done;

impl Chokepoint {
    pub(crate) async fn use_browser(&self, pass: &Pass, mut action: Browser) -> Result<Done, Refusal> {
        if let Browser::Upload { paths, name, text, .. } = &mut action {
            *paths = Some(self.stage(pass, paths.take(), name.take(), text.take()).await?);
        }
        let acting = async |lease: &Lease| {
            let (browser, setting) = lease.browser(&pass.rig.spec).ok_or_else(not_a_browser)?;
            match browser.act(&setting, &action).await {
                Ok(outcome) => Ok(outcome),
                Err(error) => Err(refusal_for(error, lease).await),
            }
        };
        let mut outcome: Outcome = pass.throughout(acting).await.map_err(|refusal| with_advice(refusal, &action))?;
        if let Browser::Downloads { name: Some(name) } = &action {
            files::show_download(pass, name, &mut outcome).await?;
        }
        let (text, mut fields) = (outcome.text(), serde_json::Value::from(outcome.fields));
        if let Some(picture) = outcome.picture {
            (fields["image"], fields["mimeType"]) = (picture.base64.into(), picture.media_type.into());
        }
        Ok(Done { text, fields })
    }
}

fn not_a_browser() -> Refusal {
    Code::Unsupported.because("this rig is not a browser")
}

async fn refusal_for(error: rigs_browser::Error, lease: &Lease) -> Refusal {
    let code = match error.fault {
        Fault::Invalid => Code::InvalidAction,
        Fault::Unsupported => Code::Unsupported,
        Fault::Timeout => Code::Timeout,
        Fault::Failed | Fault::Protocol => Code::Failed,
        Fault::Lost => return Code::Unavailable.because(error.message).quoting(lease.explain_loss().await),
    };
    code.because(error.message).quoting(error.quoted)
}

fn with_advice(mut refusal: Refusal, action: &Browser) -> Refusal {
    if let (Code::Failed, Browser::Navigate { url, .. }) = (refusal.code, action)
        && ["//localhost", "//127.0.0.1"].iter().any(|host| url.0.contains(host))
    {
        refusal.message += "; localhost is the terminal of this browser's conversation, where a server must listen";
    }
    refusal
}
