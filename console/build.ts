// Bundles the console into console/dist, which the Worker serves as static assets.

import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";

import { build } from "esbuild";

const here = (...path: string[]) => join(import.meta.dirname, ...path);

/** `wrangler dev` reloads on every write, so an unchanged file is left alone. */
async function publish(path: string, contents: Uint8Array): Promise<void> {
  const old = await readFile(path).catch(() => undefined);
  if (!old?.equals(contents)) await writeFile(path, contents);
}

async function licenseOf(folder: string): Promise<string> {
  const file = (await readdir(folder)).find((name) => /^licen[cs]e/i.test(name));
  if (!file) throw new Error(`the console bundles ${folder}, which has no licence file`);
  return `${folder.replace(/.*node_modules\//, "")}\n\n${await readFile(join(folder, file), "utf8")}`;
}

const { outputFiles, metafile } = await build({
  entryPoints: [here("src/main.tsx"), here("src/main.css")],
  outdir: here("dist"),
  bundle: true,
  // Each `import()` becomes a file that is loaded on demand.
  splitting: true,
  chunkNames: "chunks/[name]-[hash]",
  minify: true,
  format: "esm",
  target: "es2023",
  metafile: true,
  write: false,
});
await mkdir(here("dist/chunks"), { recursive: true });
for (const { path, contents } of outputFiles) await publish(path, contents);
for (const name of await readdir(here("dist/chunks"))) {
  if (!outputFiles.some(({ path }) => path === here("dist/chunks", name))) await rm(here("dist/chunks", name));
}
for (const name of await readdir(here("public"))) {
  await publish(here("dist", name), await readFile(here("public", name)));
}

const bundled = Object.keys(metafile.inputs).flatMap(
  (path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [],
);
const licenses = await Promise.all([...new Set(bundled)].sort().map(licenseOf));
await publish(here("dist/licenses.txt"), Buffer.from(licenses.join("\n\n")));
