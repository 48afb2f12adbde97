import type { Workspace } from "#client";
import { useMemo, useState } from "preact/hooks";

import { href, useRoute } from "./lib/route.ts";
import { connect, forgetSession, storedSession, storeSession, type Session } from "./lib/session.ts";
import { Overview } from "./pages/overview/page.tsx";
import { Pool } from "./pages/pool/page.tsx";
import { RunPage } from "./pages/runs/detail.tsx";
import { Runs } from "./pages/runs/list.tsx";
import { SignIn } from "./pages/sign-in.tsx";
import { Tokens } from "./pages/tokens.tsx";
import { Workspaces } from "./pages/workspaces.tsx";
import { TopBar } from "./shell.tsx";
import { Page } from "./ui/layout.tsx";

/** `linkError` is why the link that opened the page did not sign in. */
export function App(props: { linkError?: unknown }) {
  const [linkError, setLinkError] = useState(props.linkError);
  // After a failed link, an earlier session would look as if the link had worked.
  const [session, setSession] = useState(() => (linkError ? undefined : storedSession()));
  const [wasRefused, setRefused] = useState(false);
  const [workspaceId, tab, item] = useRoute();

  const signOut = (isRefused: boolean) => {
    forgetSession();
    setRefused(isRefused);
    setSession(undefined);
  };
  const signIn = (next: Session, remember: boolean) => {
    storeSession(next, remember);
    // Keep the current route if it is a page of the workspace that was signed in to.
    if (next.workspace !== workspaceId) history.replaceState(null, "", next.workspace ? href(next.workspace) : href());
    setLinkError(undefined);
    setSession(next);
  };
  const client = useMemo(() => {
    try {
      return session && connect(session.token, () => signOut(true));
    } catch {
      // The token in a sign-in link has characters that cannot be sent in a header.
      return undefined;
    }
  }, [session]);

  if (!client)
    return <SignIn workspace={workspaceId} wasRefused={wasRefused} linkError={linkError} onSignIn={signIn} />;
  return (
    <>
      <TopBar workspace={workspaceId} tab={tab} onSignOut={() => signOut(false)} />
      {workspaceId ? (
        <WorkspacePage
          key={href(workspaceId, item ?? "")}
          workspace={client.workspace(workspaceId)}
          tab={tab}
          item={item}
        />
      ) : (
        <Workspaces client={client} own={session?.workspace} />
      )}
    </>
  );
}

function WorkspacePage({ workspace, tab, item }: { workspace: Workspace; tab?: string; item?: string }) {
  switch (tab) {
    case undefined:
      return <Overview workspace={workspace} />;
    case "runs":
      return item ? <RunPage workspace={workspace} runId={item} /> : <Runs workspace={workspace} />;
    case "pool":
      return <Pool workspace={workspace} />;
    case "tokens":
      return <Tokens workspace={workspace} />;
    default:
      return <Page title="No such page" lead={<a href={href(workspace.id)}>Go to the overview</a>} />;
  }
}
