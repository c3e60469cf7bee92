// A period in figures: what people decided and how long they took, and what the policy decided without them.

import * as api from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { latest } from "../lib/poll.js";
import { duration } from "../lib/time.js";
import { problem } from "../ui/notice.js";
import { exactly } from "../ui/text.js";
import { chart } from "./chart.js";

const wait = (name) => (counts) => (counts.waits ? duration(Number(counts.waits[name])) : "–");
const count = (name) => (counts) => counts[name].toLocaleString();
const COLUMNS = [
  ["Allowed", count("allowed")],
  ["Denied", count("denied")],
  ["Granted", count("granted")],
  ["Median wait", wait("median")],
  ["9 in 10 within", wait("p90")],
  ["Longest wait", wait("longest")],
];
const EXPLANATION =
  "A policy allows or denies a call, and a grant covers one, without asking anybody. " +
  "A wait runs from a pause's opening to a person's decision.";

/** Two panels, `rates` and `waits`. `show({since, until})` fills them. */
export function figures(agent) {
  const [rates, waits] = [h("div"), h("div.stack")];
  const show = latest(
    (period) => api.get("api/audit/stats", { agent, detail: true, ...period }, { patient: true }),
    ({ tools, total }) => {
      fill(rates, chart(tools));
      fill(waits, tools.length ? [table(tools, total), h("p.hint", EXPLANATION)] : h("p.muted", "No calls yet."));
    },
    (error) => {
      const unread = () => h("p.muted", "The log could not be counted.");
      // The timeline tells of a broken chain.
      fill(rates, error.code === "chain_broken" ? unread() : problem(error));
      fill(waits, unread());
    },
  );
  return {
    rates: h("section.panel", h("h2", "Decisions by tool"), rates),
    waits: h("section.panel.waits", h("h2", "Rules and waits"), waits),
    show,
  };
}

function table(tools, total) {
  const row = (name, counts) =>
    h(
      "tr",
      h("th", { scope: "row" }, name),
      COLUMNS.map(([, cell]) => h("td", cell(counts))),
    );
  const head = ["Tool", ...COLUMNS.map(([title]) => title)].map((title) => h("th", { scope: "col" }, title));
  const body = tools.map((counts) => row(h("code", exactly(counts.tool)), counts));
  const content = [h("thead", h("tr", head)), h("tbody", body), tools.length > 1 && h("tfoot", row("All", total))];
  return h("div.table.numbers", { tabindex: 0, role: "group", "aria-label": "Rules and waits" }, h("table", content));
}
