// What an empty thread shows: the agent, and which of its tools stop for a person.

import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { KINDS } from "../pauses/kinds.js";
import { blank } from "../ui/notice.js";
import { exactly } from "../ui/text.js";

const TOOLS_LISTED = 12;

export function welcome({ name, description }) {
  const element = blank("chat", name, description || "Send a message to begin.");
  const list = ({ tools }) => {
    const items = tools?.items ?? [];
    const rest = items.length - TOOLS_LISTED;
    const more = rest > 0 && h("li.muted", `and ${rest} more`);
    if (items.length)
      element.append(h("ul.tools", { "aria-label": "Tools" }, items.slice(0, TOOLS_LISTED).map(tool), more));
  };
  // The list is a courtesy. If the agent is out of reach, the first message says so.
  api.get(`${encodeURIComponent(name)}/capabilities`).then(list, () => {});
  return element;
}

function tool({ name, metadata }) {
  const kind = KINDS[metadata?.pausepoint?.kind];
  return h("li", h("code", exactly(name)), kind && h("span.chip.waiting", kind.title));
}
