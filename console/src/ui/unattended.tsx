import { NetworkError } from "#client";

import { dismiss, useUnattended, type Unattended } from "../lib/unattended.ts";
import { Button } from "./button.tsx";
import { Notice, Prose } from "./feedback.tsx";

/** The outcome of each request that the user left before its answer. */
export function UnattendedRequests() {
  const requests = useUnattended();
  if (requests.length === 0) return null;
  return (
    <aside class="unattended stack tight" aria-label="Requests that you left">
      {requests.map((request) => (
        <Outcome request={request} />
      ))}
    </aside>
  );
}

function Outcome({ request }: { request: Unattended }) {
  const { title, link, state, error } = request;
  if (state === "pending") return <Notice tone="busy" title={`${title}: already sent, and waiting for the answer`} />;
  const isUnknown = error instanceof NetworkError;
  const verdict = state === "done" ? "it went through" : isUnknown ? "it may have gone through" : "it failed";
  return (
    <Notice tone={state === "done" ? "good" : "bad"} title={`${title}: ${verdict}`}>
      {error instanceof Error && <Prose text={error.message} />}
      <div class="row">
        {link && (state === "done" || isUnknown) && (
          <a class="button" href={link} onClick={() => dismiss(request)}>
            Show
          </a>
        )}
        <Button onClick={() => dismiss(request)}>Dismiss</Button>
      </div>
    </Notice>
  );
}
