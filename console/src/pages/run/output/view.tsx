import { useEffect, useRef, useState } from "preact/hooks";

import { byteSize, plural } from "../../../lib/format.ts";
import { Button } from "../../../ui/button.tsx";
import { Download } from "../../../ui/download.tsx";
import { Failure, Notice } from "../../../ui/feedback.tsx";
import { OutputScreen } from "./screen.ts";
import { Search } from "./search.tsx";
import type { Source } from "./sources.ts";
import { OutputText } from "./text.ts";

export function OutputView({ source }: { source: Source }) {
  const [attempt, setAttempt] = useState(0);
  return <Attempt key={attempt} source={source} onRetry={() => setAttempt(attempt + 1)} />;
}

function Attempt({ source, onRetry }: { source: Source; onRetry: () => void }) {
  const element = useRef<HTMLDivElement>(null);
  const screen = useRef<OutputScreen>(undefined);
  const [text] = useState(() => new OutputText());
  const [skipsStart] = useState(source.skipsStart);
  const [[firstLine, lastLine], setLines] = useState([0, 0]);
  const [missing, setMissing] = useState(0);
  const [ending, setEnding] = useState<{ error?: unknown }>();
  const [downloadError, setDownloadError] = useState<unknown>();

  useEffect(() => {
    if (!element.current) return;
    const controller = new AbortController();
    const { signal } = controller;
    const drawn = (screen.current = new OutputScreen(element.current, text, () => setLines(drawn.lines), signal));
    const follow = async () => {
      for await (const piece of source.follow(signal)) {
        if (typeof piece === "number") setMissing((old) => old + piece);
        text.append(typeof piece === "string" ? piece : `\n\x1b[0;7m[${byteSize(piece)} is missing here]\x1b[0m\n`);
        drawn.update();
      }
    };
    follow().then(
      () => setEnding({}),
      (error: unknown) => setEnding({ error }),
    );
    return () => controller.abort();
  }, []);

  const total = plural(text.lineCount, "line");
  const isPart = text.last > 1 && lastLine > 0;
  return (
    <div class="stack tight">
      {ending?.error !== undefined && (
        <Failure error={ending.error}>
          <div>
            <Button onClick={onRetry}>Try again</Button>
          </div>
        </Failure>
      )}
      {downloadError !== undefined && <Failure error={downloadError} />}
      {missing > 0 && (
        <Notice tone="warn">
          {byteSize(missing)} of this output is missing, as it passed the limit of what is kept. A mark shows where.
        </Notice>
      )}
      {(skipsStart || text.first > 0) && (
        <Notice tone="warn">
          The start is not shown or searched, as the output is too long for a page. Download it.
        </Notice>
      )}
      <div class="row spread">
        <Search text={text} onMatch={(position, term) => screen.current?.showMatch(position, term)} />
        <div class="row tools">
          <span class="muted small">
            {isPart ? `${firstLine.toLocaleString()} to ${lastLine.toLocaleString()} of ${total}` : total}
            {!ending && " so far"}
          </span>
          <Button kind="quiet" icon="start" label="Go to the start" onClick={() => screen.current?.showStart()} />
          <Button kind="quiet" icon="end" label="Go to the end" onClick={() => screen.current?.showEnd()} />
          <Download
            fileName={source.fileName}
            label="Download the output"
            read={source.download}
            onError={setDownloadError}
          >
            Download
          </Download>
        </div>
      </div>
      <div class="screen output" role="log" aria-live="off" aria-label="Output">
        <div ref={element} />
        {text.size === 0 && <p>{ending ? "No output." : "Waiting for output…"}</p>}
      </div>
    </div>
  );
}
