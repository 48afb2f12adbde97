// Reading and writing a config by dotted paths, such as `resources.limits.cpu`.

export type Payload = Record<string, unknown>;

function isPayload(value: unknown): value is Payload {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function payloadOf(config: { kind: string }): Payload {
  return (config as Payload)[config.kind] as Payload;
}

/** Removes a value and returns it. An object that this leaves empty is removed too. */
export function take(payload: Payload, path: string): unknown {
  const [key = "", ...rest] = path.split(".");
  const child = payload[key];
  if (rest.length === 0) {
    Reflect.deleteProperty(payload, key);
    return child;
  }
  if (!isPayload(child)) return undefined;
  const value = take(child, rest.join("."));
  if (value !== undefined && Object.keys(child).length === 0) Reflect.deleteProperty(payload, key);
  return value;
}

export function put(payload: Payload, path: string, value: unknown): void {
  const [key = "", ...rest] = path.split(".");
  if (rest.length === 0) payload[key] = value;
  else put(isPayload(payload[key]) ? payload[key] : (payload[key] = {}), rest.join("."), value);
}

/** The JSON merge patch that turns `before` into `after`. */
export function patchBetween(before: unknown, after: unknown): unknown {
  if (!isPayload(before) || !isPayload(after)) return after;
  const keys = Object.keys({ ...before, ...after });
  return Object.fromEntries(keys.map((key) => [key, key in after ? patchBetween(before[key], after[key]) : null]));
}
