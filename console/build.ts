// Bundles the console into console/dist, which the Worker serves as static assets.

import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";

import { build } from "esbuild";

const here = (...path: string[]) => join(import.meta.dirname, ...path);

/** `wrangler dev` reloads on every write, so an unchanged file is left alone. */
async function publish(name: string, contents: Uint8Array): Promise<void> {
  const old = await readFile(here("dist", name)).catch(() => undefined);
  if (!old?.equals(contents)) await writeFile(here("dist", name), contents);
}

const { outputFiles } = await build({
  entryPoints: [here("src/main.tsx"), here("src/main.css")],
  outdir: here("dist"),
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2023",
  write: false,
});
await mkdir(here("dist"), { recursive: true });
for (const { path, contents } of outputFiles) await publish(basename(path), contents);
for (const name of await readdir(here("public"))) await publish(name, await readFile(here("public", name)));
