//! The protocol's side: what the server offers, and a call's cancellation and progress.

use std::time::Duration;

use anyhow::anyhow;
use rigs_client::Query;
use rigs_crds::{Phase, Rig};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use crate::agent::Agent;
use crate::tools;

const PROGRESS_EVERY: Duration = Duration::from_secs(1);

/// Over HTTP there is no one agent: each request brings its own.
#[derive(Clone)]
pub struct Server(pub Option<Agent>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        #[expect(deprecated, reason = "it is the only way in which the protocol lets a server speak first")]
        let capabilities = ServerCapabilities::builder().enable_tools().enable_logging().build();
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("rigs", env!("CARGO_PKG_VERSION")))
            .with_instructions(tools::instructions())
    }

    /// Clients ask for this when they connect. All that is logged is a takeover, which is always worth telling.
    #[expect(deprecated, reason = "it comes with the capability")]
    async fn set_level(
        &self,
        _: rmcp::model::SetLevelRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::all()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let of_request = || context.extensions.get::<http::request::Parts>()?.extensions.get::<Agent>();
        let agent = self
            .0
            .as_ref()
            .or_else(of_request)
            .ok_or_else(|| ErrorData::internal_error("nobody is authenticated", None))?;
        let work = agent.call(&call.name, call.arguments.unwrap_or_default());
        // Dropping the request hangs up, and the daemon then ends the command.
        let outcome = tokio::select! {
            outcome = work => outcome.ok_or_else(|| ErrorData::invalid_params(format!("there is no tool {:?}", call.name), None))?,
            () = context.ct.cancelled() => Err(anyhow!("cancelled")),
            never = report_progress(agent, &context) => never,
        };
        Ok(match outcome {
            Ok(content) => CallToolResult::success(content),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        }
        .into())
    }
}

/// Also keeps a client that resets its timeout on progress waiting through a long command.
async fn report_progress<Never>(agent: &Agent, context: &RequestContext<RoleServer>) -> Never {
    let Some(token) = context.meta.get_progress_token() else { return std::future::pending().await };
    let mut seconds = 0.0;
    loop {
        tokio::time::sleep(PROGRESS_EVERY).await;
        seconds += PROGRESS_EVERY.as_secs_f64();
        let starting = Query { fields: Some(format!("status.phase={}", Phase::Provisioning)), ..Query::default() };
        let status = agent.rigs().items::<Rig>(&starting).await.unwrap_or_default().pop().and_then(|rig| rig.status);
        let mut progress = ProgressNotificationParam::new(token.clone(), seconds);
        // After a restart the message quotes the guest's console.
        progress.message =
            status.map(|status| match (status.message.lines().next().unwrap_or_default(), status.progress) {
                (step, Some(percent)) => format!("{step} ({percent}%)"),
                (step, None) => step.to_owned(),
            });
        let _ = context.peer.notify_progress(progress).await;
    }
}
