import type { Trust } from "#client";

import { keyAndValue, parse, required, TEXT, TEXTS, UsageError, type Command } from "../command.ts";
import { audience, workspace } from "../environment.ts";
import { note, pairs, print, table } from "../output.ts";
import { RIGHTS_HELP, RIGHTS_OPTIONS, rightsFrom, shareOf } from "../rights.ts";

const GITHUB_ISSUER = "https://token.actions.githubusercontent.com";

export const trust: Command = {
  summary: "Create, list or delete the OIDC issuers whose JWTs may sign in",
  help: `create [NAME] --issuer URL --claim KEY=VALUE --scope SCOPE [OPTIONS]
       edgepool trust list
       edgepool trust delete ID

  --issuer URL            the JWT's iss; github stands for ${GITHUB_ISSUER}
  --claim KEY=VALUE       a claim that it must have, with at most one *. Repeat a key to allow several values
  --audience TEXT         the JWT's aud; by default, what edgepool itself asks GitHub for
  --jwks-url URL          only for an issuer that has no discovery document
${RIGHTS_HELP}

GitHub needs the claim repository_id or repository_owner_id. delete also revokes the trust's tokens.`,

  async run(args) {
    const options = { ...RIGHTS_OPTIONS, issuer: TEXT, claim: TEXTS, audience: TEXT, "jwks-url": TEXT };
    const { values, positionals } = parse(args, options, 2);
    const [action, subject] = positionals;
    if (action === "create") {
      const [issuer, pool] = [required(values.issuer, "--issuer"), workspace()];
      const created = await pool.createTrust({
        name: subject,
        issuer: issuer === "github" ? GITHUB_ISSUER : issuer,
        audience: values.audience ?? audience(),
        claims: claimsFrom(required(values.claim, "--claim")),
        jwksUrl: values["jwks-url"],
        ...rightsFrom(values),
      });
      note(`created a trust of ${created.issuer}, for the audience ${created.audience}`);
      print(values.json, created, created.id);
    } else if (action === "list") {
      const list = await workspace().listTrusts();
      print(
        values.json,
        list,
        table([["ID", "NAME", "ISSUER", "AUDIENCE", "SCOPES", "SHARE", "CLAIMS"], ...list.trusts.map(row)]),
      );
    } else if (action === "delete") {
      const [id, pool] = [required(subject, "a trust's id"), workspace()];
      // The API reports success for an unknown id, which would hide a typo.
      if (!(await pool.listTrusts()).trusts.some((known) => known.id === id))
        throw new Error("no trust has that id; see edgepool trust list");
      await pool.deleteTrust(id);
      print(values.json, { deleted: id }, `deleted ${id}`);
    } else {
      throw new UsageError("say create, list or delete");
    }
    return 0;
  },
};

function claimsFrom(given: string[]): Record<string, string[]> {
  const claims = new Map<string, string[]>();
  for (const [key, value] of given.map((pair) => keyAndValue(pair, "--claim"))) {
    claims.set(key, [...(claims.get(key) ?? []), value]);
  }
  return Object.fromEntries(claims);
}

const row = (it: Trust) => [it.id, it.name, it.issuer, it.audience, it.scopes.join(","), shareOf(it), pairs(it.claims)];
