// Runs heatline-ls, and lets the views outlive its restarts.
import * as vscode from "vscode";
import * as lsp from "vscode-languageclient/node";
import { withoutLinks } from "./plain-text.ts";
import { type Shown, type Status, showNotification, statusNotification } from "./protocol.ts";
import { findServer, workingDirectory } from "./server-path.ts";

export type ServerStatus = Omit<Status, "state"> & { state: Status["state"] | "stopped" };

class Client extends lsp.LanguageClient {
  override registerFeature(feature: lsp.StaticFeature | lsp.DynamicFeature<unknown>): void {
    // The extension registers the commands itself, so that they carry the cursor and exist while the server is down.
    if (!("registrationType" in feature && feature.registrationType.method === lsp.ExecuteCommandRequest.method)) {
      super.registerFeature(feature);
    }
  }

  protected override fillInitializeParams(params: lsp.InitializeParams): void {
    super.fillInitializeParams(params);
    params.capabilities.experimental = { heatline: true };
  }
}

/** The settings are the server's options by name; it ignores the others. Inlay hints would repeat the labels. */
function serverOptions(): object {
  const settings = vscode.workspace.getConfiguration().get<{ skid?: boolean }>("heatline");
  return { ...settings, inlayHints: false, skid: settings?.skid === false ? false : null };
}

export function showMessage(type: lsp.MessageType, message: string): void {
  const { showErrorMessage, showWarningMessage, showInformationMessage } = vscode.window;
  const show = [showErrorMessage, showWarningMessage][type - 1] ?? showInformationMessage;
  void show(withoutLinks(message));
}

function stopped(detail: string): ServerStatus {
  return { state: "stopped", text: "heatline", detail, warnings: [] };
}

export class Server {
  private readonly log = vscode.window.createOutputChannel("Heatline", { log: true });
  private readonly statusEmitter = new vscode.EventEmitter<ServerStatus>();
  private readonly showEmitter = new vscode.EventEmitter<Shown>();
  private client: Client | undefined;
  private lifecycle = Promise.resolve();

  readonly onStatus = this.statusEmitter.event;
  readonly onShow = this.showEmitter.event;

  /** The client, once any start that is under way has ended. */
  async running(): Promise<lsp.LanguageClient | undefined> {
    await this.lifecycle;
    return this.client?.isRunning() ? this.client : undefined;
  }

  restart(): Promise<void> {
    this.lifecycle = this.stop()
      .then(() => this.start())
      .catch((error: unknown) => {
        const detail = error instanceof Error ? error.message : String(error);
        this.statusEmitter.fire(stopped(detail));
        showMessage(lsp.MessageType.Warning, detail);
      });
    return this.lifecycle;
  }

  async stop(): Promise<void> {
    const client = await this.running();
    this.client = undefined;
    await client?.dispose().catch((error: unknown) => this.log.warn(`The server did not stop cleanly: ${error}`));
  }

  async sendOptions(): Promise<void> {
    const client = await this.running();
    await client?.sendNotification(lsp.DidChangeConfigurationNotification.type, {
      settings: { heatline: serverOptions() },
    });
  }

  private async start(): Promise<void> {
    const client = new Client(
      "heatline",
      "Heatline",
      { command: findServer(), options: { cwd: workingDirectory() } },
      {
        // A recording may have lines in any language.
        documentSelector: [{ scheme: "file" }],
        initializationOptions: serverOptions,
        outputChannel: this.log,
        revealOutputChannelOn: lsp.RevealOutputChannelOn.Never,
      },
    );
    client.onNotification(statusNotification, (status) => this.statusEmitter.fire(status));
    client.onNotification(showNotification, (content) => this.showEmitter.fire(content));
    client.onDidChangeState(({ newState }) => {
      if (newState === lsp.State.Stopped) {
        this.statusEmitter.fire(stopped("The server has stopped. The Heatline output channel has its log."));
      }
    });
    // Handlers given before the start take the place of the library's own.
    client.onNotification(lsp.ShowMessageNotification.type, ({ type, message }) => showMessage(type, message));
    this.client = client;
    await client.start();
  }
}
