// What the browser tests run against: the Worker under `wrangler dev`, a namespace, and two other sites.

import { join } from "node:path";
import type { TestContext } from "node:test";

import { Edgepool, type NewJob } from "#client";
import { build } from "esbuild";

import { connectionTo, createNamespace, kubectl } from "../../scripts/lib/dev/cluster.ts";
import { ROOT, type Cleanup } from "../../scripts/lib/dev/process.ts";
import { listen } from "../../scripts/lib/dev/server.ts";
import { LOCAL_POOLS, newSecrets, startWorker } from "../../scripts/lib/dev/worker.ts";
import { launch, newPage } from "./browser.ts";

export type Deployment = Awaited<ReturnType<typeof deploy>>;

export async function deploy(cleanup: Cleanup) {
  const secrets = newSecrets();
  const [allowedSite, otherSite] = [await serveSite(cleanup), await serveSite(cleanup)];
  const namespace = await createNamespace(cleanup, "edgepool-console");
  const vars = {
    ...secrets,
    CORS_ALLOWED_ORIGINS: allowedSite,
    ...LOCAL_POOLS,
  };
  const { address: url } = await startWorker(cleanup, { vars, caPem: namespace.caPem, port: 0 });
  const browser = await launch();
  cleanup.add(() => browser.close());
  const admin = new Edgepool({ url, token: secrets.ADMIN_TOKEN });

  return {
    url,
    adminToken: secrets.ADMIN_TOKEN,
    admin,
    namespace,
    allowedSite,
    otherSite,
    open: (id: string, token: string) => new Edgepool({ url, token }).workspace(id),
    newPage: (context: TestContext) => newPage(browser, context),

    /** A workspace whose pool is the namespace. */
    async connected(id: string, config: object = {}, token = namespace.token) {
      const workspace = admin.workspace(id);
      await workspace.create();
      await workspace.connect(connectionTo({ ...namespace, token }, config));
      return workspace;
    },

    /** Opens a link of the released form, which holds the token itself. */
    async signedIn(context: TestContext, workspace: string, token = secrets.ADMIN_TOKEN, run = "") {
      const page = await newPage(browser, context);
      await page.goto(`${url}/#token=${token}&workspace=${workspace}${run && `&run=${encodeURIComponent(run)}`}`);
      return page;
    },

    /** Opens a page of the console as the admin. `path` is the route, with its query. */
    async visit(context: TestContext, path: string) {
      const page = await newPage(browser, context);
      await page.goto(`${url}/#token=${secrets.ADMIN_TOKEN}&workspace=${path.split(/[/?]/)[0] ?? ""}`);
      await page.getByRole("button", { name: "Sign out" }).waitFor();
      await page.goto(`${url}/#/${path}`);
      return page;
    },

    /** A cluster administrator's token, and a name for the namespace of a set-up. */
    async forSetUp(purpose: string) {
      const name = `${namespace.name}-${purpose}`;
      cleanup.add(() =>
        kubectl(["delete", `namespace/${name}`, `clusterrolebinding/${name}`, "--ignore-not-found", "--wait=false"]),
      );
      await kubectl([
        "create",
        "clusterrolebinding",
        name,
        "--clusterrole=cluster-admin",
        `--serviceaccount=${namespace.name}:${purpose}`,
      ]);
      await kubectl([`--namespace=${namespace.name}`, "create", "serviceaccount", purpose]);
      return { name, token: await kubectl([`--namespace=${namespace.name}`, "create", "token", purpose]) };
    },
  };
}

export function sh(runId: string, jobId: string, script: string): NewJob {
  return { runId, jobId, kind: "exec", spec: { command: ["sh", "-c", script] } };
}

export async function bundleClient(): Promise<string> {
  const entryPoints = [join(ROOT, "clients/typescript/src/index.ts")];
  const { outputFiles } = await build({ entryPoints, bundle: true, format: "esm", platform: "neutral", write: false });
  return outputFiles.map(({ text }) => text).join("");
}

/** An origin with an empty page, and the client at /client.js. */
async function serveSite(cleanup: Cleanup): Promise<string> {
  const client = await bundleClient();
  return listen(cleanup, (request, response) => {
    const isScript = request.url === "/client.js";
    response.writeHead(200, { "content-type": isScript ? "text/javascript" : "text/html" }).end(isScript ? client : "");
  });
}
