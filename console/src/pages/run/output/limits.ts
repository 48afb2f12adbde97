/** How much of an output the page holds and searches. A download has all of it. */
export const KEPT_CHARACTERS = 128 << 20;
