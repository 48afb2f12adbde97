import type { FunctionComponent } from "preact";

import { useLoad } from "../lib/hooks.ts";
import { Await } from "./feedback.tsx";

/** A component whose code is fetched when it is first shown. */
export function onDemand<Props extends object>(load: () => Promise<FunctionComponent<Props>>) {
  const fetchCode = () =>
    load().catch((cause: unknown) => {
      // A deploy replaces the files, and a browser may remember a failed import until the page is reloaded.
      throw new Error("A part of the console could not be loaded. Reload the page.", { cause });
    });
  return (props: Props) => <Await loaded={useLoad(fetchCode, [])}>{(Component) => <Component {...props} />}</Await>;
}
