// A namespace that the set-up has prepared for the repository cache, with a pod that serves git.

import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";

import { Edgepool } from "#client";

import { connectionTo, createNamespace, HARNESS_IMAGE, kubectl, PYTHON_IMAGE } from "../../scripts/lib/dev/cluster.ts";
import type { Cleanup } from "../../scripts/lib/dev/process.ts";
import { Runtime } from "./runtime.ts";

export async function poolWithGitServer(cleanup: Cleanup) {
  const namespace = await createNamespace(cleanup, "edgepool-repos");
  const inside = (args: string[], input?: string) => kubectl([`--namespace=${namespace.name}`, ...args], input);
  const password = randomBytes(16).toString("hex");
  const program = await readFile(new URL("git-server.py", import.meta.url), "utf8");
  const container = {
    ...{ name: "git", image: PYTHON_IMAGE, command: ["python3", "-c", program] },
    env: [{ name: "PASSWORD", value: password }],
    readinessProbe: { tcpSocket: { port: 8000 }, periodSeconds: 1 },
  };
  const spec = { containers: [container], terminationGracePeriodSeconds: 0 };
  await inside(["create", "-f-"], JSON.stringify({ apiVersion: "v1", kind: "Pod", metadata: { name: "git" }, spec }));

  const runtime = await Runtime.start(cleanup, { outbound: namespace });
  const admin = new Edgepool({ url: runtime.url, token: runtime.secrets.ADMIN_TOKEN });
  const pods = { image: PYTHON_IMAGE, harnessImage: HARNESS_IMAGE, repoCache: { image: PYTHON_IMAGE } };
  const connection = (config: object) => connectionTo(namespace, { ...pods, ...config });
  await inside(["wait", "pod/git", "--for=condition=Ready", "--timeout=120s"]);
  const address = await inside(["get", "pod/git", "--output=jsonpath={.status.podIP}"]);
  /** Runs a shell script in the folder of the server's repositories. */
  const onServer = async (script: string) =>
    (await inside(["exec", "git", "--", "sh", "-ec", `cd /tmp/git; ${script}`])).trim();

  return {
    ...{ namespace, inside, runtime, admin, connection, address, password, onServer },

    /** As `edgepool connect --setup` does it. */
    async setUp(config: object) {
      await admin.workspace("setup").create();
      const { yaml } = await admin.workspace("setup").setUp({ config: connection(config).config });
      cleanup.add(() => kubectl(["delete", "pv", `edgepool-repos-${namespace.name}`, "--wait=false"]));
      await kubectl(["apply", "--filename=-"], yaml);
      // Where it is enforced, it keeps pods from the server's private address.
      await inside(["delete", "networkpolicy/edgepool"]);
    },

    async workspace(id: string, config: object) {
      await admin.workspace(id).create();
      await admin.workspace(id).connect(connection(config));
      return admin.workspace(id);
    },

    /** How many clones, and fetches of new objects, the repository has served. */
    packsSent: async (name: string) => Number(await onServer(`grep -c /tmp/git/${name}/ /tmp/packs || true`)),
  };
}
