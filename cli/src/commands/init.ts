import { randomBytes } from "node:crypto";
import { appendFile, readFile, writeFile } from "node:fs/promises";
import { join, relative, sep } from "node:path";

import { parse, TEXT, UsageError, type Command } from "../command.ts";
import { print } from "../output.ts";
import { newKey, SECRETS_FILE, UPLOAD } from "../secrets-file.ts";

/** The bundled command line is in the package's root folder. */
const PACKAGE = import.meta.dirname;

export const init: Command = {
  summary: "Write wrangler.toml and make the two secrets, in this folder",
  help: `[--name WORKER]

It never overwrites a file: losing SECRETS_KEY would lose all that it has sealed.`,

  async run(args) {
    const { values } = parse(args, { name: { ...TEXT, default: "edgepool" } });
    if (!/^[a-z0-9][a-z0-9-]{0,62}$/.test(values.name)) {
      throw new UsageError("--name takes up to 63 lower-case letters, digits and dashes");
    }
    const fromHere = (path: string) => JSON.stringify(relative(".", join(PACKAGE, path)).split(sep).join("/"));
    const template = await readFile(join(PACKAGE, "wrangler.toml"), "utf8").catch((cause: unknown) => {
      throw new Error("init works only from the installed package; a clone has its own wrangler.toml", { cause });
    });
    const config = template
      .replace(/^name = .*/m, `name = "${values.name}"`)
      .replace(/^main = .*/m, () => `main = ${fromHere("worker/index.js")}`)
      .replace(/^directory = .*/m, () => `directory = ${fromHere("console")}`);
    const secrets = `ADMIN_TOKEN=${randomBytes(32).toString("hex")}\nSECRETS_KEY=${newKey()}\n`;
    await keepOutOfGit([SECRETS_FILE, ".wrangler", "node_modules"]);
    const files = {
      "wrangler.toml": await create("wrangler.toml", config, 0o644),
      [SECRETS_FILE]: await create(SECRETS_FILE, secrets, 0o600),
    };
    const lines = Object.entries(files).map(([name, outcome]) => `${outcome} ${name}`);
    print(values.json, files, `${lines.join("\n")}\n${NEXT_STEPS}`);
    return 0;
  },
};

const NEXT_STEPS = `
${SECRETS_FILE} holds ADMIN_TOKEN and SECRETS_KEY. Keep a copy: Cloudflare does not show a secret again.

  npx wrangler dev                      serve it here
  npx wrangler deploy                   deploy it, now and after each upgrade
  ${UPLOAD}    give a new Worker its secrets; this replaces any that it has`;

async function create(path: string, text: string, mode: number): Promise<"wrote" | "kept"> {
  try {
    await writeFile(path, text, { flag: "wx", mode });
    return "wrote";
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EEXIST") return "kept";
    throw error;
  }
}

async function keepOutOfGit(names: string[]): Promise<void> {
  const known = await readFile(".gitignore", "utf8").catch(() => "");
  const missing = names.filter((name) => !known.split(/\r?\n/).includes(name));
  const lineEnd = known === "" || known.endsWith("\n") ? "" : "\n";
  if (missing.length > 0) await appendFile(".gitignore", `${lineEnd}${missing.join("\n")}\n`);
}
