// A TCP relay in front of the apiserver, with which a test gives one workspace an outage.

import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import type { TestContext } from "node:test";

export async function startRelay(context: TestContext, apiServerUrl: string) {
  const { hostname, port } = new URL(apiServerUrl);
  const sockets = new Set<Socket>();
  let isCut = false;
  const server = createServer((caller) => {
    if (isCut) return void caller.destroy();
    const apiServer = connect(Number(port), hostname);
    caller.pipe(apiServer).pipe(caller);
    for (const socket of [caller, apiServer]) sockets.add(socket.on("error", () => socket.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cut = () => {
    isCut = true;
    for (const socket of sockets) socket.destroy();
  };
  context.after(() => {
    cut();
    server.close();
  });
  return { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`, cut, mend: () => (isCut = false) };
}
