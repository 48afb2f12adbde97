// The built Worker in workerd, with storage that outlasts a restart. `wrangler dev` would add about 8 ms to a request.

import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { openSync, readFileSync } from "node:fs";
import { copyFile, mkdir, readFile, writeFile } from "node:fs/promises";
import { createServer, type AddressInfo } from "node:net";
import { dirname, join } from "node:path";

import { build } from "esbuild";

import { ROOT, temporaryFolder, type Cleanup } from "../../scripts/lib/dev/process.ts";
import { newSecrets } from "../../scripts/lib/dev/worker.ts";
import type { Readings } from "../workers/meter.ts";
import { Client } from "./http.ts";
import { until } from "./measure.ts";

export interface RuntimeOptions {
  /** Trust this CA, or send every outbound request to this port as plain HTTP. */
  outbound: { caPem: string } | { port: number };
  /** The folder with the wrangler.toml of the Worker to serve. By default it is this checkout. */
  project?: string;
  /** The Worker's variables. */
  vars?: Record<string, string>;
  /** Counts requests, row writes and wasm memory, for `readings`. That slows the Worker a little. */
  metered?: boolean;
  /** Opens V8's inspector, for a profile. */
  inspected?: boolean;
  /** Makes each of V8's collections a full one. Otherwise workerd on a large machine keeps garbage for minutes. */
  collectsFully?: boolean;
  /** Also serves cat-factory's transport, at `catFactoryUrl`. */
  withCatFactory?: boolean;
}

type Addresses = Record<"edgepool" | "meter" | "catFactory" | "inspector", string>;

export class Runtime {
  readonly secrets = newSecrets();
  readonly #options: RuntimeOptions;
  readonly #folder: string;
  readonly #addresses: Addresses;
  #process?: ChildProcess;

  private constructor(options: RuntimeOptions, folder: string, addresses: Addresses) {
    this.#options = options;
    this.#folder = folder;
    this.#addresses = addresses;
  }

  static async start(cleanup: Cleanup, options: RuntimeOptions): Promise<Runtime> {
    const [edgepool, meter, catFactory, inspector] = await Promise.all([
      freeAddress(),
      freeAddress(),
      freeAddress(),
      freeAddress(),
    ]);
    const runtime = new Runtime(options, await temporaryFolder(cleanup), { edgepool, meter, catFactory, inspector });
    cleanup.add(() => runtime.kill());
    await mkdir(runtime.storage);
    await runtime.deploy(options.project ?? ROOT);
    return runtime;
  }

  get url(): string {
    return `http://${this.#addresses.edgepool}`;
  }

  get catFactoryUrl(): string {
    return `http://${this.#addresses.catFactory}`;
  }

  get inspectorUrl(): string {
    return `ws://${this.#addresses.inspector}/edgepool`;
  }

  get storage(): string {
    return join(this.#folder, "storage");
  }

  /** All that workerd and the Worker have printed, across restarts. */
  get log(): string {
    return readFileSync(join(this.#folder, "log"), "utf8");
  }

  /** workerd's user and system time since its last start, in steps of 10 ms. */
  get cpuMs(): number {
    const fields = readFileSync(`/proc/${String(this.#process?.pid)}/stat`, "utf8").split(" ");
    return (Number(fields[13]) + Number(fields[14])) * 10;
  }

  get residentBytes(): number {
    const status = readFileSync(`/proc/${String(this.#process?.pid)}/status`, "utf8");
    return Number(/VmRSS:\s*(\d+)/.exec(status)?.[1]) * 1024;
  }

  /** `kill -9`. */
  async kill(): Promise<void> {
    if (this.#process?.kill("SIGKILL")) await once(this.#process, "exit");
  }

  async restart(): Promise<void> {
    await this.kill();
    const inspect = this.#options.inspected ? [`--inspector-addr=${this.#addresses.inspector}`] : [];
    const log = openSync(join(this.#folder, "log"), "a");
    this.#process = spawn(
      join(ROOT, "node_modules/workerd/bin/workerd"),
      ["serve", "config.capnp", "--verbose", ...inspect],
      { cwd: this.#folder, env: { PWD: this.#folder }, stdio: ["ignore", log, log] },
    );
    await until("workerd", async () => {
      if (this.#process?.exitCode !== null) throw new Error(this.log);
      return new Client(this.url).send("GET", "/healthz").then(Boolean, () => false);
    });
  }

  /** Serves the built Worker of this project, with the same URL, secrets and storage as before. */
  async deploy(project: string): Promise<void> {
    await this.kill();
    const toml = await readFile(join(project, "wrangler.toml"), "utf8");
    const setting = (key: string) => new RegExp(`^${key} = (.*)`, "m").exec(toml)?.[1] ?? "";
    const built = dirname(join(project, JSON.parse(setting("main")) as string));
    for (const file of ["index.js", "index_bg.wasm"]) await copyFile(join(built, file), join(this.#folder, file));
    if (this.#options.metered) await this.#bundle("meter");
    if (this.#options.withCatFactory) await this.#bundle("cat-factory");
    const config = this.#config(setting("compatibility_date"), setting("compatibility_flags"));
    await writeFile(join(this.#folder, "config.capnp"), config);
    await this.restart();
  }

  /** Creates a workspace with this connection, and returns a client that holds one of its own tokens. */
  async workspace(id: string, connection: object): Promise<Client> {
    const base = `${this.url}/workspaces/${id}`;
    const admin = new Client(base, this.secrets.ADMIN_TOKEN);
    await admin.call("PUT", "");
    await admin.call("POST", "/runner-pool/connection", connection);
    const { token } = await admin.call<{ token: string }>("POST", "/tokens", { name: "bench", scopes: ["manage"] });
    return new Client(base, token);
  }

  readings(): Promise<Readings> {
    return new Client(`http://${this.#addresses.meter}`).call("GET", "/");
  }

  async #bundle(worker: string): Promise<void> {
    await build({
      entryPoints: [join(ROOT, `benches/workers/${worker}.ts`)],
      outdir: this.#folder,
      bundle: true,
      format: "esm",
      conditions: ["workerd"],
      external: ["node:*", "edgepool-worker"],
    });
  }

  /** `date` and `flags` are TOML values, which are valid Cap'n Proto text too. */
  #config(date: string, flags: string): string {
    const { outbound, metered, collectsFully, withCatFactory } = this.#options;
    const socket = (name: keyof Addresses, service: string) =>
      `(name = "${name}", address = "${this.#addresses[name]}", http = (), service = ${service}),`;
    const internet =
      "port" in outbound
        ? `external = (address = "127.0.0.1:${outbound.port}", http = ())`
        : `network = (allow = ["local"], tlsOptions = (trustedCertificates = [${JSON.stringify(outbound.caPem)}]))`;
    const catFactory = `(name = "cat-factory", worker = (
      modules = [(name = "cat-factory", esModule = embed "cat-factory.js")],
      compatibilityDate = ${date},
    )),`;
    const secrets = Object.entries({ ...this.#options.vars, ...this.secrets }).map(
      ([name, value]) => `(name = "${name}", text = "${value}")`,
    );
    return `using Workerd = import "/workerd/workerd.capnp";
      const config :Workerd.Config = (
        v8Flags = [${collectsFully ? '"--gc-global"' : ""}],
        sockets = [
          ${socket("edgepool", '"edgepool"')}
          ${metered ? socket("meter", '(name = "edgepool", entrypoint = "meter")') : ""}
          ${withCatFactory ? socket("catFactory", '"cat-factory"') : ""}
        ],
        services = [
          (name = "internet", ${internet}),
          (name = "storage", disk = (path = "storage", writable = true)),
          ${withCatFactory ? catFactory : ""}
          (name = "edgepool", worker = (
            modules = [
              ${metered ? '(name = "meter", esModule = embed "meter.js"),' : ""}
              (name = "edgepool-worker", esModule = embed "index.js"),
              (name = "index_bg.wasm", wasm = embed "index_bg.wasm"),
            ],
            compatibilityDate = ${date},
            compatibilityFlags = ${flags},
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
  }
}

async function freeAddress(): Promise<string> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  server.close();
  return `127.0.0.1:${port}`;
}
