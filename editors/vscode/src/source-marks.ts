// Keeps the marks of every visible source file fresh.
import { setImmediate } from "node:timers/promises";
import * as vscode from "vscode";
import type { Decorations } from "./decorations.ts";
import { type Mark, marksRequest } from "./protocol.ts";
import type { Server } from "./server.ts";

export class SourceMarks implements vscode.Disposable {
  private readonly pending = new Map<vscode.TextDocument, vscode.CancellationTokenSource>();
  private readonly subscriptions: vscode.Disposable;
  private hidden = false;

  constructor(
    private readonly server: Server,
    private readonly decorations: Decorations,
  ) {
    this.subscriptions = vscode.Disposable.from(
      server.onStatus(() => this.refreshAll()),
      vscode.window.onDidChangeVisibleTextEditors(() => this.refreshAll()),
      vscode.workspace.onDidChangeTextDocument(({ document }) => this.refresh(document)),
    );
  }

  toggle(): void {
    this.hidden = !this.hidden;
    this.refreshAll();
  }

  refreshAll(): void {
    for (const document of new Set(vscode.window.visibleTextEditors.map((editor) => editor.document))) {
      void this.refresh(document);
    }
  }

  private async refresh(document: vscode.TextDocument): Promise<void> {
    const editors = () => vscode.window.visibleTextEditors.filter((editor) => editor.document === document);
    if (document.uri.scheme !== "file" || editors().length === 0) {
      return;
    }
    this.pending.get(document)?.cancel();
    const request = new vscode.CancellationTokenSource();
    this.pending.set(document, request);
    const marks = await this.fetch(document, request.token);
    // Each edit asks again, so an answer that nothing has cancelled is for the present text.
    if (!request.token.isCancellationRequested) {
      this.pending.delete(document);
      for (const editor of editors()) {
        this.decorations.paint(editor, marks);
      }
    }
    request.dispose();
  }

  private async fetch(document: vscode.TextDocument, token: vscode.CancellationToken): Promise<Mark[]> {
    // The client library must first send the edit that caused this request.
    await setImmediate();
    const client = await this.server.running();
    if (client === undefined || this.hidden || token.isCancellationRequested) {
      return [];
    }
    try {
      const textDocument = client.code2ProtocolConverter.asTextDocumentIdentifier(document);
      return (await client.sendRequest(marksRequest, { textDocument }, token)).marks;
    } catch (error) {
      if (!token.isCancellationRequested) {
        client.error("Cannot get the marks", error, false);
      }
      return [];
    }
  }

  dispose(): void {
    this.subscriptions.dispose();
  }
}
