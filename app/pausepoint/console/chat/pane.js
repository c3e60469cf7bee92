// One thread on the screen: its conversation, open cards, state and composer.

import { announce, fill, h, keyed } from "../lib/dom.js";
import { same, stringify } from "../lib/json.js";
import { transcript } from "../transcript/conversation.js";
import { icon } from "../ui/icons.js";
import { note, problem } from "../ui/notice.js";
import { caption, prose } from "../ui/text.js";
import { value } from "../ui/value.js";
import { openCards } from "./cards.js";
import { composer } from "./composer.js";
import { Thread } from "./thread.js";
import { welcome } from "./welcome.js";

const NEAR_THE_END_PX = 60;

/** `onSpoke` is called with the thread's id when a message is sent, and `onNews` when lists and counts may be out of date. */
export function pane({ agent, threadId, user, signal, onSpoke, onNews }) {
  let [due, wasBusy, news] = [false, false];
  const changed = () => {
    if (!due) requestAnimationFrame(draw);
    due = true;
  };
  const thread = new Thread({ agent: agent.name, id: threadId, owner: user.id, signal, changed });
  const say = (content) => {
    scroller.toTheEnd();
    onSpoke((threadId = thread.id));
    return thread.say(content);
  };
  const draftKey = () => `message/${agent.name}/${threadId ?? ""}`;
  const writing = composer({ agent: agent.name, draftKey, say, stop: () => thread.stop() });
  const introduction = welcome(agent);
  const conversation = transcript({ agent: agent.name, user: "You" });
  const cards = openCards(thread, user, writing.input);
  const notices = h("div.stack");
  const holdNotices = keyed(notices);
  const state = statePanel();
  const scroller = follower(h("div.column", introduction, conversation.element, cards.element, notices));

  function draw() {
    due = false;
    if (signal.aborted) return;
    const { messages, members, busy, pauses } = thread;
    const omitted = new Set(pauses.map(({ toolCallId }) => toolCallId));
    introduction.hidden = !thread.loaded || messages.length > 0;
    conversation.show(messages, { pauses: thread.pausesByCall, omitted, members, live: busy });
    writing.update({ busy, pauses, stopping: thread.stopping, hasArrived: (content) => thread.hasArrived(content) });
    holdNotices(noticesOf(thread));
    state.show(thread.state);
    const opened = cards.show();
    if (opened) scroller.toTheEnd(opened);
    if (wasBusy && !busy) announce(outcome(thread));
    wasBusy = busy;
    if (news !== (news = stringify([busy, pauses.length, messages.length > 1])) && messages.length) onNews();
  }

  draw();
  const element = h("div.pane", state.element, h("div.talk", scroller.element, writing.element));
  return { element, input: writing.input };
}

/** Keeps the end of `content` in view as it grows, unless the person has scrolled up. */
function follower(content) {
  const element = h("div.scroll", { tabindex: 0, role: "region", "aria-label": "Thread" }, content);
  let [following, scrolledTo, card] = [true, 0, null];

  function keepUp() {
    if (!following) return;
    element.scrollTop = element.scrollHeight;
    // A card that is taller than the window is read from its top.
    if (card?.isConnected && card.getBoundingClientRect().top < element.getBoundingClientRect().top) {
      card.scrollIntoView({ block: "start" });
      following = false;
    }
    scrolledTo = element.scrollTop;
  }

  element.addEventListener("scroll", () => {
    const nearTheEnd = element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_THE_END_PX;
    following = nearTheEnd || (following && element.scrollTop >= scrolledTo);
    scrolledTo = element.scrollTop;
  });
  // Once the person is at work in a card, the page stays where they put it.
  content.addEventListener("input", () => (card = null));
  new ResizeObserver(keepUp).observe(content);

  /** `opened`, where given, is a new card that must be in view. */
  function toTheEnd(opened = null) {
    [following, card] = [true, opened];
    keepUp();
  }

  return { element, toTheEnd };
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

function noticesOf(thread) {
  const { warnings, refusal, failure, outage, stopped, busy, pauses, steps } = thread;
  const retry = !["step_limit", "thread_erased"].includes(failure?.code) && (() => thread.retry());
  const step = steps.at(-1) ?? "Working";
  const working = () => h("p.working", h("span.dots", h("i"), h("i"), h("i")), caption(step));
  const notices = [
    ...[...warnings].map((text) => [text, () => note("waiting", "alert", prose(text))]),
    failure && !busy && [stringify([failure.code, failure.message]), () => problem(failure, retry)],
    refusal && refusal.code !== failure?.code && [refusal.message, () => problem(refusal)],
    outage && outage.code !== refusal?.code && [`outage ${outage.code}`, () => reconnecting(outage)],
    stopped && !busy && ["stopped", () => note("plain", "stop", "Stopped.")],
    busy && !outage && !pauses.length && [`busy ${step}`, working],
  ];
  return notices.filter(Boolean).map(([key, build]) => ({ key, build }));
}

function reconnecting({ code, message }) {
  const cause = code === "unreachable" ? "The connection to the server is lost." : message;
  return note("waiting", "alert", prose(`${cause} Trying to reconnect…`));
}

function outcome({ pauses, messages }) {
  if (pauses.length) return `${pauses[0].tool} waits for ${pauses[0].waitsForMe ? "you" : "an approver"}.`;
  return messages.at(-1)?.role === "assistant" ? (messages.at(-1).content ?? "") : "";
}
