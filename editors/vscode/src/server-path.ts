// Finds the server's program, never inside a workspace that the user has not trusted.
import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";

function isProgram(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

/** Where the server starts, and where relative paths to it start. */
export function workingDirectory(): string {
  const folder = vscode.workspace.isTrusted ? vscode.workspace.workspaceFolders?.[0] : undefined;
  return folder?.uri.fsPath ?? homedir();
}

/** Throws an error that tells the user what to do. */
export function findServer(): string {
  // VS Code leaves out the workspace's value until the workspace is trusted.
  const configured = vscode.workspace.getConfiguration("heatline").get<string>("serverPath") || "heatline-ls";
  // An editor started from a desktop menu often lacks cargo's folder on its PATH.
  const folders = [...(process.env.PATH ?? "").split(path.delimiter), path.join(homedir(), ".cargo", "bin")];
  const candidates = configured.includes("/")
    ? [path.resolve(workingDirectory(), configured.replace(/^~(?=\/)/, homedir()))]
    : folders.filter((folder) => path.isAbsolute(folder)).map((folder) => path.join(folder, configured));
  const found = candidates.find(isProgram);
  if (found === undefined) {
    throw new Error(
      `Cannot run ${configured}. Run "cargo install --locked --path ." in heatline's repository, or set heatline.serverPath.`,
    );
  }
  return found;
}
