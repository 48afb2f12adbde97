import type { Schemas, TestResult } from "#client";

import { Snippet } from "../../ui/button.tsx";
import { Card } from "../../ui/layout.tsx";
import { Checklist } from "./checklist.tsx";
import { SetUpReport } from "./set-up-report.tsx";

/** What the last request found out about the unsaved form. */
export interface Found {
  test?: TestResult;
  yaml?: string;
  preview?: Schemas["ApplyResult"][];
  applied?: Schemas["ApplyResult"][];
}

/** Scrolls a result into view, as the form above it may fill the screen. */
function reveal(element: HTMLElement | null): void {
  element?.scrollIntoView({ block: "nearest" });
}

export function Findings({ test, yaml, preview, applied }: Found) {
  if (!(test ?? yaml ?? preview ?? applied)) return null;
  return (
    <div ref={reveal}>
      {test && (
        <Card title="Test" flush>
          <Checklist result={test} />
        </Card>
      )}
      {yaml && (
        <Card title="Apply this with kubectl, then connect with the token that it creates">
          <Snippet label="The YAML" text={yaml} />
        </Card>
      )}
      {preview && <SetUpReport results={preview} isPreview />}
      {applied && <SetUpReport results={applied} />}
    </div>
  );
}
