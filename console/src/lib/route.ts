import { useEffect, useState } from "preact/hooks";

// Routes live in the fragment, so that every path but the console's few files belongs to the API.

/** A list repeats its parameter, and an empty value is left out. */
export type Parameters = Record<string, string | string[] | undefined>;

export interface Route {
  segments: string[];
  query: URLSearchParams;
}

export function href(...segments: string[]): string {
  return `#/${segments.map(encodeURIComponent).join("/")}`;
}

export function withQuery(link: string, parameters: Parameters): string {
  const pairs = Object.entries(parameters).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value ? [[name, value]] : [])),
  );
  return pairs.length > 0 ? `${link}?${new URLSearchParams(pairs).toString()}` : link;
}

export function go(link: string): void {
  location.hash = link;
}

/** Like `go`, for a change that Back should skip. */
export function replace(link: string): void {
  location.replace(link);
}

export function currentRoute(): Route {
  const [, path = "", search] = /^#\/([^?]*)\??(.*)/.exec(location.hash) ?? [];
  const query = new URLSearchParams(search);
  try {
    return { segments: path.split("/").filter(Boolean).map(decodeURIComponent), query };
  } catch {
    return { segments: [], query };
  }
}

export function useRoute(): Route {
  const [, setHash] = useState(location.hash);
  useEffect(() => {
    const update = () => setHash(location.hash);
    addEventListener("hashchange", update);
    // The fragment may have changed between the render and this effect.
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  return currentRoute();
}
