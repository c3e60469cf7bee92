// Where the person is. It lives in the fragment, so that links and reloads need nothing from the server.

export function currentRoute() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [view, ...parts] = path.split("/").map(decode);
  return { view, parts, query: new URLSearchParams(query) };
}

export function link(...parts) {
  return `#/${parts.filter(Boolean).map(encodeURIComponent).join("/")}`;
}

/** `path` with those of `values` that are set. */
export function withQuery(path, values) {
  const given = Object.entries(values).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** The values of `names` in a route's query, each "" where it is not set. */
export const pick = (query, names) => Object.fromEntries(names.map((name) => [name, query.get(name) ?? ""]));

function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
