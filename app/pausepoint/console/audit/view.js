// The audit: #/audit/<agent>?q=&since=&until=&tool=&user=&status=, and #/audit/<agent>/<record>.

import { attempts } from "../forms/attempt.js";
import { labelled, select } from "../forms/field.js";
import { filterForm, nameBox, searchBox } from "../forms/filters.js";
import * as api from "../lib/api.js";
import { button, fill, h, save } from "../lib/dom.js";
import { same } from "../lib/json.js";
import { link, pick, withQuery } from "../lib/route.js";
import { agentPicker } from "../ui/agents.js";
import { icon } from "../ui/icons.js";
import { blank } from "../ui/notice.js";
import { statusLabel } from "../ui/status.js";
import { exactly } from "../ui/text.js";
import { figures } from "./figures.js";
import { linkedRecord, timeline } from "./timeline.js";
import { verification } from "./verification.js";

const FILTERS = ["q", "since", "until", "tool", "user", "status"];
const STATUSES = "open approved edited rejected allowed denied granted answered cancelled expired settled unasked".split(" ");

export function auditView({ config: { auditable } }) {
  const picker = agentPicker(auditable, "audit");
  const stage = h("div.audit-body");
  const head = h("div.section-head", h("h1", "Audit"), auditable.length > 0 && picker.element);
  // Kept while one of its records is open, since verifying reads the whole log.
  let log;

  function show({ parts: [given, id], query }) {
    const agent = given || auditable[0];
    picker.select.value = agent;
    if (!auditable.length) {
      const role = h("strong", "auditor");
      fill(
        stage,
        blank("shield", "For auditors", "The records need the role ", role, ", or an agent's own auditors' role."),
      );
    } else if (!auditable.includes(agent)) {
      fill(stage, blank("alert", "No such log", "You may audit no agent named ", exactly(agent), "."));
    } else if (id) {
      const href = log?.agent === agent ? log.address() : link("audit", agent);
      fill(stage, h("div", h("a.button.quiet", { href }, icon("back"), "All records")), linkedRecord(agent, id));
    } else {
      if (log?.agent !== agent) log = logOf(agent);
      if (log.parts[0].parentNode !== stage) fill(stage, log.parts);
      log.show(pick(query, FILTERS));
    }
  }

  return { element: h("div.scroll", { tabindex: 0 }, h("div.page", head, stage)), show };
}

function logOf(agent) {
  const [chain, counts] = [verification(agent), figures(agent)];
  const records = timeline(agent, chain.verify);
  const address = (values = filters) => withQuery(link("audit", agent), values);
  const finder = filterForm(
    ".filters",
    (values) => location.replace(address(values)),
    labelled("Search", searchBox("Search", { placeholder: "Any text" })),
    labelled("From", h("input", { type: "date", name: "since" })),
    labelled("To", h("input", { type: "date", name: "until" })),
    labelled("Tool", nameBox("tool", "Any")),
    labelled("Person", nameBox("user", "Anyone")),
    labelled("Status", select([["", "Any"], ...STATUSES.map((each) => [each, statusLabel(each)])], { name: "status" })),
    h("button", "Filter"),
  );
  const query = () => ({ ...filters, ...periodOf(filters) });
  let filters;

  function show(values) {
    const before = filters;
    filters = values;
    finder.show(filters);
    if (!before || !same(periodOf(before), periodOf(filters))) counts.show(periodOf(filters));
    if (!same(before, filters)) records.show(query());
  }

  const head = h("div.section-head", h("h2", "Timeline"), downloads(agent, query));
  const parts = [
    h("div.overview", chain.element, counts.rates, counts.waits),
    h("section.stack", head, finder.element, records.element),
  ];
  return { agent, parts, address, show };
}

/** The days are the person's own, and the server's are in UTC. Text that is no date is left for the server to name. */
function periodOf({ since, until }) {
  const instant = (date, time) => (date && new Date(`${date}T${time}`).toJSON()) || date;
  return { since: instant(since, "00:00:00.000"), until: instant(until, "23:59:59.999") };
}

function downloads(agent, query) {
  const element = h("div.stack");
  const { attempt, refusal } = attempts(element);
  const offer = (label, name, read) =>
    button(".small", () => attempt(async () => save(await read(), name)), icon("download"), label);
  const csv = () => api.file("api/audit/records", { agent, ...query(), format: "csv" });
  const whole = () => api.file("api/audit/export", { agent });
  const buttons = [
    offer("These records as CSV", `${agent}.csv`, csv),
    offer("Verifiable export", `${agent}.json`, whole),
  ];
  return fill(element, h("div.actions", buttons), refusal);
}
