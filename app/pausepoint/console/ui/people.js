// People and roles.

import { h } from "../lib/dom.js";
import { escapeHidden, exactly, joined } from "./text.js";

/** The name that people know, if there is one. The id, which is what the record holds, is its tooltip. */
export function person(id, name, { titled = true } = {}) {
  const element = exactly(name || id);
  if (name && titled) element.title = escapeHidden(id);
  return element;
}

/** The roles that may decide a pause. A toolbox's approver may need one of its `access` roles too. */
export const deciders = ({ approvers, access }) => [roles(approvers), access && [", who also has ", roles(access)]];

export function roles(names) {
  const role = (name) => h("strong", exactly(name));
  return joined(names.map(role), " or ");
}
