// People and roles.

import { h } from "../lib/dom.js";
import { escapeHidden, exactly, joined } from "./text.js";

/** The name that people know, if there is one. The id, which is what the record holds, is its tooltip. */
export function person(id, name, { titled = true } = {}) {
  const element = exactly(name || id);
  if (name && titled) element.title = escapeHidden(id);
  return element;
}

export function roles(names) {
  const role = (name) => h("strong", exactly(name));
  return joined(names.map(role), " or ");
}
