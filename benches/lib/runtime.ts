// Bare workerd with the built Worker and its rivals. `wrangler dev` would add about 8 ms to each request.

import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { openSync, readFileSync } from "node:fs";
import { copyFile, mkdir, readFile, writeFile } from "node:fs/promises";
import { createServer, type AddressInfo } from "node:net";
import { join } from "node:path";

import { build } from "esbuild";

import { ROOT, temporaryFolder, type Cleanup } from "../../scripts/lib/dev/process.ts";
import { newSecrets } from "../../scripts/lib/dev/worker.ts";
import type { Readings } from "../workers/meter.ts";
import { Client } from "./http.ts";
import { until } from "./measure.ts";

export interface RuntimeOptions {
  /** Trust this CA, or send every outbound request to this port as plain HTTP. */
  outbound: { caPem: string } | { port: number };
  /** Counts requests, row writes and memory around the Worker. Timings are taken without it. */
  metered?: boolean;
  /** Opens V8's inspector, for a profile. */
  inspected?: boolean;
}

export class Runtime {
  readonly #secrets = newSecrets();
  #process?: ChildProcess;
  #folder = "";
  url = "";
  peerUrl = "";
  bareUrl = "";
  inspector = "";

  static async start(cleanup: Cleanup, options: RuntimeOptions): Promise<Runtime> {
    const runtime = new Runtime();
    runtime.#folder = await temporaryFolder(cleanup);
    cleanup.add(() => runtime.kill());
    await runtime.#configure(options);
    if (options.inspected) runtime.inspector = `127.0.0.1:${await freePort()}`;
    await runtime.restart();
    return runtime;
  }

  get storage(): string {
    return join(this.#folder, "storage");
  }

  /** User and system time so far. */
  get cpuMs(): number {
    const fields = readFileSync(`/proc/${String(this.#process?.pid)}/stat`, "utf8").split(" ");
    return (Number(fields[13]) + Number(fields[14])) * 10;
  }

  /** `kill -9`. */
  async kill(): Promise<void> {
    if (this.#process?.kill("SIGKILL")) await once(this.#process, "exit");
  }

  async restart(): Promise<void> {
    await this.kill();
    const inspect = this.inspector ? [`--inspector-addr=${this.inspector}`] : [];
    const log = openSync(join(this.#folder, "log"), "a");
    this.#process = spawn(
      join(ROOT, "node_modules/workerd/bin/workerd"),
      ["serve", "config.capnp", "--verbose", ...inspect],
      {
        cwd: this.#folder,
        env: { PWD: this.#folder },
        stdio: ["ignore", log, log],
      },
    );
    await until("workerd", async () => {
      if (this.#process?.exitCode !== null) throw new Error(await readFile(join(this.#folder, "log"), "utf8"));
      return new Client(this.url).send("GET", "/healthz").then(Boolean, () => false);
    });
  }

  /** Creates a workspace with this connection, and returns a client that holds one of its own tokens. */
  async workspace(id: string, connection: object): Promise<Client> {
    const base = `${this.url}/workspaces/${id}`;
    const admin = new Client(base, this.#secrets.ADMIN_TOKEN);
    await admin.call("PUT", "");
    await admin.call("POST", "/runner-pool/connection", connection);
    const { token } = await admin.call<{ token: string }>("POST", "/tokens", { name: "bench", scopes: ["manage"] });
    return new Client(base, token);
  }

  readings(): Promise<Readings> {
    return new Client(this.url).call("GET", "/meter");
  }

  async #configure({ outbound, metered }: RuntimeOptions): Promise<void> {
    const folder = this.#folder;
    await mkdir(this.storage);
    for (const file of ["index.js", "index_bg.wasm"]) await copyFile(join(ROOT, "build", file), join(folder, file));
    await build({
      entryPoints: ["meter", "peer", "bare"].map((name) => join(ROOT, `benches/workers/${name}.ts`)),
      outdir: folder,
      bundle: true,
      format: "esm",
      conditions: ["workerd"],
      external: ["node:*", "edgepool-worker"],
    });
    const [port, peerPort, barePort] = [await freePort(), await freePort(), await freePort()];
    const at = (port: number) => `http://127.0.0.1:${port}`;
    [this.url, this.peerUrl, this.bareUrl] = [at(port), at(peerPort), at(barePort)];
    const wrangler = await readFile(join(ROOT, "wrangler.toml"), "utf8");
    const deployed = (key: string) => new RegExp(`^${key} = (.*)`, "m").exec(wrangler)?.[1] ?? "";
    const date = deployed("compatibility_date");
    const internet =
      "port" in outbound
        ? `external = (address = "127.0.0.1:${outbound.port}", http = ())`
        : `network = (allow = ["local"], tlsOptions = (trustedCertificates = [${JSON.stringify(outbound.caPem)}]))`;
    const secrets = Object.entries(this.#secrets).map(([name, value]) => `(name = "${name}", text = "${value}")`);
    const config = `using Workerd = import "/workerd/workerd.capnp";
      const config :Workerd.Config = (
        sockets = [
          (name = "edgepool", address = "127.0.0.1:${port}", http = (), service = "edgepool"),
          (name = "peer", address = "127.0.0.1:${peerPort}", http = (), service = "peer"),
          (name = "bare", address = "127.0.0.1:${barePort}", http = (), service = "bare"),
        ],
        services = [
          (name = "internet", ${internet}),
          (name = "storage", disk = (path = "storage", writable = true)),
          (name = "peer", worker = (modules = [(name = "peer", esModule = embed "peer.js")], compatibilityDate = ${date})),
          (name = "bare", worker = (
            modules = [(name = "bare", esModule = embed "bare.js")],
            compatibilityDate = ${date},
            compatibilityFlags = ${deployed("compatibility_flags")},
            durableObjectNamespaces = [(className = "Relay", uniqueKey = "relays", enableSql = true)],
            durableObjectStorage = (localDisk = "storage"),
            bindings = [(name = "RELAYS", durableObjectNamespace = "Relay")],
          )),
          (name = "edgepool", worker = (
            modules = [
              ${metered ? '(name = "meter", esModule = embed "meter.js"),' : ""}
              (name = "edgepool-worker", esModule = embed "index.js"),
              (name = "index_bg.wasm", wasm = embed "index_bg.wasm"),
            ],
            compatibilityDate = ${date},
            compatibilityFlags = ${deployed("compatibility_flags")},
            durableObjectNamespaces = [
              (className = "Workspace", uniqueKey = "workspaces", enableSql = true),
              (className = "Directory", uniqueKey = "directory", enableSql = true),
            ],
            durableObjectStorage = (localDisk = "storage"),
            bindings = [
              (name = "WORKSPACES", durableObjectNamespace = "Workspace"),
              (name = "DIRECTORY", durableObjectNamespace = "Directory"),
              ${secrets.join(",")}
            ],
          )),
        ],
      );`;
    await writeFile(join(folder, "config.capnp"), config);
  }
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  server.close();
  return port;
}
