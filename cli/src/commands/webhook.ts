import type { Webhook } from "#client";

import { parse, required, TEXTS, UsageError, type Command } from "../command.ts";
import { workspace } from "../environment.ts";
import { readText } from "../files.ts";
import { count, note, print, table, time } from "../output.ts";

export const webhook: Command = {
  summary: "Create, list or delete the webhooks that get the events",
  help: `create URL [--event TYPE]
       edgepool webhook list
       edgepool webhook delete ID

A type is one such as job.ended, or a group such as job; --event may be repeated. Without it, every event is sent.
create prints the signing secret, this once. If the URL is itself a secret, write - and give it on standard input.`,

  async run(args) {
    const { values, positionals } = parse(args, { event: TEXTS }, 2);
    const [action, subject] = positionals;
    if (action === "create") {
      const url = subject === "-" ? (await readText("-")).trim() : subject;
      const events = values.event?.flatMap((types) => types.split(","));
      const created = await workspace().createWebhook({ url: required(url, "a URL"), events });
      note(`created ${created.id}`);
      print(values.json, created, created.secret);
    } else if (action === "list") {
      const list = await workspace().listWebhooks();
      print(values.json, list, table([["ID", "URL", "EVENTS", "LAST DELIVERED", "STATE"], ...list.webhooks.map(row)]));
    } else if (action === "delete") {
      const [id, pool] = [required(subject, "a webhook's id"), workspace()];
      // The API reports success for an unknown id, which would hide a typo.
      if (!(await pool.listWebhooks()).webhooks.some((known) => known.id === id))
        throw new Error("no webhook has that id; see edgepool webhook list");
      await pool.deleteWebhook(id);
      print(values.json, { deleted: id }, `deleted ${id}`);
    } else {
      throw new UsageError("say create, list or delete");
    }
    return 0;
  },
};

function row({ id, url = "", events, lastDeliveredAt, disabled, failingSince, lastError, droppedEvents }: Webhook) {
  const fault = disabled ? "disabled" : failingSince ? `failing since ${time(failingSince)}` : undefined;
  const state = fault ? `${fault}: ${lastError?.message ?? "no cause was given"}` : "ok";
  const dropped = droppedEvents > 0 ? `; ${count(droppedEvents, "event")} dropped` : "";
  return [id, url, events.join(",") || "all", time(lastDeliveredAt), state + dropped];
}
