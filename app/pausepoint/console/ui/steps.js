// Who did what to a call: its decisions, and what was found out about it afterwards.

import { h } from "../lib/dom.js";
import { clockTime } from "../lib/time.js";
import { icon } from "./icons.js";
import { exactly, prose } from "./text.js";
import { diff } from "./value.js";

const VERDICTS = {
  approve: ["approved", "check", "good"],
  override: ["edited and approved", "edit", "active"],
  reject: ["rejected", "cross", "bad"],
  answer: ["answered", "check", "good"],
  dialogue: ["replied", "chat", "plain"],
  cancel: ["cancelled", "cross", "plain"],
};

/** `call` is a pause or a record; `edited` is its arguments after an edit. */
export function steps(call, edited) {
  const all = [
    ...call.decisions.map((each) =>
      decision(each, each.verdict === "override" && edited && diff(call.arguments, edited)),
    ),
    ...(call.findings ?? []).map(finding),
  ];
  return all.length > 0 && h("ol.steps", { "aria-label": "Decisions" }, all);
}

function decision({ by, verdict, note, at, tags, intentPreserved }, changes) {
  const [words, symbol, tone] = VERDICTS[verdict] ?? [verdict, "person", "plain"];
  const labels = [...(intentPreserved === false ? ["changes the intent"] : []), ...(tags ?? [])];
  const line = [who(by, "The server"), ` ${words} `, labels.map((label) => h("span.chip.plain", exactly(label)))];
  return step(symbol, tone, line, at, note, changes);
}

function finding({ by, outcome, at, note, detail }) {
  const line = [who(by, "The tool"), by ? ` checked: it ${outcome}` : ` reported late: it ${outcome}`];
  return step("shield", outcome === "succeeded" ? "good" : "bad", line, at, note ?? detail);
}

function who(by, otherwise) {
  return h("strong", by == null ? otherwise : exactly(by));
}

function step(symbol, tone, line, at, note, changes) {
  return h(
    "li",
    h(`span.badge.${tone}`, icon(symbol)),
    h("div", h("p", h("span", line), clockTime(at)), changes, note && h("blockquote", prose(note))),
  );
}
