//! Carrying out `browser_use`. The browser driver does all of it but the moving of files.

mod files;

use rigs_qemu::Lease;
use rigs_verbs::browser::Browser;

use crate::Chokepoint;
use crate::pass::Pass;
use crate::refusal::{Code, Refusal};
use crate::screen::{explained, has_none};
use crate::verbs::Done;

impl Chokepoint {
    pub(crate) async fn use_browser(&self, pass: &Pass, mut action: Browser) -> Result<Done, Refusal> {
        if let Browser::Upload { paths, name, text, .. } = &mut action {
            *paths = Some(self.stage(pass, paths.take(), name.take(), text.take()).await?);
        }
        let acting = async |lease: &Lease| {
            let (browser, setting) = lease.browser(&pass.rig.spec).ok_or_else(has_none)?;
            explained(browser.act(&setting, &action).await, lease).await
        };
        let mut outcome = pass.throughout(acting).await.map_err(|refusal| with_advice(refusal, &action))?;
        if let Browser::Downloads { name: Some(name) } = &action {
            files::show_download(pass, name, &mut outcome).await?;
        }
        Ok(outcome.into())
    }
}

fn with_advice(mut refusal: Refusal, action: &Browser) -> Refusal {
    if let (Code::Failed, Browser::Navigate { url, .. }) = (refusal.code, action)
        && ["//localhost", "//127.0.0.1"].iter().any(|host| url.0.contains(host))
    {
        refusal.message += "; localhost is the terminal of this browser's conversation, where a server must listen";
    }
    refusal
}
