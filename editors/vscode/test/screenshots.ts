// Takes the manual's pictures of both editors: node test/screenshots.ts FOLDER [light]. Neovim runs in VS Code's terminal.
import * as path from "node:path";
import { Editor, repository } from "./editor.ts";

const [folder = ".", theme = "dark"] = process.argv.slice(2);
const example = "tests/fixtures/profiles/cpp";
const neovimCommands = [
  `set number termguicolors background=${theme} laststatus=3 cmdheight=0 guicursor=a:ver25 nowrap`,
  "set statusline=%t%=%{v:lua.require'heatline'.status()}",
  'autocmd BufWinEnter quickfix call feedkeys(":setlocal nonumber\\r\\r8Gzt20G")',
  "Heatline lines",
];
const neovimArguments = ["-n", "-u", "NORC", "--cmd", `set runtimepath^=${repository}`, "chase.cpp"];

const editor = new Editor();
try {
  await editor.start({
    settings: {
      "workbench.colorTheme": theme === "dark" ? "Default Dark Modern" : "Default Light Modern",
      "window.commandCenter": false,
      "breadcrumbs.enabled": false,
      "editor.fontSize": 12,
      "workbench.editor.splitSizing": "split",
      "workbench.editor.openSideBySideDirection": "down",
      "terminal.integrated.defaultLocation": "editor",
      "terminal.integrated.minimumContrastRatio": 1,
      "terminal.integrated.fontSize": 14,
      "terminal.integrated.defaultProfile.linux": "nvim",
      "terminal.integrated.profiles.linux": {
        nvim: { path: "nvim", args: [...neovimArguments, ...neovimCommands.flatMap((command) => ["-c", command])] },
      },
    },
  });
  const window = await editor.open(editor.workspace(example), "chase.cpp", {
    viewport: { width: 1200, height: 820 },
  });
  const { page } = window;
  await window.sees("Node *next;", (line) => line.label);
  await page.getByRole("tab", { name: "Heatline" }).click();
  await page.locator(".sidebar .monaco-list-row[aria-level='2']").first().click();
  await window.command("Show the Assembly");
  await window.sees("%r", (line) => line.tinted);
  await page.mouse.move(600, 15);
  await page.waitForTimeout(1500);
  await page.screenshot({ path: path.join(folder, "vscode.png") });

  await page.keyboard.press("Control+W");
  await page.keyboard.press("Control+B");
  await page.setViewportSize({ width: 1200, height: 610 });
  await page.keyboard.press("Control+Shift+C");
  const terminal = page.locator(".xterm-screen");
  await terminal.filter({ hasText: "chase.cpp|" }).filter({ hasText: "in this type" }).waitFor();
  await page.waitForTimeout(1500);
  await terminal.screenshot({ path: path.join(folder, "neovim.png") });
} finally {
  await editor.stop();
}
