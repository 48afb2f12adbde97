import { ApiError, hasReason } from "#client";
import { useState } from "preact/hooks";

import { useAction } from "../lib/action.ts";
import { InputError } from "../lib/issues.ts";
import { href } from "../lib/route.ts";
import { connect, exchange, type Session } from "../lib/session.ts";
import { Brand } from "../top-bar.tsx";
import { Button } from "../ui/button.tsx";
import { Failure, Notice } from "../ui/feedback.tsx";
import { CheckField, Form, TextField } from "../ui/form.tsx";
import { Card } from "../ui/layout.tsx";

interface Props {
  workspace?: string;
  wasRefused?: boolean;
  /** The workspace of a session that is still valid, but does not open this one. */
  signedInTo?: string;
  linkError?: unknown;
  onSignIn: (session: Session, remember: boolean) => void;
}

export function SignIn(props: Props) {
  const [token, setToken] = useState("");
  const [workspace, setWorkspace] = useState(props.workspace ?? "");
  const [remember, setRemember] = useState(false);
  const action = useAction();

  const signIn = async () => {
    const session = { token: token.trim().replace(/^Bearer\s+/i, ""), workspace: workspace.trim() || undefined };
    await check(session);
    props.onSignIn(session, remember);
  };
  const signInWithAccess = async () => props.onSignIn(await sessionFromAccess(workspace.trim()), remember);
  const buttons = (
    <>
      <Button kind="primary" busy={action.busy === "submit"}>
        Sign in
      </Button>
      <Button busy={action.busy === "access"} onClick={() => action.run(signInWithAccess, "access")}>
        Sign in with Cloudflare Access
      </Button>
    </>
  );
  return (
    <main class="sign-in stack">
      <Brand />
      <Card>
        <h1>Sign in</h1>
        {props.wasRefused && (
          <Notice tone="warn">
            You were signed out: the token has expired, was revoked, or is another workspace's.
          </Notice>
        )}
        {props.signedInTo && (
          <Notice tone="warn" title="Your token does not open this workspace">
            <a href={href(props.signedInTo)}>Go back to {props.signedInTo}</a>
          </Notice>
        )}
        {props.linkError !== undefined && <Failure error={props.linkError} />}
        <Form action={action} onSubmit={signIn} buttons={buttons}>
          <TextField
            name="token"
            label="Token"
            secret
            hint="The deployment's `ADMIN_TOKEN`, or a workspace's token."
            value={token}
            onChange={setToken}
          />
          <TextField
            name="workspaceId"
            label="Workspace"
            hint="The admin may leave this empty."
            value={workspace}
            onChange={setWorkspace}
          />
          <CheckField name="remember" label="Stay signed in on this device" value={remember} onChange={setRemember} />
        </Form>
      </Card>
    </main>
  );
}

async function sessionFromAccess(workspace: string): Promise<Session> {
  if (!workspace) throw new InputError("workspaceId", "is required to sign in with Access");
  try {
    return await exchange(workspace, {});
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (hasReason(error, "invalid_jwt")) {
      const remedy = "Check the workspace's id, or ask its manager for a trust that admits you.";
      throw new Error(`This workspace does not accept your Access sign-in: ${error.message}. ${remedy}`, {
        cause: error,
      });
    }
    // Without Access's header, the Worker finds fault with the empty body.
    if (error.issues.some(({ path }) => !path)) {
      throw new Error("This address is not behind Cloudflare Access. Sign in with a token.", { cause: error });
    }
    throw error;
  }
}

async function check({ token, workspace }: Session): Promise<void> {
  if (!token) throw new InputError("token", "is required");
  const client = connect(token);
  try {
    await (workspace ? client.workspace(workspace).get() : client.listWorkspaces({ limit: 1 }));
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (error.status === 404) throw new InputError("workspaceId", "does not exist; leave it empty to create one");
    if (error.status !== 401 && error.status !== 403) throw error;
    throw new InputError(
      "token",
      workspace
        ? "is not a valid token of this workspace"
        : "is not the admin's; any other token needs its workspace below",
    );
  }
}
