// Proxies, extra headers and refused WebSockets.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { test } from "node:test";
import { gzipSync } from "node:zlib";

import { byName, json, refusal } from "../../clients/typescript/test/server.ts";
import { proxyFor, webSocketThrough } from "../src/network.ts";
import { commandLine } from "./program.ts";

test("the proxy is chosen as curl chooses it", () => {
  const all = { https_proxy: "a:1", HTTPS_PROXY: "b:2", HTTP_PROXY: "c:3", ALL_PROXY: "https://d:4" };
  assert.equal(proxyFor("https://pool", all), "http://a:1");
  assert.equal(proxyFor("https://pool", { ...all, https_proxy: "" }), "http://b:2");
  assert.equal(proxyFor("http://pool", all), "https://d:4");
  assert.equal(proxyFor("https://pool", { http_proxy: "e:5" }), undefined);
});

test("HTTPS_PROXY carries requests and WebSockets with its password, unless NO_PROXY names the host", async (context) => {
  const { edgepool, url } = await commandLine(context, json({ runs: [] }));
  const asked = new Set<string>();
  const proxy = createServer().on("connect", (request, socket: Socket) => {
    asked.add(`${request.url ?? ""} ${request.headers["proxy-authorization"] ?? ""}`);
    socket.on("error", () => undefined).end("HTTP/1.1 403 Forbidden\r\n\r\n");
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  context.after(() => proxy.close());
  const address = `me:hunter2@127.0.0.1:${(proxy.address() as AddressInfo).port}`;

  const secure = { EDGEPOOL_URL: url.replace("http", "https"), HTTPS_PROXY: address };
  for (const [code, args] of [
    [1, ["token", "create", "a", "--scope", "read"]],
    [125, ["shell", "r"]],
  ] as const) {
    const output = await edgepool(code, [...args], secure);
    assert.match(output, /Proxy response \(403\)/);
    assert.doesNotMatch(output, /hunter2/);
    assert.deepEqual([...asked], [`${new URL(url).host} Basic ${btoa("me:hunter2")}`]);
    asked.clear();
  }
  await edgepool(0, ["runs"], { http_proxy: address, NO_PROXY: "127.0.0.1" });
});

test("extra headers go with requests and WebSockets, and a refused WebSocket says why", async (context) => {
  const unknown = refusal(404, "unknown_run", { "content-type": "application/json" });
  const steps = { runs: unknown, r: json({ phase: "Ready" }), terminal: unknown };
  const { edgepool, seen } = await commandLine(context, byName(steps));
  const headers = { EDGEPOOL_HEADERS: "CF-Access-Client-Id: id\r\nCF-Access-Client-Secret: a:b\n" };
  await edgepool(1, ["runs"], headers);
  assert.match(await edgepool(125, ["shell", "r"], headers), /edgepool runs lists the runs/);
  const sent = seen.map(({ headers }) => [headers.upgrade, headers["cf-access-client-secret"], headers.authorization]);
  assert.deepEqual(sent, [
    [undefined, "a:b", "Bearer token"],
    [undefined, "a:b", "Bearer token"],
    ["websocket", "a:b", "Bearer token"],
  ]);
  assert.doesNotMatch(await edgepool(2, ["runs"], { EDGEPOOL_HEADERS: "hunter2" }), /hunter2/);
});

test("a WebSocket's refusal is readable behind a proxy that compresses what it may", async (context) => {
  const server = createServer((request, response) => {
    const compresses = request.headers["accept-encoding"]?.includes("gzip");
    response.writeHead(502, { "content-type": "application/json", ...(compresses && { "content-encoding": "gzip" }) });
    response.end(compresses ? gzipSync('{"error":1}') : '{"error":1}');
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => server.close());
  const open = await webSocketThrough(undefined);
  const url = `ws://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const refusal = await new Promise<object>((resolve) => open(url, {}, resolve));
  assert.partialDeepStrictEqual(refusal, { status: 502, body: '{"error":1}' });
});
