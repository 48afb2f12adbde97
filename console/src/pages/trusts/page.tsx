import type { Trust, Workspace } from "#client";
import { useState } from "preact/hooks";

import { duration } from "../../lib/format.ts";
import { useLoad } from "../../lib/hooks.ts";
import { Button } from "../../ui/button.tsx";
import { Confirm } from "../../ui/dialog.tsx";
import { Await, Empty } from "../../ui/feedback.tsx";
import { Card, Facts, Page, Time } from "../../ui/layout.tsx";
import { describeLimits } from "../tokens/rights.tsx";
import { NewTrust } from "./new-trust.tsx";

export function Trusts({ workspace }: { workspace: Workspace }) {
  const listing = useLoad((signal) => workspace.listTrusts({ signal }), []);
  const [isCreating, setCreating] = useState(false);
  return (
    <Page
      title="Trusts"
      lead="A trust lets CI or people exchange an OIDC issuer's JWT for a short-lived token, so they store no secret."
      actions={
        <Button kind="primary" icon="plus" onClick={() => setCreating(true)}>
          New trust
        </Button>
      }
    >
      <Await loaded={listing}>
        {({ trusts }) =>
          trusts.length > 0 ? (
            trusts.map((trust) => (
              <TrustCard
                key={trust.id}
                trust={trust}
                onDelete={() => workspace.deleteTrust(trust.id).then(listing.reload)}
              />
            ))
          ) : (
            <Card flush>
              <Empty title="No trusts yet">Add one for GitHub Actions, Cloudflare Access or any other issuer.</Empty>
            </Card>
          )
        }
      </Await>
      {isCreating && <NewTrust workspace={workspace} onCreated={listing.reload} onClose={() => setCreating(false)} />}
    </Page>
  );
}

function TrustCard({ trust, onDelete }: { trust: Trust; onDelete: () => Promise<unknown> }) {
  const remove = (
    <Confirm verb="Delete" subject={`trust ${trust.name}`} quiet onConfirm={onDelete}>
      Nobody can sign in with it any more, and the tokens that it issued are revoked.
    </Confirm>
  );
  const claims = Object.entries(trust.claims).map(([name, values]) => (
    <li key={name}>
      <code>{name}</code> is {[values].flat().join(" or ")}
    </li>
  ));
  return (
    <Card title={trust.name} actions={remove}>
      <Facts
        facts={{
          Issuer: trust.issuer,
          Keys: trust.jwksUrl,
          Audience: trust.audience,
          Claims: <ul>{claims}</ul>,
          Scopes: trust.scopes.join(", "),
          Limits: describeLimits(trust),
          "Tokens last": duration(trust.ttlSeconds * 1000),
          Expires: trust.expiresAt && <Time at={trust.expiresAt} />,
        }}
      />
    </Card>
  );
}
