// Forwards commands to the server with the cursor, and offers the server's choices.
import * as vscode from "vscode";
import * as lsp from "vscode-languageclient/node";
import type { LinkedDocuments } from "./linked-documents.ts";
import { withoutIcons } from "./plain-text.ts";
import { type Choices, commandsRequest, type Run } from "./protocol.ts";
import { type Server, showMessage } from "./server.ts";

/** It runs a program from the workspace. */
const RECORD = "heatline.recordAgain";

function isAllowed(command: string): boolean {
  return command !== RECORD || vscode.workspace.isTrusted;
}

export class Commands {
  constructor(
    private readonly server: Server,
    private readonly documents: LinkedDocuments,
  ) {}

  /** Code lenses and choices bring their own argument. A menu passes a URI or a tree item, which is of no use here. */
  async execute(command: string, given?: unknown): Promise<void> {
    if (!isAllowed(command)) {
      return showMessage(lsp.MessageType.Warning, "Recording runs a program, so it needs a trusted workspace.");
    }
    const isArgument = given instanceof Object && !(given instanceof vscode.Uri || given instanceof vscode.TreeItem);
    const argument = { ...this.cursor(), ...(isArgument ? given : {}) };
    const client = await this.client();
    await client?.sendRequest(lsp.ExecuteCommandRequest.type, { command, arguments: [argument] });
  }

  async offer({ title, items }: Omit<Choices, "kind">): Promise<void> {
    const choices = items
      .filter((item) => isAllowed(item.command.command))
      .map((item) => ({
        label: withoutIcons(item.label),
        description: withoutIcons(item.description ?? "") + (item.current ? " $(check)" : ""),
        command: item.command,
      }));
    const choice = await vscode.window.showQuickPick(choices, { title, matchOnDescription: true });
    if (choice) {
      await this.execute(choice.command.command, choice.command.arguments?.[0]);
    }
  }

  async offerAll(): Promise<void> {
    const commands = await (await this.client())?.sendRequest(commandsRequest);
    if (commands) {
      await this.offer({ title: "Heatline", items: commands.map((command) => ({ label: command.title, command })) });
    }
  }

  /** Runs as a task, so that the program can be watched, answered and interrupted, and no shell reads its arguments. */
  async record({ title, argv, cwd }: Run): Promise<void> {
    if (argv === null) {
      const value = await vscode.window.showInputBox({ title, prompt: "The command to record", ignoreFocusOut: true });
      if (value) {
        await this.execute(RECORD, { value });
      }
    } else if (isAllowed(RECORD)) {
      const [program, ...args] = argv;
      const execution = new vscode.ProcessExecution(program, args, { cwd });
      const task = new vscode.Task({ type: "heatline" }, vscode.TaskScope.Workspace, title, "Heatline", execution);
      task.presentationOptions = { clear: true, showReuseMessage: false };
      await vscode.tasks.executeTask(task);
    }
  }

  /** The user may have installed the server since it was last looked for. */
  private async client(): Promise<lsp.LanguageClient | undefined> {
    if ((await this.server.running()) === undefined) {
      await this.server.restart();
    }
    return this.server.running();
  }

  private cursor(): lsp.TextDocumentPositionParams | undefined {
    const editor = vscode.window.activeTextEditor;
    if (editor === undefined) {
      return undefined;
    }
    const { uri, range } =
      this.documents.sourceOf(editor.document, editor.selection.active.line) ??
      new vscode.Location(editor.document.uri, editor.selection.active);
    const position = { line: range.start.line, character: range.start.character };
    return uri.scheme === "file" ? { textDocument: { uri: uri.toString() }, position } : undefined;
  }
}
