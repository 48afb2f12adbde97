import type { TestResult, Workspace } from "#client";
import { useEffect, useState } from "preact/hooks";

import { useAction } from "../../lib/action.ts";
import { Button } from "../../ui/button.tsx";
import { Empty, Failure, withoutRepeats } from "../../ui/feedback.tsx";
import { Card } from "../../ui/layout.tsx";
import { Checklist } from "./checklist.tsx";

interface Props {
  workspace: Workspace;
  hasPods: boolean;
  startsAtOnce: boolean;
  /** The page has these already, so the result leaves them out. */
  shownNotices: { message: string }[];
}

export function StoredTest({ workspace, hasPods, startsAtOnce, shownNotices }: Props) {
  const [result, setResult] = useState<TestResult>();
  const action = useAction();
  const test = (name: "plain" | "probe") =>
    action.run(async () => {
      setResult(undefined);
      setResult(await workspace.testConnection({ stored: true, probe: name === "probe" }));
    }, name);
  useEffect(() => {
    if (startsAtOnce) test("plain");
  }, []);

  const buttons = (
    <>
      <Button busy={action.busy === "plain"} onClick={() => test("plain")}>
        Test
      </Button>
      {hasPods && (
        <Button busy={action.busy === "probe"} onClick={() => test("probe")}>
          Test with a real pod
        </Button>
      )}
    </>
  );
  return (
    <Card title="Test" actions={buttons} flush>
      {action.error !== undefined ? (
        <div class="padded">
          <Failure error={action.error} />
        </div>
      ) : result ? (
        <Checklist result={{ ...result, notices: withoutRepeats(result.notices, shownNotices) }} />
      ) : (
        <Empty title={action.busy ? "Testing…" : "Not tested on this visit"}>
          The test checks the route, the credentials and each permission that jobs need.
        </Empty>
      )}
    </Card>
  );
}
