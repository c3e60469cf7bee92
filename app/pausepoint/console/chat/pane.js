// One thread on the screen: its conversation, open cards, state and composer.

import { announce, fill, h, keyed } from "../lib/dom.js";
import { same, stringify } from "../lib/json.js";
import { card, waitsFor } from "../pauses/card.js";
import { icon } from "../ui/icons.js";
import { note, problem } from "../ui/notice.js";
import { prose } from "../ui/text.js";
import { transcript } from "../ui/transcript.js";
import { value } from "../ui/value.js";
import { composer } from "./composer.js";
import { Thread } from "./thread.js";
import { welcome } from "./welcome.js";

const NEAR_THE_END_PX = 60;

/** `onSpoke` is called with the thread's id when a message is sent, and `onSettled` when a run has ended. */
export function pane({ agent, threadId, user, draft, signal, onSpoke, onSettled }) {
  let [due, wasBusy, following] = [false, false, true];
  const thread = new Thread(agent.name, threadId, signal, () => {
    if (!due) requestAnimationFrame(draw);
    due = true;
  });
  const say = (content) => {
    following = true;
    onSpoke(thread.id);
    return thread.say(content);
  };
  const writing = composer({ agent: agent.name, draft, say, stop: () => thread.stop() });
  const introduction = welcome(agent);
  const conversation = transcript({ agent: agent.name, user: "You" });
  const cards = openCards(thread, user, writing.input);
  const notices = h("div.stack");
  const holdNotices = keyed(notices);
  const state = statePanel();
  const scroller = h("div.scroll", h("div.column", introduction, conversation.element, cards.element, notices));
  let scrolledTo = 0;
  scroller.addEventListener("scroll", () => {
    const nearTheEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END_PX;
    following = nearTheEnd || (following && scroller.scrollTop >= scrolledTo);
    scrolledTo = scroller.scrollTop;
  });

  function draw() {
    due = false;
    if (signal.aborted) return;
    const { messages, members, busy, pauses } = thread;
    const omitted = new Set(pauses.map(({ toolCallId }) => toolCallId));
    introduction.hidden = !thread.loaded || messages.length > 0;
    conversation.show(messages, { pauses: thread.pausesByCall, omitted, members, live: busy });
    holdNotices(noticesOf(thread));
    writing.update(thread);
    state.show(thread.state);
    const opened = cards.show();
    if (following) scroller.scrollTop = scroller.scrollHeight;
    opened?.scrollIntoView({ block: "start" });
    if (wasBusy && !busy) {
      announce(outcome(thread, user));
      onSettled();
    }
    wasBusy = busy;
  }

  draw();
  const element = h("div.pane", state.element, h("div.talk", scroller, writing.element));
  return { element, input: writing.input };
}

function openCards(thread, user, input) {
  const element = h("div.stack.cards");
  const hold = keyed(element);
  const cards = new Map();

  /** Returns the first card that is new. */
  function show() {
    const fresh = thread.pauses.filter(({ id }) => !cards.has(id));
    for (const pause of fresh) {
      const actions = {
        user,
        answer: (entry) => thread.answer(pause, entry),
        fail: (error) => thread.fail(pause, error),
      };
      cards.set(pause.id, card(pause, actions));
    }
    const hadFocus = element.contains(document.activeElement);
    thread.pauses.forEach((pause) => cards.get(pause.id).update(pause));
    hold(thread.pauses.map(({ id }) => ({ key: id, build: () => cards.get(id).element })));
    // A closed form may hold a secret.
    for (const [id, each] of cards) if (each.element.parentNode !== element) cards.delete(id);
    // The card takes the focus, and never its button: a key meant for the composer must not approve.
    const idle = document.activeElement === document.body || (document.activeElement === input && !input.value);
    if (idle && (hadFocus || fresh.length)) (element.firstChild ?? input).focus({ preventScroll: true });
    return cards.get(fresh[0]?.id)?.element;
  }

  return { element, show };
}

function statePanel() {
  const body = h("div.scroll", { tabindex: 0, role: "region", "aria-label": "State" });
  const element = h(
    "details.state",
    { open: matchMedia("(width > 1100px)").matches },
    h("summary", icon("chevron"), "State"),
    body,
  );
  let shown;

  function show(state) {
    element.hidden = state === null || same(state, {});
    if (state !== shown) fill(body, value(state));
    shown = state;
  }

  return { element, show };
}

function noticesOf({ warnings, error, lastError, retry, readError, stopped, busy, pauses }) {
  const notices = [
    ...warnings.map((text) => [text, () => note("waiting", "alert", prose(text))]),
    error && [stringify([error.code, error.message]), () => problem(error, retry)],
    lastError && !error && [stringify(["last", lastError.message]), () => problem(lastError)],
    readError && readError.code !== error?.code && ["unread", () => problem(readError)],
    stopped && !busy && ["stopped", () => note("plain", "stop", "Stopped.")],
    busy && !pauses.length && ["busy", () => h("p.working", h("span.dots", h("i"), h("i"), h("i")), "Working")],
  ];
  return notices.filter(Boolean).map(([key, build]) => ({ key, build }));
}

function outcome({ pauses, messages }, user) {
  if (pauses.length) return `${pauses[0].tool} waits for ${waitsFor(pauses[0], user) ? "you" : "an approver"}.`;
  return messages.at(-1)?.role === "assistant" ? (messages.at(-1).content ?? "") : "";
}
