// The recording and event in the status bar. A click opens the menu of commands.
import * as vscode from "vscode";
import { withoutIcons } from "./plain-text.ts";
import type { Server } from "./server.ts";

const icons = { loading: "loading~spin", ready: "flame", empty: "flame", error: "warning", stopped: "warning" };

export function createStatusBar(server: Server): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Left);
  item.name = "Heatline";
  const subscription = server.onStatus((status) => {
    void vscode.commands.executeCommand("setContext", "heatline.state", status.state);
    item.text = `$(${icons[status.state]}) ${withoutIcons(status.text)}`;
    item.tooltip = status.detail;
    item.command = status.state === "stopped" ? "heatline.restart" : "heatline.showMenu";
    item.backgroundColor =
      status.state === "error" ? new vscode.ThemeColor("statusBarItem.warningBackground") : undefined;
    // Most projects have no recording most of the time.
    if (status.state === "empty") {
      item.hide();
    } else {
      item.show();
    }
  });
  return vscode.Disposable.from(item, subscription);
}
