import { onDemand } from "../../../ui/on-demand.tsx";

/** Follows one source. Change its `key` to start another. */
export const Output = onDemand(async () => (await import("./view.tsx")).OutputView);
