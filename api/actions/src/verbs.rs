//! What the verbs of all surfaces share: one action or a batch, from its JSON to its answer.

use std::time::Duration;

use kube::ResourceExt;
use rigs_access::Principal;
use rigs_crds::Surface;
use rigs_mobile::Deed;
use rigs_verbs::phone::{Android, Ios};
use rigs_verbs::terminal::Terminal;
use rigs_verbs::{Effect, Verbs};
use serde_json::{Value, json};

use crate::Chokepoint;
use crate::chokepoint::Intent;
use crate::pass::Pass;
use crate::refusal::{Code, Refusal};
use crate::target::Target;

/// Long enough for an image to be built. The caller can hang up sooner.
pub const PATIENCE: Duration = Duration::from_secs(15 * 60);
pub const BATCH_LIMIT: usize = 100;

/// A verb's result.
pub struct Done {
    /// For a model: it stands alone, and what came from the rig is fenced.
    pub text: String,
    pub fields: Value,
}

impl Chokepoint {
    pub(crate) async fn act(&self, who: &Principal, target: &Target, sent: &Value) -> Result<Value, Refusal> {
        match self.surface_of(target).await? {
            // That is how a download gets to the terminal.
            Surface::Browser if sent["action"] != "copy_to_rig" => {
                let (action, pass) = self.admit(who, target, sent).await?;
                return answer(&pass, self.use_browser(&pass, action).await);
            }
            // A desktop has a terminal's verbs too.
            Surface::Computer if !Terminal::has_verb(&sent["action"]) => {
                let (action, pass) = self.admit(who, target, sent).await?;
                return answer(&pass, crate::screen::use_computer(&pass, action).await);
            }
            Surface::Android => return self.use_phone::<Android>(who, target, sent).await,
            Surface::Ios => return self.use_phone::<Ios>(who, target, sent).await,
            _ => {}
        }
        let (action, intent) = self.understand(who, target, sent).await?;
        let target = match (&action, target) {
            (Terminal::Fetch {}, Target::Named(named)) => match self.fetch_if_closed(who, named, &intent).await? {
                Ok(answer) => return Ok(answer),
                Err(live) => &Target::Named(live),
            },
            _ => target,
        };
        let pass = self.pass(who, target, &intent, PATIENCE).await?;
        answer(&pass, self.carry_out(&pass, action, &intent).await)
    }

    async fn use_phone<V: Verbs>(&self, who: &Principal, target: &Target, sent: &Value) -> Result<Value, Refusal>
    where
        for<'a> &'a V: Into<Deed<'a>>,
    {
        let (action, pass) = self.admit::<V>(who, target, sent).await?;
        answer(&pass, crate::screen::use_phone(&pass, (&action).into()).await)
    }

    /// Stops at the first action that fails, and at a command that exits with another status than 0.
    pub(crate) async fn act_in_turn(&self, who: &Principal, target: &Target, batch: &[Value]) -> Vec<Value> {
        let mut answers = Vec::new();
        for action in batch {
            let answer = self.act(who, target, action).await.unwrap_or_else(|refusal| refusal.to_json());
            let failed = answer["ok"] != true
                || ["exec", "shell", "spawn"].iter().any(|verb| action["action"] == *verb)
                    && answer["exitCode"].as_u64().is_some_and(|code| code != 0);
            answers.push(answer);
            if failed {
                break;
            }
        }
        answers
    }

    async fn surface_of(&self, target: &Target) -> Result<Surface, Refusal> {
        match target {
            // A surface never changes, so a record from a moment ago spares each action a read.
            Target::Named(named) => match self.controllers.surface_of(&named.workspace, &named.rig) {
                Some(surface) => Ok(surface),
                None => Ok(self.find(named).await?.map(|rig| rig.spec.surface).unwrap_or_default()),
            },
            Target::Reused(_, wish) => Ok(wish.surface),
        }
    }

    async fn admit<V: Verbs>(&self, who: &Principal, target: &Target, sent: &Value) -> Result<(V, Pass), Refusal> {
        let (action, intent) = self.understand(who, target, sent).await?;
        Ok((action, self.pass(who, target, &intent, PATIENCE).await?))
    }

    async fn understand<V: Verbs>(
        &self,
        who: &Principal,
        target: &Target,
        sent: &Value,
    ) -> Result<(V, Intent), Refusal> {
        let action = match V::parse(sent) {
            Ok(action) => action,
            Err(complaint) => {
                let (refusal, intent) =
                    (Code::InvalidAction.because(complaint), Intent::plain("invalid", Effect::Observes));
                return Err(match self.locate(who, target).await {
                    Ok(Some(rig)) => self.record_refusal(who, &rig, &intent, refusal).await,
                    _ => refusal,
                });
            }
        };
        let mut intent = Intent::of(&action, sent);
        // Hashes of single characters would spell out a password that is entered one at a time.
        if let Some(typed) = action.typed().filter(|typed| typed.chars().nth(1).is_some()) {
            let hash = ring::hmac::sign(&self.key, &[b"typed\0", typed.as_bytes()].concat());
            intent.redacted["text"]["hash"] = hex::encode(&hash.as_ref()[..16]).into();
        }
        Ok((action, intent))
    }
}

fn answer(pass: &Pass, done: Result<Done, Refusal>) -> Result<Value, Refusal> {
    let (mut notices, refusals) = (pass.notices(), pass.refusals());
    let mut notes: String = notices.iter().map(|notice| format!("Note: {notice}.\n")).collect();
    if let Some(refusals) = refusals {
        // The guest chose the names in it.
        let fenced = rigs_verbs::fence::around(&refusals);
        notes += &format!("Note: connections were refused. To ask for a host, use rig_request_access.\n{fenced}\n");
        notices.push(refusals);
    }
    match done {
        Ok(Done { text, mut fields }) => {
            (fields["ok"], fields["seq"], fields["rig"]) = (json!(true), json!(pass.seq), json!(pass.rig.name_any()));
            fields["text"] = (notes + &text).into();
            if !notices.is_empty() {
                fields["notice"] = notices.join("\n").into();
            }
            Ok(fields)
        }
        Err(refusal) => Err(Refusal { seq: Some(pass.seq), message: notes + &refusal.message, ..refusal }),
    }
}
