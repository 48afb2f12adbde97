import type { Check, TestResult } from "#client";

import { plural, sentence } from "../../lib/format.ts";
import { Notice, Prose, WarningList } from "../../ui/feedback.tsx";
import { Icon, type IconName } from "../../ui/icon.tsx";
import type { Tone } from "../../ui/layout.tsx";

export function Checklist({ result }: { result: TestResult }) {
  const failures = result.checks.filter((check) => check.required && !check.ok).length;
  return (
    <>
      <div class="padded stack tight">
        <Notice tone={result.ok ? "good" : "bad"} title={result.ok ? "The test passed" : "The test failed"}>
          {/* On failure the message repeats the first failed check. */}
          {failures > 0 ? (
            `${plural(failures, "check")} must pass before jobs can run.`
          ) : (
            <Prose text={result.message} />
          )}
        </Notice>
        <WarningList messages={[...(result.warnings ?? []), ...(result.notices ?? [])]} />
      </div>
      <ul class="checks">
        {result.checks.map((check) => (
          <Row {...check} {...verdictOf(check)} />
        ))}
        {result.notTried?.map((item) => (
          <Row {...item} tone="plain" icon="info" verdict="Skipped" name={`${item.name} (not tried)`} />
        ))}
      </ul>
    </>
  );
}

interface Verdict {
  tone: Tone;
  icon: IconName;
  verdict: string;
}

function verdictOf({ ok, required }: Check): Verdict {
  if (ok) return { tone: "good", icon: "pass", verdict: "Passed" };
  return required
    ? { tone: "bad", icon: "fail", verdict: "Failed" }
    : { tone: "warn", icon: "warning", verdict: "Warning" };
}

function Row({ tone, icon, verdict, ...check }: Verdict & Pick<Check, "name" | "message" | "remedy">) {
  return (
    <li data-tone={tone}>
      <Icon name={icon} />
      <div>
        <strong>
          <span class="visually-hidden">{verdict}: </span>
          {sentence(check.name)}
        </strong>
        <span class="muted">
          <Prose text={check.message} />
        </span>
        {check.remedy && (
          <p class="remedy">
            <Prose text={check.remedy} />
          </p>
        )}
      </div>
    </li>
  );
}
