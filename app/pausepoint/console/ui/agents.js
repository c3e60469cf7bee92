// Choosing an agent.

import { h } from "../lib/dom.js";
import { link } from "../lib/route.js";

export function agentPicker(names, view) {
  const onchange = () => (location.hash = link(view, select.value));
  const select = h(
    "select",
    { onchange, "aria-label": "Agent" },
    names.map((name) => h("option", name)),
  );
  return { select, element: h("div.field", h("p.label", { "aria-hidden": "true" }, "Agent"), select) };
}
