// A relay that puts the apiserver a round trip away.

import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { Transform, pipeline } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

import type { Cleanup } from "../../scripts/lib/dev/process.ts";
import { duration, median } from "./measure.ts";

/** In milliseconds. scripts/bench sets it. */
export const ROUND_TRIP = Number(process.env.ROUND_TRIP_MS ?? 0);
/** Like TCP's window: at most this many bytes are on their way in one direction. */
const WINDOW = 32 << 20;

/** The median, with the number of round trips that it makes. */
export function inRoundTrips(samples: number[]): string {
  const ms = median(samples);
  return ROUND_TRIP ? `${duration(ms)}, ${(ms / ROUND_TRIP).toFixed(2)} RT` : duration(ms);
}

/** Returns the URL at which `url` is `ROUND_TRIP` away. A new connection costs a round trip before TLS can begin. */
export async function distant(cleanup: Cleanup, url: string): Promise<string> {
  if (!ROUND_TRIP) return url;
  const target = new URL(url);
  const server = createServer({ noDelay: true, allowHalfOpen: true }, (near) => {
    const far = connect({ host: target.hostname, port: Number(target.port), noDelay: true, allowHalfOpen: true });
    carry(near, far, performance.now() + ROUND_TRIP);
    carry(far, near, 0);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanup.add(() => Promise.resolve(server.close()));
  return `${target.protocol}//127.0.0.1:${(server.address() as AddressInfo).port}`;
}

function carry(from: Socket, to: Socket, notBefore: number): void {
  const stamp = new Transform({
    readableObjectMode: true,
    readableHighWaterMark: WINDOW / 2 ** 16,
    transform(bytes: Buffer, _, done) {
      done(null, { bytes, due: Math.max(performance.now(), notBefore) + ROUND_TRIP / 2 });
    },
  });
  async function* deliver(stamped: AsyncIterable<{ bytes: Buffer; due: number }>) {
    for await (const { bytes, due } of stamped) {
      const timeLeft = due - performance.now();
      if (timeLeft > 0) await sleep(timeLeft);
      yield bytes;
    }
  }
  // A failure in either direction destroys both sockets, which is all that there is to do.
  pipeline(from, stamp, deliver, to, () => undefined);
}
