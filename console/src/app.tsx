import { useEffect, useMemo, useState } from "preact/hooks";

import { href, useRoute } from "./lib/route.ts";
import {
  connect,
  forgetToken,
  onSignOutElsewhere,
  signOutEverywhere,
  storedSession,
  storeSession,
  type Session,
} from "./lib/session.ts";
import { SignIn } from "./pages/sign-in.tsx";
import { Workspaces } from "./pages/workspaces/page.tsx";
import { TopBar } from "./top-bar.tsx";
import { UnattendedRequests } from "./ui/unattended.tsx";
import { WorkspaceFrame } from "./workspace.tsx";

interface State {
  session?: Session;
  /** Why the link that opened the page did not sign in. */
  linkError?: unknown;
  wasRefused?: boolean;
  /** A workspace that the session's token does not open. */
  foreign?: string;
}

export function App({ linkError }: { linkError?: unknown }) {
  // After a failed link, an earlier session would look as if the link had worked.
  const [state, setState] = useState<State>(() => (linkError ? { linkError } : { session: storedSession() }));
  const { session, foreign } = state;
  const route = useRoute();
  const [workspaceId] = route.segments;
  useEffect(() => onSignOutElsewhere(() => setState({})), []);

  const signOut = () => {
    signOutEverywhere();
    setState({});
  };
  const signIn = (next: Session, remember: boolean) => {
    storeSession(next, remember);
    // Keep the current route if it is a page of the workspace that was signed in to.
    if (next.workspace !== workspaceId) history.replaceState(null, "", next.workspace ? href(next.workspace) : href());
    setState({ session: next });
  };
  // Only its own workspace can tell that a token is dead: every other refuses it anyway.
  const onRefused = (refused: Session, workspace?: string) => {
    const isDead = refused.workspace === undefined || refused.workspace === workspace;
    if (isDead) forgetToken(refused.token);
    const next = isDead ? { wasRefused: true } : { session: refused, foreign: workspace };
    setState((old) => (old.session === refused ? next : old));
  };
  const client = useMemo(() => {
    try {
      return session && connect(session.token, (status, workspace) => status === 401 && onRefused(session, workspace));
    } catch {
      // The token in a sign-in link has characters that cannot be sent in a header.
      return undefined;
    }
  }, [session]);

  if (!session || !client) return <SignIn {...state} workspace={workspaceId} onSignIn={signIn} />;
  if (workspaceId && workspaceId === foreign) {
    return <SignIn workspace={workspaceId} signedInTo={session.workspace} onSignIn={signIn} />;
  }
  return (
    <>
      {workspaceId ? (
        <WorkspaceFrame key={workspaceId} workspace={client.workspace(workspaceId)} route={route} onSignOut={signOut} />
      ) : (
        <>
          <TopBar onSignOut={signOut} />
          <Workspaces client={client} session={session} />
        </>
      )}
      <UnattendedRequests />
    </>
  );
}
