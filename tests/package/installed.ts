// What package.test.ts lends to the tests in the other files, so that the package is installed only once.

import type { ChildProcessWithoutNullStreams } from "node:child_process";

import type { Cleanup } from "../../scripts/lib/dev/process.ts";

export interface Installed {
  /** Asserts the exit code. `more` holds further variables. */
  edgepool: (
    code: number,
    args: string[],
    more?: object,
    input?: string,
  ) => Promise<{ stdout: string; stderr: string }>;
  start: (args: string[], more?: object) => { child: ChildProcessWithoutNullStreams };
  env: Record<string, string>;
  folder: string;
  namespace: string;
  cleanup: Cleanup;
}
