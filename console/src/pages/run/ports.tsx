import type { RunHandle } from "#client";
import { useState } from "preact/hooks";

import { useAction } from "../../lib/action.ts";
import { InputError, parseWholeNumber } from "../../lib/issues.ts";
import { Button, Snippet } from "../../ui/button.tsx";
import { Form, TextField } from "../../ui/form.tsx";
import { Card, Time } from "../../ui/layout.tsx";

const LINK_SECONDS = 3600;

export function Ports({ run }: { run: RunHandle }) {
  const [text, setText] = useState("");
  const [links, setLinks] = useState<{ port: number; url: string; expiresAt: number }[]>([]);
  const action = useAction();
  const create = async () => {
    const port = parseWholeNumber(text, "port");
    if (port === undefined) throw new InputError("port", "is required");
    const ticket = await run.createTicket({ port, ttlSeconds: LINK_SECONDS });
    setLinks([{ port, ...ticket }, ...links.filter((link) => link.port !== port)]);
  };
  const button = (
    <Button kind="primary" busy={!!action.busy}>
      Get a link
    </Button>
  );
  return (
    <div class="split aside-first">
      <Card title="A server in the pod">
        <Form action={action} onSubmit={create} buttons={button}>
          <TextField
            name="port"
            label="Port"
            placeholder="3000"
            hint="Anyone who has the link can use it. Its pages get no cookies or storage; for those, use `edgepool forward`."
            value={text}
            onChange={setText}
          />
        </Form>
      </Card>
      <div class="stack">
        {links.map(({ port, url, expiresAt }) => {
          const open = (
            <a class="button" href={url} target="_blank" rel="noreferrer">
              Open port {port}
            </a>
          );
          return (
            <Card key={port} title={`Port ${port}`} actions={open}>
              <Snippet label={`The link to port ${port}`} text={url} />
              <p class="muted small">
                Expires <Time at={expiresAt} />, or with the pod.
              </p>
            </Card>
          );
        })}
      </div>
    </div>
  );
}
