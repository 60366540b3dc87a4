// Real VS Code: code-server on loopback with the packaged extension installed, seen through Chromium.
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { createInterface } from "node:readline";
import { type Browser, type BrowserContextOptions, chromium } from "playwright-core";
import { TIMEOUT_MS, Workbench } from "./workbench.ts";

export const repository = path.resolve(import.meta.dirname, "../../..");

const quietSettings = {
  "telemetry.telemetryLevel": "off",
  "extensions.autoCheckUpdates": false,
  "extensions.ignoreRecommendations": true,
  "chat.disableAIFeatures": true,
  "git.enabled": false,
  "files.autoSave": "off",
  "workbench.startupEditor": "none",
  "workbench.tips.enabled": false,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "editor.quickSuggestions": { other: "off" },
  "editor.minimap.enabled": false,
  "editor.stickyScroll.enabled": false,
  "terminal.integrated.gpuAcceleration": "off",
  "security.workspace.trust.startupPrompt": "never",
};

export class Editor {
  private readonly home = fs.mkdtempSync(path.join(tmpdir(), "heatline-vscode-"));
  private server: ChildProcess | undefined;
  private browser: Browser | undefined;
  private address = "";

  /** With `askForTrust`, every workspace starts out untrusted. */
  async start({ askForTrust = false, settings = {} } = {}): Promise<void> {
    const [data, extensions] = [path.join(this.home, "data"), path.join(this.home, "extensions")];
    fs.mkdirSync(path.join(data, "User"), { recursive: true });
    fs.writeFileSync(path.join(data, "User/settings.json"), JSON.stringify({ ...quietSettings, ...settings }));
    // VSCODE_CLI keeps this PATH, which a login shell's would replace.
    const env: NodeJS.ProcessEnv = { ...process.env, VSCODE_CLI: "1", EXTENSIONS_GALLERY: "{}" };
    for (const kind of ["CONFIG", "DATA", "CACHE"]) {
      env[`XDG_${kind}_HOME`] = path.join(this.home, kind);
    }
    const folders = ["--user-data-dir", data, "--extensions-dir", extensions];
    const extension = path.join(repository, "editors/vscode/heatline.vsix");
    execFileSync("code-server", [...folders, "--install-extension", extension], { env, stdio: "pipe" });

    const flags = ["--bind-addr=127.0.0.1:0", "--auth=none", "--disable-telemetry", "--disable-update-check"];
    flags.push("--disable-proxy", "--reconnection-grace-time=1", ...(askForTrust ? [] : ["--disable-workspace-trust"]));
    // In a process group of its own, so that stop() ends its children too.
    const server = spawn("code-server", [...folders, ...flags], {
      env,
      detached: true,
      stdio: ["ignore", "pipe", "ignore"],
    });
    this.server = server;
    this.address = await new Promise((resolve, reject) => {
      server.once("exit", () => reject(new Error("code-server ended")));
      createInterface(server.stdout).on("line", (line) => {
        const address = /listening on (http:\S+)/.exec(line)?.[1];
        if (address) {
          resolve(address);
        }
      });
    });

    this.browser = await chromium.launch({
      executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
      args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    });
  }

  /** A new workspace with the files of a folder of the repository. They get one time, so that no source looks edited. */
  workspace(folder: string): string {
    const workspace = path.join(fs.mkdtempSync(path.join(this.home, "workspace-")), path.basename(folder));
    fs.mkdirSync(workspace);
    // Snapshots are kept by build id, so an earlier test's would apply to this copy of the same program.
    fs.rmSync(path.join(this.home, "CACHE/heatline"), { recursive: true, force: true, maxRetries: 5 });
    const time = new Date("2024-01-01");
    for (const name of fs.readdirSync(path.join(repository, folder))) {
      if (name === "perf.data" || !name.endsWith(".data")) {
        fs.copyFileSync(path.join(repository, folder, name), path.join(workspace, name));
        fs.utimesSync(path.join(workspace, name), time, time);
      }
    }
    return workspace;
  }

  /** Opens a window on a workspace and one of its files. */
  async open(workspace: string, file: string, screen: BrowserContextOptions = {}): Promise<Workbench> {
    if (this.browser === undefined) {
      throw new Error("The editor has not started");
    }
    const page = await this.browser.newPage({ viewport: { width: 1500, height: 1100 }, ...screen });
    page.setDefaultTimeout(TIMEOUT_MS);
    const payload = JSON.stringify([
      ["openFile", `vscode-remote://${new URL(this.address).host}${path.join(workspace, file)}`],
    ]);
    await page.goto(`${this.address}?${new URLSearchParams({ folder: workspace, payload })}`);
    await page.locator(".view-line").first().waitFor();
    return new Workbench(page);
  }

  async stop(): Promise<void> {
    await this.browser?.close();
    if (this.server?.pid !== undefined && this.server.exitCode === null) {
      process.kill(-this.server.pid, "SIGKILL");
      await once(this.server, "exit");
    }
    fs.rmSync(this.home, { recursive: true, force: true, maxRetries: 5 });
  }
}
