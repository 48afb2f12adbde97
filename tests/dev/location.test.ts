// What the built Worker asks of Cloudflare for a location hint and a jurisdiction. workerd itself has no regions.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test, type TestContext } from "node:test";

import { Edgepool, type LocationHint } from "#client";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";

import { builtWorker } from "../../scripts/lib/dev/miniflare.ts";
import { ROOT } from "../../scripts/lib/dev/process.ts";
import { newSecrets } from "../../scripts/lib/dev/worker.ts";

/** Wraps the Worker. `/asked` lists the objects that it has asked for since the last time. */
const RECORDER = `
import Worker from "./index.js";
export { Directory, Workspace } from "./index.js";

const asked = [];
export default class extends Worker {
  fetch(request) {
    if (request.url.endsWith("/asked")) return Response.json(asked.splice(0));
    const namespace = Object.getPrototypeOf(this.env.WORKSPACES);
    namespace.getByName = function (name, options, jurisdiction) {
      asked.push([name, jurisdiction, options?.locationHint].filter(Boolean).join(" "));
      return this.get(this.idFromName(name), options);
    };
    if (this.env.HAS_JURISDICTIONS) {
      namespace.jurisdiction = function (jurisdiction) {
        return { getByName: (name, options) => this.getByName(name, options, jurisdiction) };
      };
    }
    return super.fetch(request);
  }
}`;

async function deploy(context: TestContext, vars: Record<string, string>) {
  const [built, secrets] = [builtWorker(), newSecrets()];
  const recorder = { type: "ESModule" as const, path: join(ROOT, "build/recorder.js"), contents: RECORDER };
  const worker = new Miniflare(
    convertV4MiniflareOptions({
      ...built,
      modules: [recorder, ...built.modules],
      bindings: { ...secrets, ...vars },
      handleStructuredLogs: () => undefined,
    }),
  );
  context.after(() => worker.dispose());
  const url = (await worker.ready).origin;
  const admin = new Edgepool({ url, token: secrets.ADMIN_TOKEN, retries: 0 });
  return {
    admin,
    ci: admin.workspace("ci"),
    asked: async (): Promise<unknown> => (await fetch(`${url}/asked`)).json(),
  };
}

test("a hint goes with the call that creates the workspace, and a wrong one calls no object", async (context) => {
  const { ci, asked } = await deploy(context, {});
  await assert.rejects(ci.create({ locationHint: "europe" as LocationHint }), { reason: "invalid_input" });
  await ci.create({ locationHint: "weur" });
  await ci.get();
  assert.deepEqual(await asked(), ["ci weur", "directory", "ci"]);
});

test("a jurisdiction goes with every call, those of the data path included", async (context) => {
  const { admin, ci, asked } = await deploy(context, { JURISDICTION: "eu", HAS_JURISDICTIONS: "true" });
  await ci.create({ locationHint: "eeur" });
  await admin.listWorkspaces();
  await assert.rejects(ci.run("none").files.read("a"), { reason: "unknown_run" });
  assert.deepEqual(await asked(), ["ci eu eeur", "directory eu", "directory eu", "ci eu"]);
});

test("a local Worker runs with a jurisdiction set, but not with a misspelt one", async (context) => {
  assert.equal((await (await deploy(context, { JURISDICTION: "eu" })).ci.create()).id, "ci");
  const { ci, asked } = await deploy(context, { JURISDICTION: "europe" });
  await assert.rejects(ci.create(), { reason: "unknown_jurisdiction" });
  assert.deepEqual(await asked(), []);
});
