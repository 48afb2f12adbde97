import { href } from "./lib/route.ts";
import { switchTheme } from "./lib/theme.ts";
import { Button } from "./ui/button.tsx";
import { Icon } from "./ui/icon.tsx";

const TABS = { "": "Overview", runs: "Runs", pool: "Pool", tokens: "Tokens" };

export function Brand() {
  return (
    <span class="brand">
      <img src="/icon.svg" alt="" width={24} height={24} />
      edgepool
    </span>
  );
}

export function TopBar({
  workspace,
  tab = "",
  onSignOut,
}: {
  workspace?: string;
  tab?: string;
  onSignOut: () => void;
}) {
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
        <div class="tools">
          <a class="button quiet wide-only" href="/openapi.json">
            API
          </a>
          <Button kind="quiet" icon="theme" label="Switch between light and dark" onClick={switchTheme} />
          <Button kind="quiet" icon="leave" label="Sign out" onClick={onSignOut} />
        </div>
      </div>
      {workspace && (
        <nav class="tabs" aria-label="Workspace">
          {Object.entries(TABS).map(([name, title]) => (
            <a href={name ? href(workspace, name) : href(workspace)} aria-current={name === tab ? "page" : undefined}>
              {title}
            </a>
          ))}
        </nav>
      )}
    </header>
  );
}
