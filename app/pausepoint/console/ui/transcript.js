// A conversation, from AG-UI messages. The chat redraws it as it streams; the inbox draws it once.

import { h, keyed } from "../lib/dom.js";
import { isObject, stringify, tryParse } from "../lib/json.js";
import { icon } from "./icons.js";
import { chip } from "./status.js";
import { steps } from "./steps.js";
import { escapeHidden, exactly, prose } from "./text.js";
import { argumentsOf, summary, value } from "./value.js";

export function transcript({ agent, user }) {
  const element = h("ol.transcript", { "aria-label": "Conversation" });
  const hold = keyed(element);

  /** `pauses` are by call id. Calls in `omitted` are shown elsewhere, as cards. */
  function show(messages, { pauses = new Map(), omitted = new Set(), members = new Map(), live = false } = {}) {
    const results = new Map(messages.filter((m) => m.role === "tool").map((m) => [m.toolCallId, m]));
    const calls = new Map(messages.flatMap((m) => m.toolCalls ?? []).map((call) => [call.id, call]));
    const rows = [];
    let lastSpeaker;
    for (const message of messages) {
      const delegation = message.subagentRunId;
      const member = delegation && (members.get(delegation) ?? memberOf(calls.get(delegation)) ?? "team member");
      const speaker = message.role === "user" ? null : member || agent;
      const add = (key, version, content) => {
        const name = speaker !== lastSpeaker && speaker;
        lastSpeaker = speaker;
        const kind = member ? "member" : speaker ? "agent" : "user";
        const label = speaker ? name && h("p.speaker", exactly(name)) : h("p.unseen", exactly(user));
        rows.push({
          key,
          version: `${name}:${version}`,
          build: (old) => reopened(h(`li.${kind}`, label, content()), old),
        });
      };
      if (message.content?.length && ["user", "assistant", "reasoning"].includes(message.role)) {
        const growing = live && message === messages.at(-1);
        add(message.id, `${growing}:${message.content.length}`, () => said(message, growing));
      }
      for (const call of message.toolCalls?.filter(({ id }) => !omitted.has(id)) ?? []) {
        const [result, pause] = [results.get(call.id), pauses.get(call.id)];
        const status = statusOf(result, pause, live);
        const version = stringify([call, status, result?.content, pause?.decisions, pause?.findings]);
        add(call.id, version, () => callRow(call, status, result, pause));
      }
    }
    hold(rows);
  }

  return { element, show };
}

/** A result: text, JSON in text, or content parts. */
export function content(given) {
  if (Array.isArray(given)) return given.map(part);
  const parsed = tryParse(given);
  return isObject(parsed) || Array.isArray(parsed) ? value(parsed) : prose(given);
}

function said({ role, content }, growing) {
  if (role !== "reasoning") return h("div.said", Array.isArray(content) ? content.map(part) : prose(content));
  return h(
    "details.reasoning",
    { open: growing, "data-growing": growing },
    h("summary", icon("chevron"), "Reasoning"),
    prose(content),
  );
}

function part({ type, text, source, metadata }) {
  if (type === "text") return prose(text);
  const name = typeof metadata?.filename === "string" ? escapeHidden(metadata.filename) : `Attached ${type}`;
  if (type === "image" && source?.type === "data") {
    return h("img.attachment", { src: `data:${source.mimeType};base64,${source.value}`, alt: name });
  }
  // An address is named and never fetched: loading it would tell its owner who is reading.
  return h("p.muted", name, source?.type === "url" && [": ", exactly(source.value)]);
}

function callRow(call, status, result, pause) {
  const given = tryParse(call.function.arguments) ?? call.function.arguments;
  const outcome = result?.error ?? result?.content;
  return h(
    "div.call",
    h(
      "details",
      h("summary", icon("chevron"), h("code", exactly(call.function.name)), summary(given), chip(status)),
      h(
        "div.call-body",
        argumentsOf(given),
        outcome != null && h("div.result", h("p.label", "Result"), content(outcome)),
      ),
    ),
    pause && steps(pause, pause.editedArgs),
  );
}

function statusOf(result, pause, live) {
  if (result?.error != null) return "failed";
  // A pause that was unfinished when it was read may have been overtaken by the stream.
  if (pause && !["open", "claimed", "running"].includes(pause.status)) return pause.status;
  if (!result) return live ? "running" : (pause?.status ?? "unfinished");
  return String(result.content).startsWith("Error: ") ? "failed" : "finished";
}

function memberOf(call) {
  const member = tryParse(call?.function.arguments)?.member;
  return typeof member === "string" ? member : undefined;
}

/** What the person opened stays open. Reasoning that opened by itself closes when it ends. */
function reopened(row, old) {
  const [was, is] = [old, row].map((each) => each?.querySelector("details"));
  if (was && is && was.hasAttribute("data-growing") === is.hasAttribute("data-growing")) is.open = was.open;
  return row;
}
