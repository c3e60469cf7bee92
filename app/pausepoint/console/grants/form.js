// "Approve, and allow the like…": a grant's terms, and what such a grant would have done so far.

import { FieldError, labelled, select } from "../forms/field.js";
import { explain } from "../forms/refusal.js";
import * as api from "../lib/api.js";
import { deliberateForm, fill, h } from "../lib/dom.js";
import { isNumber, tryParse } from "../lib/json.js";
import { latest } from "../lib/poll.js";
import { icon } from "../ui/icons.js";
import { person } from "../ui/people.js";
import { escapeHidden, exactly, plural } from "../ui/text.js";
import { value } from "../ui/value.js";
import { coverage } from "./terms.js";

const LIFETIMES = [
  [3600, "1 hour"],
  [8 * 3600, "8 hours"],
  [86400, "1 day"],
  [7 * 86400, "7 days"],
];
const TYPING_MS = 250;

/** A detour for `review`. `answer(terms)` makes the payload. */
export function granting({ pause, send, answer }) {
  const lifetime = select(LIFETIMES, { name: "grant.expiresIn" });
  const uses = numberBox("grant.uses", "", "No limit");
  const limits = Object.entries(pause.arguments).flatMap(([name, item]) => limitOn(name, item) ?? []);
  const preview = h("div.preview", { role: "status" });
  let timer;

  function read() {
    const chosen = (part) =>
      limits.map((limit) => [limit.name, limit[part]?.()]).filter(([, each]) => each !== undefined);
    const [when, budget] = [chosen("test"), chosen("budget")];
    return {
      expiresIn: Number(lifetime.value),
      uses: readNumber(uses),
      when: when.length ? Object.fromEntries(when) : undefined,
      budget: budget.length ? Object.fromEntries(budget) : undefined,
    };
  }

  const look = latest(
    async () => {
      const terms = read();
      return [terms, await api.post(`${api.pausePath(pause.id)}/grant-preview`, terms)];
    },
    ([terms, past]) => fill(preview, h("p", coverage(terms.when), " will run without asking."), h("p", record(past))),
    (error) => fill(preview, h("p.muted", explain(error, preview)[0].message)),
  );

  function panel(back) {
    const scope = [
      "Later calls of ",
      h("code", exactly(pause.tool)),
      " for ",
      h("strong", person(pause.owner, pause.ownerName)),
    ];
    const element = deliberateForm(
      ".stack",
      () => send(() => answer(read())),
      h("p", scope, " run without asking, in your name, while they keep to these terms."),
      h("div.fields", labelled("For", lifetime), labelled("At most this many calls", uses)),
      limits.filter((limit) => limit.budget).map((limit) => limit.element),
      limits.filter((limit) => !limit.budget).map((limit) => limit.element),
      h("div.field", h("p.label", "What it would do"), preview),
      h("div.actions", h("button.primary", icon("check"), "Approve and allow"), back),
    );
    element.addEventListener("input", () => {
      clearTimeout(timer);
      timer = setTimeout(look, TYPING_MS);
    });
    return element;
  }

  return { label: "Approve, and allow the like…", symbol: "key", panel, opened: look };
}

/** A number starts out limited to this call's, so that the first offer allows nothing larger than was seen. */
function limitOn(name, item) {
  const label = escapeHidden(name);
  if (isNumber(item)) {
    const most = numberBox(`grant.when.${name}`, item, "Any");
    const total = numberBox(`grant.budget.${name}`, "", "No limit");
    const element = h(
      "div.fields",
      labelled(`${label}, at most each`, most),
      labelled(`${label}, at most in all`, total),
    );
    const test = () => (most.value.trim() ? { at_most: readNumber(most) } : undefined);
    return { name, element, test, budget: () => readNumber(total) };
  }
  if (!["string", "boolean"].includes(typeof item)) return null;
  const fixed = h("input", { type: "checkbox", name: `grant.when.${name}` });
  const element = h(
    "label.option.bare",
    fixed,
    h("span", "Only where ", h("code", exactly(name)), " is ", value(item)),
  );
  return { name, element, test: () => (fixed.checked ? { equals: item } : undefined) };
}

function numberBox(name, initial, placeholder) {
  return h("input", { name, value: String(initial), placeholder, inputmode: "decimal", autocomplete: "off" });
}

function readNumber(control) {
  if (!control.value.trim()) return undefined;
  const number = tryParse(control.value);
  if (!isNumber(number)) throw new FieldError("This must be a number, written like 1200 or 19.99.", control);
  return number;
}

function record({ calls, covered, rejected }) {
  if (!calls) return "There are no earlier such calls to compare with.";
  const which = calls === 1 ? "Of the last such call" : `Of the last ${plural(calls, "such call")}`;
  const refusals = rejected
    ? h("strong.warning", `${rejected} of those ${rejected === 1 ? "was" : "were"} rejected`)
    : "none of those was rejected";
  return [`${which} this covers ${covered.toLocaleString()}`, covered > 0 && ["; ", refusals], "."];
}
