// One window of VS Code. Tests use its keyboard and mouse, and read what it has rendered.
import { setTimeout as sleep } from "node:timers/promises";
import type { Locator, Page } from "playwright-core";

export const TIMEOUT_MS = 90_000;

export async function eventually<T>(probe: () => T | Promise<T>, failure: () => string): Promise<NonNullable<T>> {
  for (const deadline = Date.now() + TIMEOUT_MS; Date.now() < deadline; await sleep(100)) {
    const found = await probe();
    if (found) {
      return found;
    }
  }
  throw new Error(failure());
}

export interface Line {
  number: number;
  text: string;
  /** What the extension has put at the line's end. */
  label: string;
  stale: boolean;
  tinted: boolean;
  linked: boolean;
  hasCursor: boolean;
}

/** Runs in the page. The editor draws a line's text, number and decorations in separate layers, at one height. */
function renderedLines(): Line[] {
  return [...document.querySelectorAll(".editor-instance .view-lines > .view-line")].map((line) => {
    const editor = line.closest(".monaco-editor");
    const beside = (layer: string, selector: string) =>
      [...(editor?.querySelectorAll<HTMLElement>(`${layer} > div`) ?? [])]
        .filter((row) => row.style.top === (line as HTMLElement).style.top)
        .flatMap((row) => [...row.querySelectorAll(selector)]);
    const label = [...line.querySelectorAll("span")]
      .map((span) => getComputedStyle(span, "::after"))
      .find((style) => style.content.startsWith('"'));
    const overlays = beside(".view-overlays", "[class*=TextEditorDecorationType]").map((each) =>
      getComputedStyle(each),
    );
    const cursor = editor?.querySelector(".cursor")?.getBoundingClientRect();
    const box = line.getBoundingClientRect();
    return {
      number: Number(beside(".margin-view-overlays", ".line-numbers")[0]?.textContent),
      text: line.textContent?.replaceAll("\u00a0", " ") ?? "",
      label: label?.content.slice(1, -1) ?? "",
      stale: label?.fontStyle === "italic",
      tinted: overlays.some(
        (style) => style.backgroundColor.startsWith("rgba(255,") && style.borderLeftWidth === "0px",
      ),
      linked: overlays.some((style) => style.borderLeftWidth === "4px"),
      hasCursor: !!editor?.classList.contains("focused") && !!cursor && Math.abs(cursor.top - box.top) < box.height / 2,
    };
  });
}

export class Workbench {
  readonly page: Page;

  constructor(page: Page) {
    this.page = page;
  }

  /** Waits for a visible line that has the text and passes the check. */
  async sees(text: string, check: (line: Line) => unknown): Promise<Line> {
    let lines: Line[] = [];
    return eventually(
      async () => {
        lines = await this.page.evaluate(renderedLines);
        return lines.find((line) => line.text.includes(text) && check(line));
      },
      () =>
        `No line with "${text}" passes ${check}\n${JSON.stringify(lines.filter((line) => line.text.includes(text)))}`,
    );
  }

  seesHotLine(): Promise<Line> {
    return this.sees("// hot line", (line) => line.tinted && !line.stale && line.label.includes("%"));
  }

  /** Puts the cursor at the start of a line. */
  async goTo(text: string): Promise<void> {
    const line = this.page.locator(".editor-instance .view-line", { hasText: text }).first();
    await line.click({ position: { x: 1, y: 8 } });
    await this.sees(text, (each) => each.hasCursor);
  }

  choice(text: string): Locator {
    return this.page.locator(".quick-input-list .monaco-list-row:visible", { hasText: text }).first();
  }

  /** Runs one of the extension's commands from the palette. */
  async command(title: string): Promise<void> {
    const entry = this.choice(`Heatline: ${title}`);
    // An open palette does not notice commands that arrive later, and closes when something else takes the focus.
    const attempt = async () => {
      await this.page.keyboard.press("F1");
      await this.page.locator(".quick-input-box input").fill(`>Heatline: ${title}`, { timeout: 5000 });
      await entry.waitFor({ timeout: 5000 });
      return true;
    };
    await eventually(
      () => attempt().catch(() => this.page.keyboard.press("Escape")),
      () => `The palette lacks "${title}"`,
    );
    await entry.click();
  }

  flameFrame(name: RegExp): Locator {
    return this.page.frameLocator("iframe.webview").frameLocator("#active-frame").getByRole("button", { name }).first();
  }

  status(text: string | RegExp): Locator {
    return this.page.locator(".statusbar-item[id^=heatline]", { hasText: text });
  }
}
