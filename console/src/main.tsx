import { render } from "preact";

import { App } from "./app.tsx";
import { acceptSignInLink } from "./lib/session.ts";
import { applyTheme } from "./lib/theme.ts";

applyTheme();
acceptSignInLink();
// A link that is pasted into an open console changes only the fragment.
addEventListener("hashchange", () => {
  if (acceptSignInLink()) location.reload();
});
render(<App />, document.getElementById("app") ?? document.body);
