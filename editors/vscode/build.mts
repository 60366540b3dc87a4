// Bundles the extension into dist/, and writes the licences of all that the bundle holds to LICENSE.txt.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";

function read(path: string): string {
  return readFileSync(path, "utf8").trim();
}

function notice(folder: string): string {
  const { name, version, license } = JSON.parse(read(`${folder}/package.json`));
  const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
  if (file === undefined) {
    throw new Error(`${name} comes without the text of its licence`);
  }
  return `Bundled: ${name} ${version} (${license})\n\n${read(`${folder}/${file}`)}`;
}

const shared = { bundle: true, outdir: "dist", logLevel: "warning" } as const;
buildSync({ ...shared, entryPoints: ["src/extension.ts"], platform: "node", external: ["vscode"], minify: true });
buildSync({ ...shared, entryPoints: ["src/webview/flame-graph.ts"] });

// A package may come with its own dependencies bundled into it, so the lock file knows more than esbuild does.
const locked: Record<string, { dev?: boolean }> = JSON.parse(read("package-lock.json")).packages;
const packages = Object.keys(locked).filter((folder) => folder !== "" && !locked[folder]?.dev);

const sections = [
  "Heatline is under the MIT or the Apache-2.0 licence, at your choice. The packages that it bundles follow.",
  read("../../LICENSE-MIT"),
  read("../../LICENSE-APACHE"),
  ...packages.map(notice),
];
writeFileSync("LICENSE.txt", `${sections.join(`\n\n${"-".repeat(80)}\n\n`)}\n`);
