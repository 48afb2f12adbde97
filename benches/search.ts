// The part of `scale` that measures filtered pages, alone.

import { filteredPages } from "./lib/filtered-pages.ts";
import { main } from "./lib/measure.ts";

await main(filteredPages);
