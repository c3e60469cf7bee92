// A conversation, from AG-UI messages. The chat redraws it as it streams; the inbox draws it once.

import { h, keyed, morph } from "../lib/dom.js";
import { own, stringify, tryParse } from "../lib/json.js";
import { answered, asked, gist } from "../pauses/subject.js";
import { icon } from "../ui/icons.js";
import { chip, isUnfinished, statusOf } from "../ui/status.js";
import { steps } from "../ui/steps.js";
import { exactly, prose } from "../ui/text.js";
import { argumentsOf, summary } from "../ui/value.js";
import { isMedia, part, result } from "./content.js";
import { markdown } from "./markdown.js";

const CUT_SHORT = {
  stopped: "it was stopped",
  length: "it reached the model's token limit",
  content_filter: "the provider's filter ended it",
};

export function transcript({ agent, user }) {
  const element = h("ol.transcript", { "aria-label": "Conversation" });
  const hold = keyed(element);
  // Text grows inside the element that it has, so that it can be selected while it streams.
  const writers = new WeakMap();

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
      const add = (key, version, make) => {
        const name = speaker !== lastSpeaker && speaker;
        lastSpeaker = speaker;
        const update = (row) => writers.get(row)?.(message.content);
        const build = (old) => {
          const { element: content, write } = make();
          const label = speaker ? name && h("p.speaker", exactly(name)) : h("p.unseen", exactly(user));
          const row = h(`li.${member ? "member" : speaker ? "agent" : "user"}`, label, content);
          writers.set(row, write);
          update(row);
          return reopened(row, old);
        };
        rows.push({ key, version: `${name}:${version}`, build, update });
      };
      const growing = live && message === messages.at(-1);
      if (message.role === "activity") add(message.id, stringify(message.content), () => activity(message));
      else if (message.content?.length && message.role === "reasoning")
        add(message.id, growing, () => thought(growing));
      else if (message.content?.length && ["user", "assistant"].includes(message.role)) {
        add(message.id, "", () => said(message));
      }
      const cause = message.metadata?.pausepoint?.cutShort;
      if (cause) add(`${message.id}/end`, cause, () => cutShort(cause));
      for (const call of message.toolCalls?.filter(({ id }) => !omitted.has(id)) ?? []) {
        const [outcome, pause] = [results.get(call.id), pauses.get(call.id)];
        const status = callStatus(outcome, pause, live);
        // A result may be megabytes, and this runs for each frame of a stream.
        const version = stringify([
          call,
          status,
          outcome?.content?.length,
          pause?.status,
          pause?.decisions,
          pause?.findings,
        ]);
        add(call.id, version, () => callRow(call, status, outcome, pause));
      }
    }
    hold(rows);
  }

  return { element, show };
}

function said({ role, content }) {
  if (Array.isArray(content)) return { element: h("div.said", content.map(part)) };
  if (role === "user") return { element: h("div.said", prose(content)) };
  const { element, write } = markdown();
  return { element: h("div.said", element), write: onChange(write) };
}

function thought(growing) {
  const body = h("div");
  const heading = h("summary", icon("chevron"), "Reasoning");
  return {
    element: h("details.reasoning", { open: growing, "data-growing": growing }, heading, body),
    write: onChange((text) => morph(body, [prose(text)])),
  };
}

function onChange(write) {
  let last;
  return (text) => text !== last && write((last = text));
}

function activity({ activityType, content }) {
  return { element: h("div.field", h("p.label", exactly(activityType)), argumentsOf(content)) };
}

function cutShort(cause) {
  const why = own(CUT_SHORT, cause) ?? "the model's stream broke off";
  return { element: h("p.cut-short", icon("alert"), `This answer was cut short: ${why}.`) };
}

function callRow(call, status, outcome, pause) {
  const given = tryParse(call.function.arguments) ?? call.function.arguments;
  const returned = outcome?.error ?? outcome?.content;
  // Images and files stay in view when the row is closed.
  const media = Array.isArray(returned) ? returned.filter(isMedia) : [];
  const rest = media.length ? returned.filter((each) => !isMedia(each)) : returned;
  const isChoice = pause?.kind === "user_feedback";
  const name = h("code", exactly(call.function.name));
  const element = h(
    "div.call",
    h(
      "details",
      h("summary", icon("chevron"), name, isChoice ? gist(pause) : summary(given), chip(status)),
      h(
        "div.call-body",
        isChoice ? asked(pause) : argumentsOf(given),
        pause && answered(pause),
        rest?.length > 0 && !(isChoice && pause.values) && result(rest),
      ),
    ),
    media.length > 0 && h("div.media", media.map(part)),
    pause && steps(pause, pause.editedArgs),
  );
  return { element };
}

function callStatus(outcome, pause, live) {
  if (outcome?.error != null) return "failed";
  // A pause that was unfinished when it was read may have been overtaken by the stream.
  if (pause && !isUnfinished(statusOf(pause))) return statusOf(pause);
  if (!outcome) return live ? "running" : (pause?.status ?? "unfinished");
  // A call that never paused has only the server's words to the model to go by.
  const endings = { Error: "failed", Denied: "denied", Cancelled: "cancelled", "Outcome unknown": "unknown" };
  const [, word] = /^([\w ]+?)(?: \(\w+\))?: /.exec(String(outcome.content).slice(0, 40)) ?? [];
  return own(endings, word) ?? "finished";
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
