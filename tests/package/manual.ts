import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";

import { ROOT } from "../../scripts/lib/dev/process.ts";

/** The code blocks of one language between a page's heading and the next. */
export async function codeIn(page: string, heading: string, language: string): Promise<string[]> {
  const sections = (await readFile(join(ROOT, page), "utf8")).split(/^#+ /m);
  const section = sections.find((text) => text.startsWith(`${heading}\n`)) ?? "";
  const blocks = [...section.matchAll(new RegExp(`^\`\`\`${language}\n([^]*?)^\`\`\``, "gm"))];
  assert.ok(blocks.length > 0, `${page} has no ${language} under "${heading}"`);
  return blocks.map(([, code = ""]) => code);
}
