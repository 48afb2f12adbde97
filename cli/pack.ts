// Lays the npm package out in dist/package from the built Worker and its assets, and packs it into dist/.

import { execFileSync } from "node:child_process";
import { cp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";

import { build } from "esbuild";

import repository from "../package.json" with { type: "json" };

const source = (path: string) => join(import.meta.dirname, "..", path);
const packed = (path = "") => join(source("dist/package"), path);

await rm(source("dist"), { recursive: true, force: true });
const copies = {
  "build/index.js": "worker/index.js",
  "build/index_bg.wasm": "worker/index_bg.wasm",
  "console/dist": "console",
  deploy: "deploy",
  docs: "docs",
  examples: "examples",
  "README.md": "README.md",
};
for (const [from, to] of Object.entries(copies)) await cp(source(from), packed(to), { recursive: true });

// For an install from git, npm reads `bin` and the peers before the build, so they are in the repository's package.json.
const { name, version, description, type, bin, engines, peerDependencies, peerDependenciesMeta } = repository;
const exports = { ".": { types: "./client/index.d.ts", default: "./client/index.js" } };
const manifest = { name, version, description, type, bin, exports, engines, peerDependencies, peerDependenciesMeta };
await writeFile(packed("package.json"), `${JSON.stringify(manifest, null, 2)}\n`);

const config = (await readFile(source("wrangler.toml"), "utf8"))
  .replace(/^\[build\]\n(.+\n)+\n/m, "")
  .replace('"build/index.js"', '"worker/index.js"')
  .replace('"console/dist"', '"console"');
await writeFile(packed("wrangler.toml"), config);

const { metafile } = await build({
  entryPoints: [source("cli/src/main.ts")],
  outfile: packed("cli.js"),
  bundle: true,
  metafile: true,
  format: "esm",
  platform: "node",
  // The yaml package is CommonJS, and requires Node's own modules.
  banner: { js: 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);' },
});
const bundled = Object.keys(metafile.inputs).flatMap(
  (path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [],
);
for (const folder of new Set(bundled)) {
  const license = (await readdir(folder)).find((name) => /^licen[cs]e/i.test(name));
  if (!license) throw new Error(`the command line bundles ${folder}, which has no licence file`);
  await cp(join(folder, license), packed(`licenses/${folder.replace(/.*node_modules\//, "")}.txt`));
}

const compile = ["--ignoreConfig", "--strict", "--declaration", "--skipLibCheck", "--rewriteRelativeImportExtensions"];
const target = ["--target", "es2023", "--module", "nodenext", "--outDir", packed("client")];
execFileSync("tsc", [...compile, ...target, source("clients/typescript/src/index.ts")], { stdio: "inherit" });

const tarball = execFileSync("npm", ["pack", "--silent", "--pack-destination", source("dist")], { cwd: packed() });
console.log(join(source("dist"), tarball.toString().trim()));
