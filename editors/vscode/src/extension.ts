// Wires the views to the server.
import * as vscode from "vscode";
import { Commands } from "./commands.ts";
import { Decorations } from "./decorations.ts";
import { FlameGraphPanel } from "./flame-graph.ts";
import { createHotSpots } from "./hot-spots.ts";
import { LinkedDocuments } from "./linked-documents.ts";
import { jump, pickLocation, toLocation } from "./navigation.ts";
import { Server } from "./server.ts";
import { SourceMarks } from "./source-marks.ts";
import { createStatusBar } from "./status-bar.ts";

let runningServer: Server | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const server = new Server();
  const decorations = new Decorations();
  const marks = new SourceMarks(server, decorations);
  const documents = new LinkedDocuments(decorations);
  const flameGraph = new FlameGraphPanel(context.extensionUri);
  const commands = new Commands(server, documents);

  const ownCommands: Record<string, () => unknown> = {
    "heatline.showMenu": () => commands.offerAll(),
    "heatline.toggle": () => marks.toggle(),
    "heatline.restart": () => server.restart(),
  };
  const declared: { command: string }[] = context.extension.packageJSON.contributes.commands;

  context.subscriptions.push(
    decorations,
    marks,
    documents,
    flameGraph,
    createStatusBar(server),
    createHotSpots(server),
    ...declared.map(({ command }) =>
      vscode.commands.registerCommand(command, ownCommands[command] ?? ((given) => commands.execute(command, given))),
    ),
    server.onShow((content) => {
      switch (content.kind) {
        case "pick":
          return commands.offer(content);
        case "jump":
          return jump(toLocation(content.location));
        case "locations":
          return pickLocation(content);
        case "document":
          return documents.open(content);
        case "flameGraph":
          return flameGraph.show(content);
        case "run":
          return commands.record(content);
      }
    }),
    vscode.workspace.onDidGrantWorkspaceTrust(() => server.restart()),
    vscode.workspace.onDidChangeWorkspaceFolders(() => server.restart()),
    vscode.workspace.onDidChangeConfiguration(async (change) => {
      if (change.affectsConfiguration("heatline")) {
        decorations.applySettings();
        marks.refreshAll();
        documents.paint();
        await (change.affectsConfiguration("heatline.serverPath") ? server.restart() : server.sendOptions());
      }
    }),
  );
  runningServer = server;
  void server.restart();
}

export async function deactivate(): Promise<void> {
  await runningServer?.stop();
}
