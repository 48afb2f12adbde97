import type { Identity } from "#client";
import type { ComponentChildren } from "preact";

import { href } from "./lib/route.ts";
import { switchTheme } from "./lib/theme.ts";
import { Button } from "./ui/button.tsx";
import { Icon } from "./ui/icon.tsx";

export function Brand() {
  return (
    <span class="brand">
      <img src="/icon.svg" alt="" width={24} height={24} />
      edgepool
    </span>
  );
}

interface Props {
  workspace?: string;
  identity?: Identity;
  onSignOut: () => void;
  children?: ComponentChildren;
}

export function TopBar({ workspace, identity, onSignOut, children }: Props) {
  return (
    <header class="topbar">
      <div>
        <Brand />
        {workspace && (
          <>
            <span class="slash" aria-hidden="true">
              /
            </span>
            <a class="button quiet workspace" href={href()} aria-label={`${workspace}: change workspace`}>
              <span>{workspace}</span>
              <Icon name="choose" />
            </a>
          </>
        )}
        <p class="identity muted small">{identity && <Who {...identity} />}</p>
        <div class="tools">
          <a class="button quiet wide-only" href="/openapi.json">
            API
          </a>
          <Button kind="quiet" icon="theme" label="Switch between light and dark" onClick={switchTheme} />
          <Button kind="quiet" icon="leave" label="Sign out" onClick={onSignOut} />
        </div>
      </div>
      {children}
    </header>
  );
}

function Who({ name, isAdmin, scopes, runId }: Identity) {
  return (
    <>
      Signed in as <strong>{name}</strong>
      {!isAdmin && ` (${scopes.join(", ")}${runId === undefined ? "" : `; only run ${runId}`})`}
    </>
  );
}
