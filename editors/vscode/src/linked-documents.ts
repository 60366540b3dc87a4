// Read-only documents beside the source, such as a function's assembly. The cursor in each lights up the other.
import * as vscode from "vscode";
import type { Decorations } from "./decorations.ts";
import { toLocation } from "./navigation.ts";
import type { LinkedDocument } from "./protocol.ts";

const SCHEME = "heatline";

interface Link {
  row: number;
  source: vscode.Location;
}

/** Where a line is after an edit, or undefined if the edit removed it. */
function lineAfter(line: number, { range, text }: vscode.TextDocumentContentChangeEvent): number | undefined {
  const endsBefore = range.end.line < line || (range.end.line === line && range.end.character === 0);
  if (endsBefore) {
    return line + text.split("\n").length - 1 - (range.end.line - range.start.line);
  }
  const startsBefore = range.start.isBeforeOrEqual(new vscode.Position(line, 0));
  return startsBefore && range.end.line > line ? undefined : line;
}

export class LinkedDocuments implements vscode.Disposable {
  private readonly shown = new Map<string, { content: LinkedDocument; links: Link[] }>();
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  private readonly linked = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    // A background would mix with the line's heat and change its colour.
    borderColor: new vscode.ThemeColor("focusBorder"),
    borderStyle: "solid",
    borderWidth: "0 0 0 4px",
  });
  private readonly subscriptions: vscode.Disposable;

  constructor(private readonly decorations: Decorations) {
    this.subscriptions = vscode.Disposable.from(
      this.changed,
      this.linked,
      vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
        onDidChange: this.changed.event,
        provideTextDocumentContent: (uri) => this.shown.get(uri.toString())?.content.text,
      }),
      vscode.languages.registerDefinitionProvider(
        { scheme: SCHEME },
        { provideDefinition: (document, position) => this.sourceOf(document, position.line) },
      ),
      vscode.window.onDidChangeVisibleTextEditors(() => {
        this.paint();
        this.followCursor();
      }),
      vscode.window.onDidChangeActiveTextEditor(() => this.followCursor()),
      vscode.window.onDidChangeTextEditorSelection(({ textEditor }) => {
        if (textEditor === vscode.window.activeTextEditor) {
          this.followCursor();
        }
      }),
      vscode.workspace.onDidChangeTextDocument((event) =>
        event.document.uri.scheme === SCHEME ? this.paint() : this.moveLinks(event),
      ),
    );
  }

  async open(content: LinkedDocument): Promise<void> {
    // A slash in a C++ or Rust name would cut the tab's title short.
    const uri = vscode.Uri.from({ scheme: SCHEME, path: `/${content.title.replaceAll("/", "∕")}` });
    const links = content.links.map((link) => ({ row: link.line, source: toLocation(link.location) }));
    this.forgetClosed();
    this.shown.set(uri.toString(), { content, links });
    this.changed.fire(uri);
    const language = content.language === "asm" ? "heatline-asm" : "plaintext";
    const document = await vscode.languages.setTextDocumentLanguage(
      await vscode.workspace.openTextDocument(uri),
      language,
    );
    const beside = vscode.window.visibleTextEditors.find((editor) => editor.document.uri.scheme === SCHEME);
    await vscode.window.showTextDocument(document, {
      viewColumn: beside?.viewColumn ?? vscode.ViewColumn.Beside,
      selection: new vscode.Range(content.line, 0, content.line, 0),
    });
    this.paint();
    this.followCursor();
  }

  sourceOf(document: vscode.TextDocument, row: number): vscode.Location | undefined {
    return this.shown.get(document.uri.toString())?.links.find((link) => link.row === row)?.source;
  }

  paint(): void {
    for (const editor of vscode.window.visibleTextEditors) {
      const shown = this.shown.get(editor.document.uri.toString());
      if (shown) {
        this.decorations.paint(editor, shown.content.marks);
      }
    }
  }

  private forgetClosed(): void {
    const open = new Set(vscode.workspace.textDocuments.map((document) => document.uri.toString()));
    for (const uri of this.shown.keys()) {
      if (!open.has(uri)) {
        this.shown.delete(uri);
      }
    }
  }

  private moveLinks({ document, contentChanges }: vscode.TextDocumentChangeEvent): void {
    for (const shown of this.shown.values()) {
      for (const change of contentChanges) {
        shown.links = shown.links.flatMap(({ row, source }) => {
          if (source.uri.toString() !== document.uri.toString()) {
            return { row, source };
          }
          const line = lineAfter(source.range.start.line, change);
          return line === undefined
            ? []
            : { row, source: new vscode.Location(source.uri, new vscode.Position(line, 0)) };
        });
      }
    }
  }

  /** The lines of `other` that belong with the cursor's line in `active`. */
  private linkedLines(active: vscode.TextEditor, other: vscode.TextDocument): number[] {
    const cursor = active.selection.active.line;
    const source = this.sourceOf(active.document, cursor);
    if (source) {
      return source.uri.toString() === other.uri.toString() ? [source.range.start.line] : [];
    }
    const file = active.document.uri.toString();
    return (this.shown.get(other.uri.toString())?.links ?? [])
      .filter((link) => link.source.range.start.line === cursor && link.source.uri.toString() === file)
      .map((link) => link.row);
  }

  private followCursor(): void {
    const active = vscode.window.activeTextEditor;
    if (this.shown.size === 0 || active === undefined) {
      return;
    }
    for (const editor of vscode.window.visibleTextEditors) {
      const ranges = this.linkedLines(active, editor.document).map((line) => new vscode.Range(line, 0, line, 0));
      editor.setDecorations(this.linked, ranges);
      if (ranges[0] && !ranges.some((range) => editor.visibleRanges.some((visible) => visible.contains(range)))) {
        editor.revealRange(ranges[0], vscode.TextEditorRevealType.InCenter);
      }
    }
  }

  dispose(): void {
    this.subscriptions.dispose();
  }
}
