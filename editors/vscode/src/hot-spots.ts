// The tree of hot functions and their lines.
import * as vscode from "vscode";
import { levelColor } from "./decorations.ts";
import { toLocation } from "./navigation.ts";
import { type HotSpot, hotSpotsRequest } from "./protocol.ts";
import type { Server } from "./server.ts";

const PAUSE_IN_TYPING_MS = 300;

class Item extends vscode.TreeItem {
  readonly children: Item[];

  constructor(spot: HotSpot, id: string, expanded: boolean) {
    const { None, Collapsed, Expanded } = vscode.TreeItemCollapsibleState;
    super(spot.label, spot.children.length === 0 ? None : expanded ? Expanded : Collapsed);
    this.id = id;
    this.description = spot.description;
    this.tooltip = spot.tooltip;
    this.iconPath = new vscode.ThemeIcon(id.includes("/") ? "circle-small-filled" : "flame", levelColor(spot.level));
    this.children = spot.children.map((child, index) => new Item(child, `${id}/${index}`, false));
    if (spot.location) {
      const { uri, range } = toLocation(spot.location);
      const selection = new vscode.Range(range.start, range.start);
      this.command = { title: "Go to the Source", command: "vscode.open", arguments: [uri, { selection }] };
    }
  }
}

export function createHotSpots(server: Server): vscode.Disposable {
  const changed = new vscode.EventEmitter<void>();
  const view = vscode.window.createTreeView<Item>("heatline.hotSpots", {
    treeDataProvider: {
      onDidChangeTreeData: changed.event,
      getTreeItem: (item) => item,
      async getChildren(parent) {
        if (parent) {
          return parent.children;
        }
        const spots = await (await server.running())?.sendRequest(hotSpotsRequest);
        return spots?.map((spot, index) => new Item(spot, String(index), index === 0));
      },
    },
  });

  let timer: NodeJS.Timeout | undefined;
  return vscode.Disposable.from(
    view,
    changed,
    server.onStatus((status) => {
      view.message = status.state === "error" ? status.detail : undefined;
      changed.fire();
    }),
    // Edits move the lines that the items lead to.
    vscode.workspace.onDidChangeTextDocument(({ document }) => {
      if (document.uri.scheme === "file") {
        clearTimeout(timer);
        timer = setTimeout(() => changed.fire(), PAUSE_IN_TYPING_MS);
      }
    }),
  );
}
