// Paints marks on an editor: a tint, a tick in the overview ruler and a label, in the colours of the mark's level.
import * as vscode from "vscode";
import type { Mark } from "./protocol.ts";

const LEVELS = 5;

export function levelColor(level: number): vscode.ThemeColor {
  return new vscode.ThemeColor(
    level > 0 ? `heatline.heat${Math.min(level, LEVELS)}Foreground` : "editorCodeLens.foreground",
  );
}

export class Decorations implements vscode.Disposable {
  /** By level. Stale marks are painted as level 0. */
  private types: vscode.TextEditorDecorationType[] = [];
  private labels = true;

  constructor() {
    this.applySettings();
  }

  /** Also wipes what has been painted. */
  applySettings(): void {
    this.dispose();
    const settings = vscode.workspace.getConfiguration("heatline");
    this.labels = settings.get("labels", true);
    this.types = Array.from({ length: LEVELS + 1 }, (_, level) =>
      vscode.window.createTextEditorDecorationType({
        isWholeLine: true,
        rangeBehavior: vscode.DecorationRangeBehavior.ClosedClosed,
        backgroundColor:
          level > 0 && settings.get("background")
            ? new vscode.ThemeColor(`heatline.heat${level}Background`)
            : undefined,
        overviewRulerColor: level > 0 && settings.get("overviewRuler") ? levelColor(level) : undefined,
        // Version control has the left lane and diagnostics the right.
        overviewRulerLane: vscode.OverviewRulerLane.Center,
      }),
    );
  }

  paint(editor: vscode.TextEditor, marks: readonly Mark[]): void {
    this.types.forEach((type, level) => {
      const ofLevel = marks.filter(
        (mark) => (mark.stale ? 0 : Math.min(mark.level, LEVELS)) === level && mark.line < editor.document.lineCount,
      );
      editor.setDecorations(
        type,
        ofLevel.map((mark) => {
          const start = new vscode.Position(mark.line, 0);
          const after = {
            contentText: mark.label,
            color: levelColor(level),
            margin: "0 0 0 3ch",
            fontStyle: mark.stale ? "italic" : "normal",
          };
          return { range: new vscode.Range(start, start), renderOptions: this.labels && mark.label ? { after } : {} };
        }),
      );
    });
  }

  dispose(): void {
    for (const type of this.types) {
      type.dispose();
    }
  }
}
