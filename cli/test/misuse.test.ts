// Wrong calls and wrong variables.

import assert from "node:assert/strict";
import { test } from "node:test";

import { inTurn, json, refusal } from "../../clients/typescript/test/server.ts";
import { commandLine } from "./program.ts";

test("each command has its help", async (context) => {
  const { edgepool } = await commandLine(context, json({}));
  const names: string[] = (await edgepool(0, ["--help"])).match(/(?<=^ {2})\w+/gm) ?? [];
  assert.ok(names.includes("run"));
  for (const name of names) assert.match(await edgepool(0, ["help", name]), new RegExp(`Usage: edgepool ${name}`));
});

test("a wrong call is named, sends nothing and echoes no secret", async (context) => {
  const { edgepool, seen } = await commandLine(context, json({}));
  for (const [code, args, variables, expected] of [
    [2, ["runs"], { EDGEPOOL_URL: "" }, /EDGEPOOL_URL is required/],
    [2, ["runs"], { EDGEPOOL_URL: "hunter2" }, /EDGEPOOL_URL.*must start with https/],
    [2, ["runs", "--token=hunter2"], {}, /Unknown option '--token'/],
    [2, ["--json", "runs"], {}, /options go after the command/],
    [2, ["token", "revoke"], {}, /a token's id is required/],
    [125, ["run", "--env", "KEY=hunter2", "--", "true"], {}, /--env takes a name only/],
    [125, ["run", "--run", "", "--", "true"], {}, /--run is empty/],
    [125, ["run", "--secret", "KEY=hunter2", "--", "true"], {}, /--secret takes a name only/],
    [125, ["run", "--upload", "nowhere", "--", "true"], {}, /cannot read .*nowhere: no such file/],
    [125, ["exec", "r", "-t", "--secret", "HOME", "--", "sh"], {}, /--secret does not work with --tty/],
    [125, ["run", "--label", "team", "--", "true"], {}, /--label takes KEY=VALUE/],
    [2, ["config", "set", "hunter2"], {}, /set takes KEY=VALUE/],
    [125, ["run", "--ref", "main", "--", "true"], {}, /--ref needs --repo/],
    [2, ["pause", "--force"], {}, /a run's id is required/],
    [2, ["token", "create", "--e2b", "--scope=read"], {}, /--e2b needs the scope dispatch or manage/],
    [2, ["token", "create", "--e2b", "--run=r"], {}, /--e2b does not work with --run/],
    [2, ["config"], {}, /say get, set, edit or secret/],
    [2, ["events", "--since", "10"], {}, /--since must be an age/],
    [2, ["drain", "--timeout", "5"], {}, /--timeout needs --wait/],
    [2, ["drain", "--end", "--wait"], {}, /--end takes no other option/],
    [2, ["trust", "create", "--issuer", "github", "--scope", "read"], {}, /--claim is required/],
    [1, ["init"], {}, /init works only from the installed package/],
    [2, ["cp", "a", "b"], {}, /one of FROM and TO must be RUN:PATH/],
    [2, ["forward", "r", "80:http"], {}, /PORT or LOCAL:PORT/],
  ] as const) {
    const output = await edgepool(code, [...args], variables);
    assert.match(output, expected);
    assert.doesNotMatch(output, /hunter2/);
  }
  assert.deepEqual(seen, []);
});

test("a refused run names the variable to check, and warns of no live run", async (context) => {
  const { edgepool } = await commandLine(context, refusal(401, "invalid_token"));
  const output = await edgepool(125, ["run", "--", "true"]);
  assert.match(output, /EDGEPOOL_TOKEN must be/);
  assert.doesNotMatch(output, /may still be live/);
});

test("a token that is revoked in mid-run leaves a run to warn of", async (context) => {
  const running = json({ jobId: "any", state: "running", version: 1 });
  const revoked = refusal(401, "invalid_token");
  const poll = inTurn(running, revoked);
  const { edgepool } = await commandLine(context, (response, request) => {
    const step = request.method === "POST" ? running : request.path.includes("/jobs/") ? poll : revoked;
    step(response, request);
  });
  assert.match(await edgepool(125, ["run", "--run", "pr-7", "--", "true"]), /run pr-7 may still be live/);
});
