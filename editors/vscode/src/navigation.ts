// Going to a place in the source, directly or through a list.
import * as vscode from "vscode";
import type * as lsp from "vscode-languageclient/node";
import { withoutIcons } from "./plain-text.ts";
import type { Locations } from "./protocol.ts";

export function toLocation({ uri, range: { start } }: lsp.Location): vscode.Location {
  return new vscode.Location(vscode.Uri.parse(uri), new vscode.Position(start.line, start.character));
}

/** The column that shows source files, so that a jump covers neither the assembly nor the flame graph. */
function sourceColumn(uri: vscode.Uri): vscode.ViewColumn {
  const { activeTextEditor, visibleTextEditors } = vscode.window;
  const sources = [activeTextEditor, ...visibleTextEditors].filter((editor) => editor?.document.uri.scheme === "file");
  const editor = sources.find((source) => source?.document.uri.fsPath === uri.fsPath) ?? sources[0];
  return editor?.viewColumn ?? vscode.ViewColumn.One;
}

export async function jump({ uri, range }: vscode.Location, preserveFocus = false): Promise<void> {
  const options = { selection: range, viewColumn: sourceColumn(uri), preserveFocus };
  await vscode.commands.executeCommand("vscode.open", uri, options);
}

/** Previews each location as the user moves through the list, and goes back if they choose none. */
export async function pickLocation({ title, items }: Locations): Promise<void> {
  const editor = vscode.window.activeTextEditor;
  const origin = editor && new vscode.Location(editor.document.uri, editor.selection);
  const choices = items.map((item) => {
    const location = toLocation(item.location);
    const place = `${vscode.workspace.asRelativePath(location.uri)}:${location.range.start.line + 1}`;
    return { label: withoutIcons(item.label), description: withoutIcons(place), location };
  });
  const choice = await vscode.window.showQuickPick(choices, {
    title,
    matchOnDescription: true,
    onDidSelectItem: (item) => jump((item as (typeof choices)[number]).location, true),
  });
  const destination = choice?.location ?? origin;
  if (destination) {
    await jump(destination);
  }
}
