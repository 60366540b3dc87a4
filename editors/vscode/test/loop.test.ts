// A day's loop in small: record, fix the hot line, rebuild, record again, and see the gain on that line.
import { execFileSync, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import * as path from "node:path";
import { test } from "node:test";
import { Editor } from "./editor.ts";
import { eventually } from "./workbench.ts";

test("a fixed line shows its gain after recording again", async (t) => {
  const editor = new Editor();
  t.after(() => editor.stop());
  const cwd = editor.workspace("editors/fixtures");
  const probe = ["record", "--no-buildid-cache", "-e", "cpu-clock:u", "-o", "../probe", "true"];
  if (spawnSync("perf", probe, { cwd }).status !== 0) {
    return t.skip("perf is missing, or may not record here");
  }
  const build = () => execFileSync("cc", ["-O0", "-g", "-o", "primes", "primes.c"], { cwd });
  build();
  await editor.start();
  const window = await editor.open(cwd, "primes.c");
  const { page } = window;

  await window.command("Record Again");
  await page.locator(".quick-input-widget", { hasText: "The command to record" }).waitFor();
  await page.keyboard.type("./primes\n");
  await window.seesHotLine();

  await window.goTo("// hot line");
  await page.keyboard.press("Home");
  for (const _ of "for (unsigned d = 2; d") {
    await page.keyboard.press("ArrowRight");
  }
  await page.keyboard.insertText(" * d - 1");
  await window.sees("d * d - 1 < n", (line) => line.stale);
  await page.keyboard.press("Control+S");
  await eventually(
    () => fs.readFileSync(path.join(cwd, "primes.c"), "utf8").includes("d * d"),
    () => "The file was not saved",
  );
  build();

  await window.command("Record Again");
  await window.sees("// hot line", (line) => !line.stale && /▼ -\d\d/.test(line.label));

  await window.command("Show the Changes as a Flame Graph");
  await window.flameFrame(/is_prime \[-\d\d/).waitFor();
});
