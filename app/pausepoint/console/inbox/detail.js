// One pause in full: what is asked or what became of it, and the conversation that led to it.

import * as api from "../lib/api.js";
import { announce, fill, h, keyed } from "../lib/dom.js";
import { stringify } from "../lib/json.js";
import { latest, poll } from "../lib/poll.js";
import { link } from "../lib/route.js";
import { ago } from "../lib/time.js";
import { card, roles } from "../pauses/card.js";
import { blank, problem } from "../ui/notice.js";
import { statusLabel } from "../ui/status.js";
import { exactly } from "../ui/text.js";
import { transcript } from "../ui/transcript.js";
import { closedCard } from "./closed.js";

const POLL_MS = 1500;
const MAY_CHANGE = ["open", "claimed", "running", "unknown"];

/** `changed` is called when the pause has moved on. */
export function detail({ id, user, signal, changed }) {
  const element = h("div.column");
  const hold = keyed(element);
  let [pause, openCard, items, unreachable] = [null, null, [], false];

  async function post(route, body) {
    const refusal = await api.answer(id, route, body);
    fill(tooLate, refusal && problem(refusal));
    await refresh();
  }

  function draw(found) {
    const progress = (each) => stringify([each.status, each.decisions, each.findings]);
    if (pause && progress(pause) !== progress(found)) {
      announce(`${found.tool}: ${statusLabel(found.status)}`);
      changed();
    }
    [pause, unreachable] = [found, false];
    const open = pause.status === "open";
    openCard = open ? (openCard ?? card(pause, { user, answer: (entry) => post("answer", entry) })) : null;
    openCard?.update(pause);
    const settle = (finding) => post("outcome", finding);
    items = [
      { key: "origin", build: () => origin(pause, user) },
      { key: "too late", build: () => tooLate },
      { key: "card", version: open || progress(pause), build: () => openCard?.element ?? closedCard(pause, settle) },
      { key: "conversation", build: () => leadUp(pause) },
    ];
    hold(items);
  }

  function fail(error) {
    unreachable = error.code !== "not_found";
    if (unreachable) return hold([{ key: "error", build: () => problem(error) }, ...items]);
    pause = null;
    const explanation = [
      "Its thread was deleted, or ",
      h("strong", exactly(user.id)),
      " neither asked for it nor may decide it.",
    ];
    hold([{ key: "missing", build: () => blank("alert", "No such pause", explanation) }]);
  }

  const tooLate = h("div.refusal");
  const refresh = latest(() => api.get(api.pausePath(id)), draw, fail);
  poll(POLL_MS, signal, () => (unreachable || MAY_CHANGE.includes(pause?.status)) && refresh());
  return { element, ready: refresh() };
}

function origin(pause, user) {
  const fact = (name, ...content) => h("div", h("dt", name), h("dd", ...content));
  const thread =
    pause.owner === user.id && h("a", { href: link("chat", pause.agent, pause.threadId) }, "Open in the chat");
  return h(
    "dl.facts",
    fact("Asked by", h("strong", exactly(pause.owner))),
    fact("Agent", pause.agent),
    fact("Opened", ago(pause.createdAt)),
    pause.approvers.length > 0 && fact("Approvers", roles(pause)),
    thread && fact("Thread", thread),
  );
}

function leadUp({ agent, owner, messages, toolCallId }) {
  const conversation = transcript({ agent, user: owner });
  conversation.show(messages ?? [], { omitted: new Set([toolCallId]) });
  const hidden = !conversation.element.hasChildNodes();
  return h("section.lead-up", { hidden }, h("h2.label", "The conversation that led here"), conversation.element);
}
