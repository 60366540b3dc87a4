// The packaged extension in a workspace that the user has not trusted.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import { test } from "node:test";
import { Editor } from "./editor.ts";
import { eventually } from "./workbench.ts";

test("a workspace's own server runs only once the workspace is trusted", async (t) => {
  const editor = new Editor();
  t.after(() => editor.stop());
  await editor.start({ askForTrust: true });
  const workspace = editor.workspace("tests/fixtures/profiles/c");
  const witness = path.join(workspace, "ran");
  const program = path.join(workspace, "server");
  fs.writeFileSync(program, `#!/bin/sh\ntouch '${witness}'\nexec heatline-ls\n`, { mode: 0o755 });
  fs.mkdirSync(path.join(workspace, ".vscode"));
  fs.writeFileSync(path.join(workspace, ".vscode/settings.json"), JSON.stringify({ "heatline.serverPath": program }));

  const window = await editor.open(workspace, "ledger.c");
  await window.seesHotLine();
  await window.status("perf.data").click();
  await window.choice("assembly").waitFor();
  assert.equal(await window.choice("Record again").count(), 0);
  await window.page.keyboard.press("Escape");
  assert.ok(!fs.existsSync(witness));

  await window.page.locator(".statusbar-item", { hasText: "Restricted Mode" }).click();
  await window.page
    .getByRole("button", { name: /^Trust\b/ })
    .first()
    .click();
  await eventually(
    () => fs.existsSync(witness),
    () => "The workspace's server has not run",
  );
});
