// A team's commands, against the real Worker: changing a connection, draining, searching, and signing in from CI.

import assert from "node:assert/strict";
import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test, type TestContext } from "node:test";

import { byName, json, serve } from "../../clients/typescript/test/server.ts";
import { HARNESS_IMAGE, kubectl } from "../../scripts/lib/dev/cluster.ts";
import { temporaryFolder } from "../../scripts/lib/dev/process.ts";
import type { Installed } from "./installed.ts";

/** Stands in for GitHub: the runner's token service, and the issuer's documents. */
async function startIssuer(context: TestContext) {
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString("base64url");
  const jwtFor = (aud?: string) => {
    const claims = { iss: url, aud, sub: "repo:us/app", repository_id: "7", exp: Math.floor(Date.now() / 1000) + 300 };
    const signed = `${encode({ alg: "RS256", kid: "k" })}.${encode(claims)}`;
    return `${signed}.${sign("sha256", Buffer.from(signed), privateKey).toString("base64url")}`;
  };
  const routes = byName({
    "openid-configuration": (...all) => json({ issuer: url, jwks_uri: `${url}/keys` })(...all),
    keys: json({ keys: [{ ...publicKey.export({ format: "jwk" }), kid: "k" }] }),
    token: (response, request) => json({ value: jwtFor(request.query.audience) })(response, request),
  });
  const { url }: { url: string } = await serve(context, routes);
  return url;
}

export function testOperating({ edgepool, start, namespace, cleanup }: Installed): void {
  /** A workspace of its own, as these tests change its connection or stop its pods. */
  async function connected(id: string, ...options: string[]) {
    const variables = { EDGEPOOL_WORKSPACE: id };
    const cli = async (code: number, args: string[], more = {}, input?: string) => {
      const { stdout, stderr } = await edgepool(code, args, { ...variables, ...more }, input);
      return stdout + stderr;
    };
    await cli(0, ["connect", "--image", HARNESS_IMAGE, "--namespace", namespace, "--no-probe", ...options]);
    return { cli, variables };
  }

  test("config and connect change only what they are told to", async () => {
    const own = `${namespace}-config`;
    cleanup.add(() => kubectl(["delete", "namespace", own, "--ignore-not-found", "--wait=false"]));
    const inside = (...args: string[]) => kubectl([`--namespace=${own}`, ...args]);
    await kubectl(["create", "namespace", own]);
    await inside("create", "quota", "edgepool", "--hard=pods=7,configmaps=9");
    await inside("wait", "serviceaccount/default", "--for=create");
    await inside("wait", "resourcequota/edgepool", "--for=jsonpath={.status.hard.pods}");
    const { cli } = await connected("config", "--namespace", own, "--setup");

    const changed = await cli(0, ["config", "set", "maxRuns=500", "labels.example.com/tier=1", "maxRun=1", "--test"]);
    assert.match(changed, /^maxRuns: \(not set\) -> 500$/m);
    assert.match(changed, /^labels.example.com\/tier: \(not set\) -> "1"$/m);
    assert.match(changed, /^note: .*maxRun\b/m);
    assert.equal(changed.match(/has room for 7/g)?.length, 1);

    const again = await cli(0, ["connect", "--setup", "--no-probe"]);
    assert.doesNotMatch(again, /->/);
    assert.deepEqual(again.match(/^skip +image:|has room for 7/gm), ["skip  image:", "has room for 7"]);
    const hard = await inside("get", "resourcequota/edgepool", "--output=jsonpath={.spec.hard}");
    assert.deepEqual(JSON.parse(hard), { pods: "7", configmaps: "9" });

    assert.match(await cli(1, ["config", "secret", "apiToken"], {}, "wrong\n"), /^FAIL .*rejected/m);
    assert.match(await cli(0, ["test"]), /^ok +identity/m);
    await cli(0, ["config", "secret", "apiToken", "--no-test"], {}, "wrong\n");
    await cli(1, ["test"]);
    const folder = await temporaryFolder(cleanup);
    await writeFile(join(folder, "whole.json"), (await cli(0, ["config", "get"])).replace("500", "null"));
    const repaired = await cli(0, ["connect", "--no-probe", "--config", join(folder, "whole.json")]);
    assert.match(repaired, /^maxRuns: 500 -> \(not set\)\nsecret apiToken: replaced$/m);

    const script = "f = process.argv[1]; fs.writeFileSync(f, fs.readFileSync(f, `utf8`).replace(`tier`, `rank`))";
    const editor = { EDITOR: `node -e '${script}'`, TMPDIR: folder };
    assert.match(await cli(0, ["config", "edit"], editor), /rank: \(not set\) -> "1"/);
    const overtaken = {
      ...editor,
      EDITOR: `npx edgepool config set maxRuns=2 && node -e '${script} + fs.appendFileSync(f, " ")'`,
    };
    assert.match(await cli(1, ["config", "edit"], overtaken), /Your edit is kept in .*Nothing was written/s);
    assert.equal(await cli(0, ["config", "get", "maxRuns"]), "2\n");
  });

  test("labelled work can be found, followed, posted to a webhook and drained", async (context) => {
    const { cli, variables } = await connected("team");
    const posted = new EventTarget();
    const receiver = await serve(context, (response) => response.end(() => posted.dispatchEvent(new Event("post"))));
    assert.match(await cli(0, ["webhook", "create", receiver.url, "--event", "job.ended"]), /^whsec_/);
    const following = start(["events", "--follow", "--json", "--type", "job.ended"], variables);
    context.after(() => following.child.kill());
    const told = Promise.all([once(following.child.stdout, "data"), once(posted, "post")]);

    const created = await cli(0, ["token", "create", "ana", "--scope=dispatch", "--max-runs=1", "--max-priority=-5"]);
    assert.match(await cli(0, ["token", "list"]), /ana .*maxRuns=1 maxPriority=-5/);
    const ana = { EDGEPOOL_TOKEN: created.split("\n")[0] };
    assert.match(await cli(0, ["whoami"], ana), /^name +ana$.*^max runs +1\nmax priority +-5$/ms);
    await cli(
      3,
      ["run", "--run=pr-8", "--keep", "--upload=package.json", "--label=pr=8", "--", "sh", "-c", "exit 3"],
      ana,
    );
    await cli(0, ["exec", "pr-8", "--label=step=list", "--", "ls"]);
    assert.match(String((await told)[0]), /^\{.*"type":"job.ended".*"runId":"pr-8"/);
    assert.match(
      await cli(0, ["runs", "--outcome=failed", "--label=pr=8", "--created-by=ana", "--search=R-8"]),
      /^pr-8/m,
    );
    assert.doesNotMatch(await cli(0, ["runs", "--label=pr=8", "--label=pr2=9"]), /pr-8/);
    assert.match(await cli(0, ["jobs", "--state=failed"]), /^JOB.*\n.* pr-8 +failed .* ana +pr=8 +sh -c "exit 3".*\n$/);
    assert.match(await cli(0, ["jobs", "--label=step=list"]), /^JOB.*\n.* done .* ls\n$/);
    assert.match(await cli(0, ["events", "--run=pr-8", "--since=10m"]), /^\d+ +\S+ +run.opened +ana +run=pr-8/m);
    assert.match(await cli(0, ["console", "--run=pr-8"]), /^http:.*#code=.*&run=pr-8$/m);
    const [, webhook = ""] = /^(\S+) +http.* job.ended .* ok$/m.exec(await cli(0, ["webhook", "list"])) ?? [];
    await cli(0, ["webhook", "delete", webhook]);

    assert.match(await cli(124, ["drain", "--wait", "--timeout=0"]), /^draining: 1 remaining/);
    const waiting = edgepool(0, ["drain", "--wait"], variables);
    await cli(0, ["release", "pr-8"]);
    assert.match((await waiting).stdout, /^drained: 0 remaining/);
    await cli(0, ["drain", "--end"]);
    assert.equal(await cli(0, ["drain", "--status"]), "not draining\n");
  });

  test("in GitHub Actions, a job and a terminal outlast the tokens that they sign in for", async (context) => {
    const [{ cli }, issuer] = await Promise.all([connected("actions"), startIssuer(context)]);
    const trust = ["trust", "create", "app", "--issuer", issuer, "--scope=dispatch", "--ttl=3"];
    const [id = ""] = (await cli(0, [...trust, "--claim=repository_id=6", "--claim=repository_id=7"])).split("\n");
    const ci = {
      EDGEPOOL_TOKEN: "",
      ACTIONS_ID_TOKEN_REQUEST_URL: `${issuer}/token?v=2`,
      ACTIONS_ID_TOKEN_REQUEST_TOKEN: "a",
    };
    assert.match(await cli(1, ["whoami"], { ...ci, EDGEPOOL_AUDIENCE: "other" }), /its aud is other/);

    await cli(0, ["run", "--run=long", "--keep", "--", "true"], ci);
    const count = ["--", "sh", "-c", "for n in 1 2 3 4 5 6 7 8; do echo n$n; sleep 1; done"];
    const commands = [
      ["run", "--run=long", "--keep"],
      ["exec", "long"],
      ["exec", "long", "-t"],
    ];
    for (const output of await Promise.all(commands.map((command) => cli(0, [...command, ...count], ci)))) {
      assert.equal(output.match(/\bn\d/g)?.join(""), "n1n2n3n4n5n6n7n8", output);
    }
    await cli(0, ["release", "long"], ci);
    assert.match(await cli(0, ["trust", "list"]), /app .*repository_id=\["6","7"\]/);
    await cli(0, ["trust", "delete", id]);
    await cli(1, ["whoami"], ci);
  });
}
