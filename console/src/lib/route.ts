import { useEffect, useState } from "preact/hooks";

// Routes live in the fragment, so that every path but the console's few files belongs to the API.

export function href(...segments: string[]): string {
  return `#/${segments.map(encodeURIComponent).join("/")}`;
}

export function go(...segments: string[]): void {
  location.hash = href(...segments);
}

export function useRoute(): string[] {
  const [, setHash] = useState(location.hash);
  useEffect(() => {
    const update = () => setHash(location.hash);
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  try {
    return location.hash.startsWith("#/")
      ? location.hash.slice(2).split("/").filter(Boolean).map(decodeURIComponent)
      : [];
  } catch {
    return [];
  }
}
