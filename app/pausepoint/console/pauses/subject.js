// What a pause is about: what the model asks, what the server knows beside it, and what a person answered.

import { h } from "../lib/dom.js";
import { isObject, own } from "../lib/json.js";
import { icon } from "../ui/icons.js";
import { exactly, joined } from "../ui/text.js";
import { argumentsOf, summary } from "../ui/value.js";

/** One line, to recognise a pause by. */
export function gist({ kind, arguments: given, editedArgs }) {
  if (kind === "user_feedback") return summary(given.questions.map(({ question }) => question).join(" "));
  const shown = editedArgs ?? given;
  return summary(kind === "turn" ? shown.message : shown);
}

/** A pause's or a record's arguments. A choice is shown as its questions, with what was chosen. */
export function asked({ kind, arguments: given, values }, shown = given) {
  if (kind !== "user_feedback" || !Array.isArray(given?.questions)) return argumentsOf(shown);
  const row = ({ question, options }) => {
    const chosen = own(values, question);
    const labels = joined([chosen ?? options.map(({ label }) => label)].flat().map(exactly), chosen ? ", " : " / ");
    return h("div", h("dt", exactly(question)), h("dd", h(chosen ? "strong" : "span.muted", labels)));
  };
  return h("div.arguments", h("dl.pairs", given.questions.map(row)));
}

/** A form's values, whose secrets the server has masked. */
export function answered({ kind, values }) {
  return kind === "user_input" && values != null && h("div.field", h("p.label", "Answer"), argumentsOf(values));
}

/** `content` with the policy's details under it. Each is then labelled, since only one is the server's word. */
export function withDetails({ details }, content) {
  if (details == null || (isObject(details) && !Object.keys(details).length)) return content;
  return h("div.stack", h("div.field", h("p.label", "Proposed by the agent"), content), vouched(details));
}

function vouched(details) {
  const label = h("p.label", icon("shield"), "Checked by the server");
  return h("div.field.details", { role: "group", "aria-label": "Checked by the server" }, label, argumentsOf(details));
}

/** An MCP server's description of its own tool. Nobody has checked it, and the words say so. */
export function claims({ hints }) {
  const { title, destructiveHint, readOnlyHint } = hints ?? {};
  const destructive = destructiveHint === true && readOnlyHint !== true;
  const said = [
    typeof title === "string" && ["calls this tool “", exactly(title), "”"],
    destructive && ["says that it ", h("strong", "can destroy or overwrite data")],
    readOnlyHint === true && "says that it only reads",
  ].filter(Boolean);
  const sentence = h("span", "Its MCP server ", joined(said, " and "), ". This is the server's own claim.");
  return (
    said.length > 0 && h(destructive ? "p.claim.warning" : "p.claim", icon(destructive ? "alert" : "chat"), sentence)
  );
}
