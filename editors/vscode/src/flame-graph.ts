// The flame graph's panel. A click on a frame leads to its source.
import * as vscode from "vscode";
import { jump, toLocation } from "./navigation.ts";
import type { FlameGraph } from "./protocol.ts";

export class FlameGraphPanel implements vscode.Disposable {
  private panel: vscode.WebviewPanel | undefined;
  private graph: FlameGraph | undefined;

  constructor(private readonly extension: vscode.Uri) {}

  show(graph: FlameGraph): void {
    this.graph = graph;
    this.panel ??= this.create();
    this.panel.title = `Flame Graph: ${graph.title}`;
    this.panel.reveal();
    void this.panel.webview.postMessage(graph.svg);
  }

  private create(): vscode.WebviewPanel {
    const panel = vscode.window.createWebviewPanel("heatline.flameGraph", "Flame Graph", vscode.ViewColumn.Beside, {
      enableScripts: true,
      enableFindWidget: true,
      localResourceRoots: ["dist", "media"].map((folder) => vscode.Uri.joinPath(this.extension, folder)),
    });
    const { webview } = panel;
    const resource = (path: string) => webview.asWebviewUri(vscode.Uri.joinPath(this.extension, path));
    // The image travels as a message and never as markup, so no name in it can become part of the page.
    webview.html = `<!doctype html>
      <html lang="en">
        <meta http-equiv="Content-Security-Policy"
          content="default-src 'none'; style-src ${webview.cspSource}; script-src ${webview.cspSource}">
        <link rel="stylesheet" href="${resource("media/flame-graph.css")}">
        <header>
          <input type="search" placeholder="Search" aria-label="Search">
          <span>Click for the source. Right-click to zoom, Escape to zoom out.</span>
          <strong></strong>
        </header>
        <main></main>
        <script src="${resource("dist/flame-graph.js")}"></script>
      </html>`;
    webview.onDidReceiveMessage(async (message: "ready" | number) => {
      if (message === "ready") {
        await webview.postMessage(this.graph?.svg);
        return;
      }
      const link = this.graph?.links[message];
      if (link) {
        await jump(toLocation(link));
      } else {
        vscode.window.setStatusBarMessage("This frame has no source", 3000);
      }
    });
    panel.onDidDispose(() => {
      this.panel = undefined;
      this.graph = undefined;
    });
    return panel;
  }

  dispose(): void {
    this.panel?.dispose();
  }
}
