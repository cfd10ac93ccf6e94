//! Carrying out `terminal_use`: one action or a batch, from its JSON to its answer.

mod commands;
mod files;
mod ports;
mod worktree;

use std::time::Duration;

use kube::ResourceExt;
use rigs_access::Principal;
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
struct Done {
    /// For a model: it stands alone, and what came from the rig is fenced.
    text: String,
    fields: Value,
}

impl Chokepoint {
    pub(crate) async fn use_terminal(&self, who: &Principal, target: &Target, sent: &Value) -> Result<Value, Refusal> {
        let action = match Terminal::parse(sent) {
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
        let intent = Intent::of(&action, sent);
        let target = match (&action, target) {
            (Terminal::Fetch {}, Target::Named(named)) => match self.fetch_if_closed(who, named, &intent).await? {
                Ok(answer) => return Ok(answer),
                Err(live) => &Target::Named(live),
            },
            _ => target,
        };
        let pass = self.pass(who, target, &intent, PATIENCE).await?;
        let done = self.carry_out(&pass, action, &intent).await;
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
                (fields["ok"], fields["seq"], fields["rig"]) =
                    (json!(true), json!(pass.seq), json!(pass.rig.name_any()));
                fields["text"] = (notes + &text).into();
                if !notices.is_empty() {
                    fields["notice"] = notices.join("\n").into();
                }
                Ok(fields)
            }
            Err(refusal) => Err(Refusal { seq: Some(pass.seq), message: notes + &refusal.message, ..refusal }),
        }
    }

    /// Stops at the first action that fails, and at a command that exits with another status than 0.
    pub(crate) async fn use_terminal_in_turn(&self, who: &Principal, target: &Target, batch: &[Value]) -> Vec<Value> {
        let mut answers = Vec::new();
        for action in batch {
            let answer = self.use_terminal(who, target, action).await.unwrap_or_else(|refusal| refusal.to_json());
            let failed = answer["ok"] != true
                || action["action"] == "exec" && answer["exitCode"].as_u64().is_some_and(|code| code != 0);
            answers.push(answer);
            if failed {
                break;
            }
        }
        answers
    }

    async fn carry_out(&self, pass: &Pass, action: Terminal, intent: &Intent) -> Result<Done, Refusal> {
        match action {
            Terminal::Exec { command, cwd, env, user, stdin, timeout, background } => {
                let shell = rigs_protocol::exec::Exec::new(["/bin/sh", "-c", &command.0]);
                let exec = rigs_protocol::exec::Exec {
                    cwd,
                    user,
                    env: env.unwrap_or_default().0,
                    timeout: timeout.map(Into::into),
                    ..shell
                };
                match (background.unwrap_or(false), stdin) {
                    (true, Some(_)) => Err(Code::InvalidAction
                        .because("`stdin` cannot go to a `background` command; redirect it from a file")),
                    (true, None) => commands::detach(pass, exec).await,
                    (false, stdin) => commands::run(pass, exec, stdin).await,
                }
            }
            Terminal::ProcessOutput { id, offset } => commands::output(pass, id, offset.unwrap_or(0)).await,
            Terminal::ProcessKill { id } => commands::kill(pass, id).await,
            Terminal::ReadFile { path, offset, limit } => {
                files::read_lines(pass, &path, offset.unwrap_or(1).max(1), limit).await
            }
            Terminal::WriteFile { path, content } => files::create(pass, &path, &content.0).await,
            Terminal::EditFile { path, old, new, all } => {
                files::edit(pass, &path, &old.0, &new.0, all.unwrap_or(false)).await
            }
            Terminal::ListPorts {} => self.list_ports(pass).await,
            Terminal::CopyToRig { path, to, destination } => {
                let other = Target::Named(crate::target::Named {
                    rig: to,
                    workspace: pass.rig.namespace().unwrap_or_default(),
                });
                if self
                    .locate(&pass.who, &other)
                    .await?
                    .is_some_and(|rig| rig.spec.conversation != pass.rig.spec.conversation)
                {
                    return Err(Code::Denied.because("`to` must be a rig of the same conversation"));
                }
                let source = files::start_packing(pass, &path).await?;
                // The guardrails have been applied to this action once already.
                let arrival = Intent {
                    classes: &[],
                    redacted: json!({"from": pass.rig.name_any(), "path": destination}),
                    ..intent.clone()
                };
                let receiver = self.pass(&pass.who, &other, &arrival, PATIENCE).await?;
                self.pass_mark_on(&pass.rig, &receiver.rig)?;
                files::copy(source, &path, &receiver, destination.as_deref().unwrap_or(".")).await
            }
            Terminal::Sync {} => self.sync(pass).await,
            Terminal::Fetch {} => self.fetch(pass).await,
        }
    }
}
