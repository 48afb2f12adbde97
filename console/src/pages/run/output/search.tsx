import { useState } from "preact/hooks";

import { plural } from "../../../lib/format.ts";
import { Button } from "../../../ui/button.tsx";
import type { OutputText, Position } from "./text.ts";

interface Found {
  positions: Position[];
  index: number;
  /** The text's size at the time, which shows whether the search is out of date. */
  size: number;
}

export function Search({ text, onMatch }: { text: OutputText; onMatch: (position: Position, term: string) => void }) {
  const [term, setTerm] = useState("");
  const [found, setFound] = useState<Found>();

  const step = (by: 1 | -1) => {
    if (!term) return;
    const positions = found?.size === text.size ? found.positions : text.search(term);
    const from = found?.index ?? (by > 0 ? -1 : 0);
    const index = (from + by + positions.length) % positions.length || 0;
    setFound({ positions, index, size: text.size });
    if (positions[index]) onMatch(positions[index], term);
  };
  const type = (value: string) => {
    setTerm(value);
    setFound(undefined);
  };
  return (
    <div class="row search">
      <input
        class="input"
        type="search"
        aria-label="Search the output"
        placeholder="Search, then Enter"
        value={term}
        onInput={(event) => type(event.currentTarget.value)}
        onKeyDown={({ key, shiftKey }) => key === "Enter" && step(shiftKey ? -1 : 1)}
      />
      <Button kind="quiet" icon="up" label="Previous match" onClick={() => step(-1)} />
      <Button kind="quiet" icon="down" label="Next match" onClick={() => step(1)} />
      <span class="muted small" role="status">
        {found &&
          (found.positions.length > 0
            ? `${(found.index + 1).toLocaleString()} of ${plural(found.positions.length, "matching line")}`
            : "No match")}
      </span>
    </div>
  );
}
