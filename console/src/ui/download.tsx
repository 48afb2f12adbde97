import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";

import { useAction } from "../lib/action.ts";
import { byteSize } from "../lib/format.ts";
import { Button } from "./button.tsx";

interface Props {
  fileName: string;
  label: string;
  read: () => AsyncIterable<Uint8Array | string>;
  /** Called with the error, or with nothing when a new download starts. */
  onError: (error?: unknown) => void;
  children?: ComponentChildren;
}

/** Long enough for the browser to ask where the file should go. */
const LINK_LIFE_MS = 60_000;

/** A link cannot carry the token, so the data is fetched first. One that breaks off is not saved. */
export function Download({ fileName, label, read, onError, children }: Props) {
  const [size, setSize] = useState(0);
  const action = useAction();
  const save = async () => {
    // The browser keeps blobs outside the page's memory, and on disk if they are large.
    const parts: Blob[] = [];
    onError();
    setSize(0);
    for await (const chunk of read()) {
      const part = new Blob([chunk as BlobPart]);
      parts.push(part);
      setSize((old) => old + part.size);
    }
    const url = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href: url, download: fileName }).click();
    setTimeout(() => URL.revokeObjectURL(url), LINK_LIFE_MS);
  };
  return (
    <Button
      kind="quiet"
      icon="download"
      label={label}
      busy={!!action.busy}
      onClick={() => action.run(() => save().catch(onError))}
    >
      {action.busy ? byteSize(size) : children}
    </Button>
  );
}
