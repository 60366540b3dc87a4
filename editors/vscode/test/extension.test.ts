// The packaged extension in a trusted workspace.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import { after, before, type TestContext, test } from "node:test";
import { Editor, repository } from "./editor.ts";

const editor = new Editor();
before(() => editor.start());
after(() => editor.stop());

async function openExample(t: TestContext, example: string) {
  const workspace = editor.workspace(`tests/fixtures/profiles/${path.dirname(example)}`);
  const window = await editor.open(workspace, path.basename(example));
  t.after(() => window.page.close());
  return { window, page: window.page, workspace, hot: await window.seesHotLine() };
}

for (const [example, number] of Object.entries({ "c/ledger.c": 7, "cpp/chase.cpp": 20, "rust/collatz.rs": 27 })) {
  test(`the hot line of ${example} is marked, and its mark follows edits`, async (t) => {
    const { window, page, hot } = await openExample(t, example);
    assert.equal(hot.number, number);
    await window.goTo("//");
    await page.keyboard.press("Control+Home");
    await page.keyboard.type("\n\n");
    const moved = () =>
      window.sees("// hot line", (line) => line.number === number + 2 && line.label.startsWith(hot.label));
    await moved();

    // Decorations move by themselves. Painting them afresh shows that the server has followed too.
    await window.command("Hide or Show the Heat");
    await window.sees("// hot line", (line) => line.label === "" && !line.tinted);
    await window.command("Hide or Show the Heat");
    await moved();

    await window.goTo("// hot line");
    await page.keyboard.type("!");
    await window.sees("// hot line", (line) => line.stale && !line.tinted);
  });
}

test("a source with CRLF, Latin-1 and tabs has its marks", async (t) => {
  const workspace = editor.workspace("tests/fixtures/profiles/c");
  const source = path.join(workspace, "ledger.c");
  const { mtime } = fs.statSync(source);
  const text = fs.readFileSync(source, "utf8").replace("// hot line", "// hot line, café");
  fs.writeFileSync(source, text.replaceAll("\n", "\r\n").replaceAll("    ", "\t"), "latin1");
  fs.utimesSync(source, mtime, mtime);
  const window = await editor.open(workspace, "ledger.c");
  t.after(() => window.page.close());
  assert.equal((await window.seesHotLine()).number, 7);
});

test("the tree, the list, the hover, the lens and the assembly lead through a profile", async (t) => {
  const { window, page } = await openExample(t, "c/ledger.c");

  await page.getByRole("tab", { name: "Heatline" }).click();
  await page.locator(".sidebar .monaco-list-row[aria-level='2']").first().click();
  await page.locator(".statusbar-item", { hasText: "Ln 7," }).waitFor();

  await window.goTo("#include");
  await window.command("List the Hot Lines");
  await window.choice("ledger.c:7").click();
  await window.sees("// hot line", (line) => line.hasCursor);

  await page.keyboard.press("Control+K");
  await page.keyboard.press("Control+I");
  await page.locator(".monaco-hover", { hasText: /samples/i }).waitFor();
  await page.keyboard.press("Escape");

  await page.locator(".codelens-decoration a", { hasText: "%" }).first().click();
  await window.sees("%r", (line) => line.tinted && / div/.test(line.text));
  await window.goTo("// hot line");
  await window.sees("%r", (line) => line.linked && / div/.test(line.text));
  await window.goTo("#include");
  await page.keyboard.type("\n");
  await page
    .locator(".view-line", { hasText: /\sdiv\w?\s+%r/ })
    .first()
    .click({ position: { x: 1, y: 8 } });
  await window.sees("// hot line", (line) => line.linked && line.number === 8);
  await page.keyboard.press("F12");
  await window.sees("// hot line", (line) => line.hasCursor && line.number === 8);
});

test("the status bar names the recording, follows its file, and offers the others", async (t) => {
  const { window, workspace } = await openExample(t, "c/ledger.c");
  await window.status(/perf\.data.*cpu-clock/).waitFor();

  fs.copyFileSync(path.join(repository, "tests/fixtures/profiles/c/zstd.data"), path.join(workspace, "newer.data"));
  await window.status("newer.data").click();
  await window.choice("recording").click();
  await window.choice("perf.data").click();
  await window.status("perf.data").waitFor();
  await window.seesHotLine();

  fs.writeFileSync(path.join(workspace, "perf.data"), "not a recording");
  await window.sees("// hot line", (line) => line.label === "");
  await window.status(/./).locator(".codicon-warning").waitFor();
});

test("settings take effect at once, and a missing server gets a remedy", async (t) => {
  const { window, page, workspace } = await openExample(t, "c/ledger.c");
  const configure = (settings: object) => {
    fs.mkdirSync(path.join(workspace, ".vscode"), { recursive: true });
    fs.writeFileSync(path.join(workspace, ".vscode/settings.json"), JSON.stringify(settings));
  };
  configure({ "heatline.background": false });
  await window.sees("// hot line", (line) => line.label !== "" && !line.tinted);
  configure({ "heatline.serverPath": "no-such-server" });
  await page.locator(".notification-toast", { hasText: /Cannot run no-such-server.*cargo install/ }).waitFor();
  await window.sees("// hot line", (line) => line.label === "");
  configure({});
  await window.seesHotLine();
});

test("a struct shows its fields' heat, and a field lists its accesses", async (t) => {
  const { window, page } = await openExample(t, "cpp/chase.cpp");
  await window.sees("// hot line", (line) => line.label.includes("next"));
  await window.sees("Node *next;", (line) => line.tinted && line.label.includes("%"));
  await window.goTo("Node *next;");
  await page.keyboard.press("End");
  await page.keyboard.press("ArrowLeft");
  await window.command("List the Accesses to This Field");
  await window.choice("chase.cpp:20").click();
  await window.sees("// hot line", (line) => line.hasCursor);
});

test("the flame graph zooms, and a click leads to the source", async (t) => {
  const { window, page } = await openExample(t, "cpp/chase.cpp");
  await window.command("Show the Flame Graph");
  await window.flameFrame(/look_up/).waitFor();
  await window.flameFrame(/\bchase\(/).click({ button: "right" });
  await window.flameFrame(/look_up/).waitFor({ state: "hidden" });
  await page.keyboard.press("Escape");
  await window.flameFrame(/look_up/).waitFor();
  await window.flameFrame(/\bchase\(/).click();
  await window.sees("", (line) => line.hasCursor && line.number >= 17 && line.number <= 24);
});
