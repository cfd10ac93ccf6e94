//! Carrying out `terminal_use`.

mod commands;
pub mod files;
mod ports;
mod worktree;

use kube::ResourceExt;
use rigs_verbs::terminal::Terminal;
use serde_json::json;

use crate::Chokepoint;
use crate::chokepoint::Intent;
use crate::pass::Pass;
use crate::refusal::{Code, Refusal};
use crate::target::Target;
use crate::verbs::{Done, PATIENCE};

impl Chokepoint {
    pub(crate) async fn carry_out(&self, pass: &Pass, action: Terminal, intent: &Intent) -> Result<Done, Refusal> {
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
