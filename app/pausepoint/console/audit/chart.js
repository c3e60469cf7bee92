// How often each tool's calls are approved, edited and rejected. The chart is a table, so it reads aloud as one.

import { h } from "../lib/dom.js";
import { statusLabel, statusTone } from "../ui/status.js";
import { exactly } from "../ui/text.js";

const VERDICTS = ["approved", "edited", "rejected"];

export function chart(all) {
  const tools = all.filter((counts) => VERDICTS.some((verdict) => counts[verdict]));
  if (!tools.length) return h("p.muted", "Nothing has been decided yet.");
  const column = (verdict) => h("th", { scope: "col" }, h(`i.swatch.${statusTone(verdict)}`), statusLabel(verdict));
  const head = h("tr", h("th", { scope: "col" }, "Tool"), VERDICTS.map(column), h("th", { scope: "col" }, "Total"));
  return h("table.chart", { "aria-label": "Decisions by tool" }, h("thead", head), tools.map(rows));
}

function rows(counts) {
  const total = VERDICTS.reduce((sum, verdict) => sum + counts[verdict], 0);
  const rate = (verdict) => h("td", { title: `${counts[verdict]} of ${total}` }, percent(counts[verdict], total));
  const share = (verdict) => {
    const element = h(`i.${statusTone(verdict)}`);
    element.style.flexGrow = counts[verdict];
    return counts[verdict] > 0 && element;
  };
  return h(
    "tbody",
    h(
      "tr",
      h("th", { scope: "row" }, h("code", exactly(counts.tool))),
      VERDICTS.map(rate),
      h("td", total.toLocaleString()),
    ),
    h("tr", { "aria-hidden": "true" }, h("td", { colspan: 5 }, h("div.shares", VERDICTS.map(share)))),
  );
}

/** One rejection in a thousand must not read as none. */
function percent(count, total) {
  const rounded = Math.round((100 * count) / (total || 1));
  if (rounded === 0 && count > 0) return "<1%";
  return rounded === 100 && count < total ? ">99%" : `${rounded}%`;
}
