// An agent's records, newest first.

import * as api from "../lib/api.js";
import { button, fill, form, h } from "../lib/dom.js";
import { latest } from "../lib/poll.js";
import { clockTime, day } from "../lib/time.js";
import { roles } from "../pauses/card.js";
import { labelled } from "../pauses/fields.js";
import { blank, problem } from "../ui/notice.js";
import { chip, statusLabel, statusTone } from "../ui/status.js";
import { steps } from "../ui/steps.js";
import { exactly, joined, plural } from "../ui/text.js";
import { argumentsOf } from "../ui/value.js";

const STATUSES = ["open", "approved", "edited", "rejected", "answered", "cancelled", "expired", "unasked"];

export function timeline(agent) {
  const tool = h("input", { type: "search", placeholder: "Any", autocapitalize: "off" });
  const user = h("input", { type: "search", placeholder: "Anyone", autocapitalize: "off" });
  const status = h(
    "select",
    h("option", { value: "" }, "Any"),
    STATUSES.map((value) => h("option", { value }, statusLabel(value))),
  );
  const list = h("ol.timeline", { "aria-label": "Records" });
  const footer = h("div.list-footer");
  let lastDay;

  async function load(filter, before) {
    return { filter, before, ...(await api.get("api/audit/records", { agent, before, ...filter })) };
  }

  function draw({ filter, before, records, next }) {
    if (before === undefined) lastDay = void fill(list);
    const items = records.map(record);
    records.forEach(({ at }, n) => {
      if (day(at) !== lastDay) list.append(h("li.day", h("h3.label", (lastDay = day(at)))));
      list.append(items[n]);
    });
    if (before !== undefined) items[0]?.focus({ preventScroll: true });
    const why = Object.values(filter).some(Boolean)
      ? "None matches these filters. Names must match exactly."
      : "A record begins when a call needs a person.";
    fill(
      footer,
      next !== null && button("", () => read(filter, next), "Show older"),
      !list.firstChild && blank("shield", "No records", why),
    );
  }

  const search = () => read({ tool: tool.value.trim(), user: user.value.trim(), status: status.value });
  const read = latest(load, draw, (error) => fill(footer, problem(error, search)));
  const filters = form(
    ".filters",
    search,
    labelled("Tool", tool),
    labelled("Person", user),
    labelled("Status", status),
    h("button", "Filter"),
  );
  status.addEventListener("change", search);
  search();
  return h("section.stack", h("div.section-head", h("h2", "Timeline"), filters), list, footer);
}

function record(each) {
  const { tool, status, outcome, attempts, owner, memberPath, approvers, quorum, entries } = each;
  const origin = [
    ["Asked by ", h("strong", exactly(owner))],
    memberPath.length > 0 && ["through ", exactly(memberPath.join("/"))],
    approvers.length > 0 && [quorum > 1 ? `needs ${quorum} from ` : "needs ", roles(each)],
    attempts > 1 && plural(attempts, "attempt"),
  ];
  const trace = [
    `${entries.length === 1 ? "Entry" : "Entries"} ${entries.join(", ")}`,
    ["thread ", exactly(each.threadId)],
  ];
  return h(
    `li.record.is-${statusTone(status)}`,
    { tabindex: -1 },
    h(
      "article.panel",
      h("header", h("h4", h("code", exactly(tool))), chip(status), outcome && chip(outcome), clockTime(each.at)),
      h("p.muted", joined(origin, " · ")),
      each.arguments && h("div.field", each.edited && h("p.label", "Proposed"), argumentsOf(each.arguments)),
      steps(each, each.edited),
      each.values != null && h("div.field", h("p.label", "Answer"), argumentsOf(each.values)),
      h("p.hint", joined(trace, " · ")),
    ),
  );
}
