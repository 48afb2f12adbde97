// The pages of one workspace, and which token sees each.

import type { Workspace } from "#client";
import type { FunctionComponent } from "preact";

import { useLoad } from "./lib/hooks.ts";
import { RightsContext, rightsOf, type Permission, type Rights } from "./lib/rights.ts";
import { href, type Route } from "./lib/route.ts";
import { DrainPage } from "./pages/drain.tsx";
import { E2b } from "./pages/e2b/page.tsx";
import { Events } from "./pages/events/page.tsx";
import { Overview } from "./pages/overview/page.tsx";
import { Pool } from "./pages/pool/page.tsx";
import { RunPage } from "./pages/run/page.tsx";
import { Runs } from "./pages/runs/page.tsx";
import { Tokens } from "./pages/tokens/page.tsx";
import { Trusts } from "./pages/trusts/page.tsx";
import { Webhooks } from "./pages/webhooks/page.tsx";
import { TopBar } from "./top-bar.tsx";
import { Await } from "./ui/feedback.tsx";
import { Page, Tabs } from "./ui/layout.tsx";

interface Section {
  /** The first segment of its path, after the workspace. */
  name?: string;
  title: string;
  needs: Permission;
  Content: FunctionComponent<{ workspace: Workspace; query: URLSearchParams }>;
}

const SECTIONS: Section[] = [
  { title: "Overview", needs: "readRuns", Content: Overview },
  { name: "runs", title: "Runs", needs: "readRuns", Content: Runs },
  { name: "events", title: "Events", needs: "readEvents", Content: Events },
  { name: "pool", title: "Pool", needs: "readPool", Content: Pool },
  { name: "drain", title: "Drain", needs: "readPool", Content: DrainPage },
  { name: "tokens", title: "Tokens", needs: "manage", Content: Tokens },
  { name: "trusts", title: "Trusts", needs: "manage", Content: Trusts },
  { name: "webhooks", title: "Webhooks", needs: "manage", Content: Webhooks },
  { name: "e2b", title: "E2B", needs: "createSandboxes", Content: E2b },
];

const NEEDED: Record<Permission, string> = {
  readRuns: "the scope read or dispatch",
  readEvents: "the scope read",
  readPool: "the scope read that is not limited to one run",
  dispatch: "the scope dispatch",
  createSandboxes: "the scope dispatch that is not limited to one run",
  manage: "the scope manage",
};

interface Props {
  workspace: Workspace;
  route: Route;
}

export function WorkspaceFrame({ workspace, route, onSignOut }: Props & { onSignOut: () => void }) {
  const loaded = useLoad(async (signal) => {
    const [identity] = await Promise.all([workspace.whoami({ signal }), workspace.get({ signal })]);
    return rightsOf(identity);
  }, []);
  const rights = loaded.data;
  const tabs = SECTIONS.filter(({ needs }) => rights?.may[needs]).map(({ name, title }) => ({
    title,
    link: name ? href(workspace.id, name) : href(workspace.id),
    isCurrent: name === route.segments[1],
  }));
  return (
    <>
      <TopBar workspace={workspace.id} identity={rights?.identity} onSignOut={onSignOut}>
        {tabs.length > 0 && <Tabs label="Workspace" tabs={tabs} />}
      </TopBar>
      {rights ? (
        <RightsContext value={rights}>
          <CurrentPage workspace={workspace} route={route} rights={rights} />
        </RightsContext>
      ) : (
        <Page title={workspace.id}>
          <Await loaded={loaded}>{() => null}</Await>
        </Page>
      )}
    </>
  );
}

function CurrentPage({ workspace, route: { segments, query }, rights }: Props & { rights: Rights }) {
  const [, name, runId] = segments;
  const section = SECTIONS.find((section) => section.name === name);
  if (!section) return <Page title="No such page" lead={<a href={href(workspace.id)}>Go to the overview</a>} />;
  if (!rights.may[section.needs]) {
    return <Page title={section.title} lead={`This page needs a token with ${NEEDED[section.needs]}.`} />;
  }
  if (name === "runs" && runId) return <RunPage key={runId} workspace={workspace} runId={runId} query={query} />;
  return <section.Content workspace={workspace} query={query} />;
}
