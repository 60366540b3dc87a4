//! The methods that the server has, and where each is handled.

use std::sync::Arc;

use lsp_types::*;
use serde_json::Value;
use tower_lsp::jsonrpc::Result;
use tower_lsp::{ClientSocket, LanguageServer, LspService};

use crate::protocol::{CommandInfo, CompleteParams, DocumentParams, HotSpot, Marks, Status};
use crate::requests::{
    call_hierarchy, code_actions, code_lens, hot_spots, hover, inlay_hints, marks, symbols,
};
use crate::server::Server;
use crate::{commands, updates};

pub(crate) const WITHOUT_PARAMETERS: [&str; 5] =
    ["shutdown", "exit", "heatline/status", "heatline/hotSpots", "heatline/commands"];

pub(crate) struct Backend(Arc<Server>);

pub(crate) fn service() -> (LspService<Backend>, ClientSocket) {
    LspService::build(|client| Backend(Arc::new(Server::new(client))))
        .custom_method("heatline/status", Backend::status)
        .custom_method("heatline/marks", Backend::marks)
        .custom_method("heatline/lineCosts", Backend::line_costs)
        .custom_method("heatline/hotSpots", Backend::hot_spots)
        .custom_method("heatline/commands", Backend::commands)
        .custom_method("heatline/completeCommand", Backend::complete_command)
        .finish()
}

impl Backend {
    async fn status(&self) -> Result<Status> {
        Ok(self.0.state().status.clone())
    }

    async fn marks(&self, params: DocumentParams) -> Result<Marks> {
        Ok(marks::marks(&self.0, params).await)
    }

    async fn line_costs(&self, params: DocumentParams) -> Result<Vec<marks::MeasuredLine>> {
        Ok(marks::line_costs(&self.0, params).await)
    }

    async fn hot_spots(&self) -> Result<Vec<HotSpot>> {
        Ok(hot_spots::hot_spots(&self.0).await.unwrap_or_default())
    }

    async fn commands(&self) -> Result<Vec<CommandInfo>> {
        Ok(commands::list())
    }

    async fn complete_command(&self, params: CompleteParams) -> Result<Vec<String>> {
        Ok(commands::complete(&self.0, &params.command).await)
    }
}

fn capabilities(server: &Server) -> ServerCapabilities {
    let commands = commands::list().into_iter().map(|it| it.command.to_owned()).collect();
    ServerCapabilities {
        text_document_sync: Some(TextDocumentSyncCapability::Options(TextDocumentSyncOptions {
            open_close: Some(true),
            change: Some(TextDocumentSyncKind::INCREMENTAL),
            ..Default::default()
        })),
        inlay_hint_provider: Some(OneOf::Left(true)),
        code_lens_provider: Some(CodeLensOptions { resolve_provider: Some(false) }),
        hover_provider: Some(true.into()),
        call_hierarchy_provider: Some(true.into()),
        workspace_symbol_provider: Some(OneOf::Left(true)),
        // They are how other editors run a command at the cursor. Ours have keys and menus.
        code_action_provider: (!server.state().abilities.is_native).then_some(true.into()),
        execute_command_provider: Some(ExecuteCommandOptions { commands, ..Default::default() }),
        workspace: Some(WorkspaceServerCapabilities {
            workspace_folders: Some(WorkspaceFoldersServerCapabilities {
                supported: Some(true),
                change_notifications: Some(OneOf::Left(true)),
            }),
            file_operations: None,
        }),
        ..Default::default()
    }
}

#[tower_lsp::async_trait]
impl LanguageServer for Backend {
    async fn initialize(&self, params: InitializeParams) -> Result<InitializeResult> {
        self.0.state().initialize(params);
        drop(self.0.show_wanted());
        Ok(InitializeResult {
            capabilities: capabilities(&self.0),
            server_info: Some(ServerInfo {
                name: "heatline".into(),
                version: Some(env!("CARGO_PKG_VERSION").into()),
            }),
        })
    }

    async fn initialized(&self, _: InitializedParams) {
        tokio::spawn(updates::follow(self.0.clone()));
    }

    async fn shutdown(&self) -> Result<()> {
        Ok(())
    }

    async fn did_open(&self, params: DidOpenTextDocumentParams) {
        self.0.state().open(params.text_document);
    }

    async fn did_change(&self, params: DidChangeTextDocumentParams) {
        if let Some(document) = self.0.state().documents.get_mut(&params.text_document.uri) {
            document.change(params.text_document.version, params.content_changes);
        }
    }

    async fn did_close(&self, params: DidCloseTextDocumentParams) {
        self.0.state().documents.remove(&params.text_document.uri);
    }

    async fn did_change_configuration(&self, params: DidChangeConfigurationParams) {
        if let Some(options) = params.settings.get("heatline") {
            self.0.state().configure(options);
            drop(self.0.show_wanted());
            updates::announce(&self.0).await;
        }
    }

    async fn did_change_workspace_folders(&self, params: DidChangeWorkspaceFoldersParams) {
        self.0.state().change_roots(params.event);
        drop(self.0.show_wanted());
    }

    async fn inlay_hint(&self, params: InlayHintParams) -> Result<Option<Vec<InlayHint>>> {
        Ok(Some(inlay_hints::inlay_hints(&self.0, params).await.unwrap_or_default()))
    }

    async fn code_lens(&self, params: CodeLensParams) -> Result<Option<Vec<CodeLens>>> {
        Ok(Some(code_lens::code_lenses(&self.0, params).await.unwrap_or_default()))
    }

    async fn hover(&self, params: HoverParams) -> Result<Option<Hover>> {
        Ok(hover::hover(&self.0, params.text_document_position_params).await)
    }

    async fn code_action(&self, params: CodeActionParams) -> Result<Option<CodeActionResponse>> {
        Ok(code_actions::code_actions(&self.0, params))
    }

    async fn symbol(
        &self,
        params: WorkspaceSymbolParams,
    ) -> Result<Option<Vec<SymbolInformation>>> {
        Ok(symbols::symbols(&self.0, &params.query).await)
    }

    async fn prepare_call_hierarchy(
        &self,
        params: CallHierarchyPrepareParams,
    ) -> Result<Option<Vec<CallHierarchyItem>>> {
        Ok(call_hierarchy::prepare(&self.0, params.text_document_position_params).await)
    }

    async fn incoming_calls(
        &self,
        params: CallHierarchyIncomingCallsParams,
    ) -> Result<Option<Vec<CallHierarchyIncomingCall>>> {
        Ok(call_hierarchy::incoming(&self.0, params.item).await)
    }

    async fn outgoing_calls(
        &self,
        params: CallHierarchyOutgoingCallsParams,
    ) -> Result<Option<Vec<CallHierarchyOutgoingCall>>> {
        Ok(call_hierarchy::outgoing(&self.0, params.item).await)
    }

    async fn execute_command(&self, params: ExecuteCommandParams) -> Result<Option<Value>> {
        commands::execute(&self.0, &params.command, params.arguments).await?;
        Ok(None)
    }
}
