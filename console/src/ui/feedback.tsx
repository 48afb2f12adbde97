import { ApiError } from "#client";
import type { ComponentChildren } from "preact";

import { sentence } from "../lib/format.ts";
import type { Loaded } from "../lib/hooks.ts";
import { useRights } from "../lib/rights.ts";
import { currentRoute, href } from "../lib/route.ts";
import { Button } from "./button.tsx";
import { Icon } from "./icon.tsx";
import type { Tone } from "./layout.tsx";

const ICONS = { plain: "info", good: "pass", busy: "clock", warn: "warning", bad: "fail" } as const;

export function Notice({
  tone,
  title,
  children,
}: {
  tone: Tone;
  title?: ComponentChildren;
  children?: ComponentChildren;
}) {
  return (
    <div class="notice" data-tone={tone} role={tone === "bad" ? "alert" : "status"}>
      <Icon name={ICONS[tone]} />
      <div>
        {title && <strong>{title}</strong>}
        {children}
      </div>
    </div>
  );
}

/** Renders an API message, with text in backticks as code. It is capitalised unless it `continues` a sentence. */
export function Prose({ text, continues }: { text: string; continues?: boolean }) {
  const parts = (continues ? text : sentence(text)).split(/`([^`]+)`/);
  return <span class="prose">{parts.map((part, index) => (index % 2 ? <code>{part}</code> : part))}</span>;
}

export function Failure({ error, children }: { error: unknown; children?: ComponentChildren }) {
  const apiError = error instanceof ApiError ? error : undefined;
  return (
    <Notice tone="bad" title={<Prose text={error instanceof Error ? error.message : String(error)} />}>
      {apiError && <Remedy error={apiError} />}
      {children}
      {apiError && apiError.status >= 500 && <span class="small">Request {apiError.requestId}</span>}
    </Notice>
  );
}

/** The API's remedies are written for programs. Where a page mends the fault, this links to that page. */
function Remedy({ error: { reason, remedy } }: { error: ApiError }) {
  const [workspace = ""] = currentRoute().segments;
  const { may } = useRights();
  switch (reason) {
    case "no_connection":
      return may.manage ? <a href={href(workspace, "pool")}>Connect a pool</a> : "Ask its manager to connect one.";
    case "unknown_workspace":
      return <a href={href()}>Choose or create a workspace</a>;
    case "unknown_run":
      return <a href={href(workspace, "runs")}>See the runs that are kept</a>;
    case "pod_unreachable":
      return may.manage ? <a href={href(workspace, "pool")}>Test the connection</a> : null;
    case "run_paused":
      return "Resume the run first.";
    case "precondition_failed":
      return "Someone else has changed the connection. Close this, look at their change, and try again.";
    default:
      return remedy ? <Prose text={remedy} /> : null;
  }
}

export function Empty({
  title,
  action,
  children,
}: {
  title: string;
  action?: ComponentChildren;
  children?: ComponentChildren;
}) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
      {action}
    </div>
  );
}

/** Renders the loading and error states of fetched data. After an error, the earlier data stays visible below it. */
export function Await<T>({ loaded, children }: { loaded: Loaded<T>; children: (data: T) => ComponentChildren }) {
  const { data, error, reload } = loaded;
  return (
    <>
      {error !== undefined && (
        <Failure error={error}>
          <div class="row">
            <Button onClick={reload}>Try again</Button>
            {data !== undefined && "What is shown below may be out of date."}
          </div>
        </Failure>
      )}
      {data !== undefined && children(data)}
      {data === undefined && error === undefined && (
        <div class="loading row" role="status">
          <span class="spinner" /> Loading
        </div>
      )}
    </>
  );
}

export function withoutRepeats<T extends { message: string }>(messages: T[] = [], shown: { message: string }[] = []) {
  return messages.filter(({ message }) => !shown.some((other) => other.message === message));
}

export function WarningList({ messages = [] }: { messages?: { message: string }[] }) {
  return (
    <>
      {messages.map(({ message }) => (
        <Notice key={message} tone="warn">
          <Prose text={message} />
        </Notice>
      ))}
    </>
  );
}
