// An AG2 turn. Its message is text, one call as `{tool, arguments}`, or a list of calls.

import { FieldError, labelled } from "../forms/field.js";
import { fields } from "../forms/schema.js";
import { form, h } from "../lib/dom.js";
import { isNumber, isObject, stringify } from "../lib/json.js";
import { argumentsOf } from "../ui/value.js";
import { editing, rejecting, review } from "./review.js";

export function turn(pause, { send }) {
  const { message } = pause.arguments;
  const editable = pause.quorum === 1 && !(pause.stages?.length > 1);
  return review({
    pause,
    shown: argumentsOf(message),
    approve: () => send(() => ({ reply: "", decision: "approve" })),
    detours: [
      editable && overriding(message, send),
      rejecting({ send, answer: (note) => ({ reply: "", decision: "reject", note }) }),
      replying(send),
    ],
  });
}

function overriding(message, send) {
  const isCall = isObject(message);
  const original = isCall ? message.arguments : { message };
  if (!isObject(original)) return null;
  const answer = (edited, remarks) => {
    const revised = isCall ? { ...message, arguments: edited } : edited.message;
    return { reply: typeof message === "string" ? revised : stringify(revised), decision: "override", ...remarks };
  };
  return editing({ send, original, editor: fields(schemaLike(original), {}, original), answer });
}

/** A turn carries no schema for its message, so each value is edited as what it already is. */
function schemaLike(values) {
  const typed = ([name, item]) => [name, { type: isNumber(item) ? "number" : typeof item }];
  return { properties: Object.fromEntries(Object.entries(values).map(typed)), required: Object.keys(values) };
}

function replying(send) {
  const reply = h("textarea", { rows: 2, required: true, name: "reply" });
  const payload = () => {
    // An empty reply would approve.
    if (!reply.value.trim()) throw new FieldError("Write a reply, or go back to approve.", reply);
    return { reply: reply.value };
  };
  const panel = (back) =>
    form(
      ".stack",
      () => send(payload),
      labelled("Your reply", reply, "It is passed on to the agent, and decides nothing."),
      h("div.actions", h("button.primary", "Send reply"), back),
    );
  return { label: "Reply", symbol: "chat", panel };
}
