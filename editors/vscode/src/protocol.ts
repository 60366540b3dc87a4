// The server's custom messages, which docs/language-server.md describes.
import {
  type Command,
  type Location,
  NotificationType,
  RequestType,
  RequestType0,
  type TextDocumentIdentifier,
} from "vscode-languageclient/node";

export interface Status {
  state: "loading" | "ready" | "empty" | "error";
  text: string;
  detail: string;
  warnings: string[];
}

export interface Mark {
  line: number;
  level: number;
  label: string;
  stale: boolean;
}

export interface HotSpot {
  label: string;
  description: string;
  tooltip: string;
  level: number;
  location: Location | null;
  children: HotSpot[];
}

export interface Choices {
  kind: "pick";
  title: string;
  items: { label: string; description?: string; current?: boolean; command: Command }[];
}

export interface Locations {
  kind: "locations";
  title: string;
  items: { location: Location; label: string; level: number }[];
}

export interface LinkedDocument {
  kind: "document";
  title: string;
  language: string;
  text: string;
  line: number;
  marks: Mark[];
  links: { line: number; location: Location }[];
}

export interface FlameGraph {
  kind: "flameGraph";
  title: string;
  svg: string;
  links: (Location | null)[];
}

export interface Run {
  kind: "run";
  title: string;
  argv: [string, ...string[]] | null;
  cwd: string;
}

export type Shown = Choices | Locations | LinkedDocument | FlameGraph | Run | { kind: "jump"; location: Location };

export const statusNotification = new NotificationType<Status>("heatline/status");
export const showNotification = new NotificationType<Shown>("heatline/show");
export const hotSpotsRequest = new RequestType0<HotSpot[], void>("heatline/hotSpots");
export const commandsRequest = new RequestType0<{ command: string; title: string }[], void>("heatline/commands");
export const marksRequest = new RequestType<
  { textDocument: TextDocumentIdentifier },
  { version: number | null; marks: Mark[] },
  void
>("heatline/marks");
