//! MCP on standard input and output, for one client and one conversation.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use rigs_client::{Client, Event, Query};
use rigs_controllers::control_notice;
use rigs_crds::{Conversation, Kind, Rig};
use rmcp::{Peer, RoleServer, ServiceExt};

use crate::agent::Agent;
use crate::server::Server;

/// Serves until the client goes or `stop` resolves. `client` must act as an agent.
pub async fn serve_stdio(client: Client, ends_conversation: bool, stop: impl Future) -> Result<()> {
    let agent = Agent::identify(client).await?;
    let serve = async {
        let running = Server(Some(agent.clone())).serve(rmcp::transport::stdio()).await?;
        let peer = running.peer().clone();
        tokio::select! { quit = running.waiting() => quit.map(drop)?, never = announce_takeovers(&agent, &peer) => never }
        Ok(())
    };
    let outcome = tokio::select! { outcome = serve => outcome, _ = stop => Ok(()) };
    if ends_conversation {
        let conversations = agent.client.without_starting().records(Kind::of::<Conversation>(), Some(&agent.workspace));
        // It is refused while a person holds one of its rigs, who should not lose it. The idle ladder closes that.
        if let Ok(Some(_)) = conversations.delete(&agent.conversation, None).await {
            while let Ok(Some(_)) = conversations.find::<Conversation>(&agent.conversation).await {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        }
    }
    outcome
}

/// The next result says so as well; this reaches a client that is making no call.
async fn announce_takeovers<Never>(agent: &Agent, peer: &Peer<RoleServer>) -> Never {
    let (rigs, mut holders) =
        (Agent { client: agent.client.without_starting(), ..agent.clone() }.rigs(), HashMap::new());
    loop {
        if let Ok(mut watch) = rigs.watch(&Query::default()).await {
            while let Ok(Event::Applied(rig) | Event::Deleted(rig)) = watch.next::<Rig>().await {
                let (name, status) = (rig.metadata.name.unwrap_or_default(), rig.status.unwrap_or_default());
                if holders.insert(name.clone(), status.controlled_by.clone()).flatten() != status.controlled_by
                    && !status.phase.is_final()
                {
                    tell(peer, control_notice(&name, status.controlled_by.as_deref())).await;
                }
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

#[expect(deprecated, reason = "it is the only way in which the protocol lets a server speak first")]
async fn tell(peer: &Peer<RoleServer>, notice: String) {
    use rmcp::model::{LoggingLevel, LoggingMessageNotificationParam};
    let _ =
        peer.notify_logging_message(LoggingMessageNotificationParam::new(LoggingLevel::Notice, notice.into())).await;
}
