import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

import { relative } from "../lib/format.ts";
import { useNow } from "../lib/hooks.ts";

export type Tone = "plain" | "good" | "busy" | "warn" | "bad";

interface Titled {
  title: string;
  actions?: ComponentChildren;
  children?: ComponentChildren;
}

export function Page({
  title,
  badge,
  lead,
  actions,
  children,
}: Titled & { badge?: ComponentChildren; lead?: ComponentChildren }) {
  const heading = useRef<HTMLHeadingElement>(null);
  useLayoutEffect(() => {
    document.title = `${title} · edgepool`;
    // Move the focus to the heading, so that screen readers and Tab start from the top, as after a page load.
    heading.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [title]);
  return (
    <main class="page stack">
      <header class="row spread">
        <div>
          <div class="row">
            <h1 ref={heading} tabIndex={-1}>
              {title}
            </h1>
            {badge}
          </div>
          {lead && <div class="muted">{lead}</div>}
        </div>
        <div class="row">{actions}</div>
      </header>
      {children}
    </main>
  );
}

/** `flush` lets a table or a log reach the card's edges. */
export function Card({ title, actions, flush, children }: Partial<Titled> & { flush?: boolean }) {
  return (
    <section class="card" aria-label={title}>
      {title && (
        <header class="row spread">
          <h2>{title}</h2>
          <div class="row">{actions}</div>
        </header>
      )}
      {flush ? children : <div class="padded stack">{children}</div>}
    </section>
  );
}

/** A list of names and values. Entries without a value are omitted. */
export function Facts({ facts, inline }: { facts: Record<string, ComponentChildren>; inline?: boolean }) {
  return (
    <dl class={inline ? "facts inline" : "facts"}>
      {Object.entries(facts).map(([name, value]) =>
        value || value === 0 ? (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ) : null,
      )}
    </dl>
  );
}

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return (
    <span class="badge" data-tone={tone}>
      {children}
    </span>
  );
}

/** Hidden from screen readers, as the number is always shown beside it. */
export function Meter({ value, of, tone }: { value: number; of: number; tone?: Tone }) {
  return (
    <div class="meter" data-tone={tone} aria-hidden="true">
      <div style={{ width: `${of > 0 ? Math.min(100, (100 * value) / of) : 0}%` }} />
    </div>
  );
}

export function Time({ at }: { at: number }) {
  const date = new Date(at);
  return (
    <time dateTime={date.toISOString()} title={date.toLocaleString()}>
      {relative(at, useNow())}
    </time>
  );
}

export interface Tab {
  title: string;
  link: string;
  isCurrent: boolean;
}

export function Tabs({ label, tabs }: { label: string; tabs: Tab[] }) {
  return (
    <nav class="tabs" aria-label={label}>
      {tabs.map(({ title, link, isCurrent }) => (
        <a key={title} href={link} aria-current={isCurrent ? "page" : undefined}>
          {title}
        </a>
      ))}
    </nav>
  );
}
