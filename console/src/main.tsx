import { render } from "preact";

import { App } from "./app.tsx";
import { acceptSignInLink, signInLink } from "./lib/sign-in-link.ts";
import { applyTheme } from "./lib/theme.ts";

function start(linkError?: unknown): void {
  render(<App linkError={linkError} />, document.getElementById("app") ?? document.body);
}

applyTheme();
// A link that is pasted into an open console changes only the fragment.
addEventListener("hashchange", () => {
  if (signInLink()) location.reload();
});
acceptSignInLink().then(start, start);
