import type { Answer, Webhook, Workspace } from "#client";
import { useState } from "preact/hooks";

import { useLoad, useTexts } from "../../lib/hooks.ts";
import { href } from "../../lib/route.ts";
import { Button, Snippet } from "../../ui/button.tsx";
import { Confirm, FormDialog } from "../../ui/dialog.tsx";
import { Await, Empty, Notice, Prose } from "../../ui/feedback.tsx";
import { TextField } from "../../ui/form.tsx";
import { Badge, Card, Facts, Page, Time } from "../../ui/layout.tsx";

const REFRESH_MS = 3000;

type Created = Answer<"createWebhook">;

export function Webhooks({ workspace }: { workspace: Workspace }) {
  const listing = useLoad(
    (signal) => workspace.listWebhooks({ signal }),
    [],
    () => REFRESH_MS,
  );
  const [isCreating, setCreating] = useState(false);
  const [created, setCreated] = useState<Created>();

  const onCreated = (webhook: Created) => {
    setCreated(webhook);
    listing.reload();
  };
  const remove = async (id: string) => {
    await workspace.deleteWebhook(id);
    if (created?.id === id) setCreated(undefined);
    listing.reload();
  };
  return (
    <Page
      title="Webhooks"
      lead="Each event is posted to them in order, at least once, and signed as Standard Webhooks specifies."
      actions={
        <Button kind="primary" icon="plus" onClick={() => setCreating(true)}>
          New webhook
        </Button>
      }
    >
      {created && (
        <Notice tone="good" title="Copy the webhook's secret now. It is not shown again.">
          <Snippet label="The signing secret" text={created.secret} />
        </Notice>
      )}
      <Await loaded={listing}>
        {({ webhooks }) =>
          webhooks.length > 0 ? (
            webhooks.map((webhook) => (
              <WebhookCard key={webhook.id} webhook={webhook} onDelete={() => remove(webhook.id)} />
            ))
          ) : (
            <Card flush>
              <Empty title="No webhooks yet">Add one to hear when a job ends, or to keep an audit trail.</Empty>
            </Card>
          )
        }
      </Await>
      {isCreating && <NewWebhook workspace={workspace} onCreated={onCreated} onClose={() => setCreating(false)} />}
    </Page>
  );
}

function WebhookCard({ webhook, onDelete }: { webhook: Webhook; onDelete: () => Promise<unknown> }) {
  const { url, id, events, disabled, failingSince, lastDeliveredAt, lastError, nextAttemptAt, droppedEvents } = webhook;
  const actions = (
    <>
      {disabled ? <Badge tone="bad">Disabled</Badge> : failingSince && <Badge tone="warn">Failing</Badge>}
      <Confirm verb="Delete" subject={`webhook ${url ?? id}`} quiet onConfirm={onDelete}>
        Events that have not reached it yet are not sent.
      </Confirm>
    </>
  );
  return (
    <Card title={url ?? id} actions={actions}>
      {disabled && <Notice tone="bad">The receiver answered 410. Delete this webhook and add it again.</Notice>}
      <Facts
        facts={{
          Events: events.join(", ") || "all",
          "Last delivery": lastDeliveredAt ? <Time at={lastDeliveredAt} /> : "none yet",
          "Last error": lastError && (
            <>
              <Prose text={lastError.message} /> (<Time at={lastError.at} />)
            </>
          ),
          "Next attempt": failingSince && nextAttemptAt && <Time at={nextAttemptAt} />,
          "Dropped events": droppedEvents > 0 && droppedEvents,
        }}
      />
    </Card>
  );
}

interface NewWebhookProps {
  workspace: Workspace;
  onCreated: (webhook: Created) => void;
  onClose: () => void;
}

function NewWebhook({ workspace, onCreated, onClose }: NewWebhookProps) {
  const [texts, bind] = useTexts({ url: "", events: "" });
  const create = async () => {
    const events = texts.events.match(/[^\s,]+/g) ?? undefined;
    onCreated(await workspace.createWebhook({ url: texts.url.trim(), events }));
  };
  const link = href(workspace.id, "webhooks");
  return (
    <FormDialog title="New webhook" submit="Create" onSubmit={create} link={link} onClose={onClose}>
      <TextField name="url" label="URL" placeholder="https://hooks.example.com/edgepool" {...bind("url")} />
      <TextField
        name="events"
        label="Events"
        optional
        hint="Types or groups, such as `job.ended, token.*`. Without any, it gets all."
        {...bind("events")}
      />
    </FormDialog>
  );
}
