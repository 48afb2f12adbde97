// The paths and values of `config get` and `config set`.

import { UsageError } from "../command.ts";
import type { Fields } from "../kubeconfig-files.ts";
import { isObject, type Config } from "./document.ts";

/** Maps of text, whose keys may hold dots. The number says how many names of a path come before such a key. */
const TEXT_MAPS = new Map(
  Object.entries({
    ...{ nodeSelector: 1, labels: 1, annotations: 1, imageVariants: 1 },
    ...{ resources: 2, podResources: 2, resourcesBySize: 2 },
  }),
);

/** Text fields whose value could look like JSON, and that may not be set yet. */
const TEXT_FIELDS = [
  ...["label", "namespace", "clusterName", "providerId", "shmSize", "image", "imageUi", "imageDeploy", "harnessImage"],
  ...["imagePullSecretName", "priorityClassName", "runtimeClassName", "serviceAccountName"],
  ...["storage.size", "storage.className"],
];

/** The keys that lead from the kind's fields to the value. */
export function keysOf(path: string, kind: string): string[] {
  const names = path.split(".");
  for (const prefix of ["config", kind]) if (names[0] === prefix) names.shift();
  if (names.includes("")) throw new UsageError("a path is names with a dot between them, such as resources.limits.cpu");
  const depth = TEXT_MAPS.get(names[0] ?? "") ?? Infinity;
  return names.length > depth ? [...names.slice(0, depth), names.slice(depth).join(".")] : names;
}

export function valueAt(root: unknown, keys: string[]): unknown {
  const child = (parent: unknown, key: string) =>
    typeof parent === "object" && parent !== null && Object.hasOwn(parent, key) ? (parent as Fields)[key] : undefined;
  return keys.reduce(child, root);
}

/** The merge patch of the kind's fields that makes these changes. */
export function patchOf(assignments: [path: string, text: string][], { kind, fields }: Config): Fields {
  let patch: Fields = {};
  for (const [path, text] of assignments) {
    const keys = keysOf(path, kind);
    if (keys.length === 0 || keys[0] === "kind")
      throw new UsageError("name a field; edgepool connect or edgepool config edit changes the kind");
    // A merge patch would turn the list into an object.
    const isInList = (key: string, depth: number) =>
      /\[\d*\]$/.test(key) || Array.isArray(valueAt(fields, keys.slice(0, depth)));
    if (keys.some(isInList)) throw new UsageError(`${path} is inside a list; set the whole list, as JSON`);
    patch = withValue(patch, keys, valueOf(path, text, isText(keys, fields)), path);
  }
  return patch;
}

function isText(keys: string[], fields: Fields): boolean {
  const isInTextMap = keys.length > (TEXT_MAPS.get(keys[0] ?? "") ?? Infinity);
  return isInTextMap || TEXT_FIELDS.includes(keys.join(".")) || typeof valueAt(fields, keys) === "string";
}

function valueOf(path: string, text: string, wantsText: boolean): unknown {
  try {
    const value: unknown = JSON.parse(text);
    return wantsText && value !== null && typeof value !== "string" ? text : value;
  } catch {
    if (wantsText || !/^\s*[[{]/.test(text)) return text;
    throw new UsageError(`the value of ${path} is not valid JSON; put it in single quotes, so that its own stay`);
  }
}

function withValue(patch: Fields, [key = "", ...rest]: string[], value: unknown, path: string): Fields {
  const old = valueAt(patch, [key]);
  if (old !== undefined && (rest.length === 0 || !isObject(old)))
    throw new UsageError(`${path} overlaps another change; make them one after the other`);
  return { ...patch, [key]: rest.length === 0 ? value : withValue(isObject(old) ? old : {}, rest, value, path) };
}
