// The chat: #/chat/<agent>/<thread>.

import * as api from "../lib/api.js";
import { button, fill, h } from "../lib/dom.js";
import { link } from "../lib/route.js";
import { icon } from "../ui/icons.js";
import { blank, problem } from "../ui/notice.js";
import { exactly } from "../ui/text.js";
import { pane } from "./pane.js";
import { sidebar } from "./sidebar.js";

export function chatView({ config, signal, moved, refreshFrame }) {
  if (!config.agents.length) {
    return { element: blank("chat", "No agents", "This server has no agent that you may chat with."), show() {} };
  }
  const threads = sidebar(config.agents, signal);
  const toggle = button(".quiet.on-phones", () => showThreads(toggle.ariaExpanded !== "true"), icon("list"), "Threads");
  const heading = h("h1");
  const deleter = button(".quiet.square", remove, icon("trash"), h("span.unseen", "Delete this thread"));
  const refusal = h("div.refusal");
  const stage = h("div.stage");
  const element = h(
    "div.chat",
    h("header.bar", toggle, heading, deleter),
    threads.element,
    h("div.thread", refusal, stage),
  );
  let place;
  let leaving;

  function showThreads(open) {
    toggle.ariaExpanded = String(open);
    element.classList.toggle("choosing", open);
  }

  async function remove() {
    if (!confirm("Delete this thread? Its open pauses are cancelled. Its records stay in the audit log.")) return;
    try {
      await api.remove(api.threadPath(place.name, place.threadId));
      location.hash = link("chat", place.name);
    } catch (error) {
      fill(refusal, problem(error));
    }
  }

  function arrive(name, threadId) {
    place = { name, threadId };
    deleter.hidden = !threadId;
    threads.show(name, threadId);
  }

  function show({ parts: [given, threadId] }) {
    leaving?.abort();
    leaving = new AbortController();
    const agent = given ? config.agents.find(({ name }) => name === given) : config.agents[0];
    arrive((agent ?? config.agents[0]).name, agent && threadId);
    showThreads(false);
    fill(refusal);
    fill(heading, agent?.name ?? "Chat", agent?.description && h("small", agent.description));
    if (!agent)
      return void fill(stage, blank("alert", "No such agent", "This server has no agent named ", exactly(given), "."));

    const onSpoke = (id) => {
      history.replaceState(null, "", link("chat", agent.name, id));
      moved();
      arrive(agent.name, id);
    };
    const onNews = () => [threads.refresh(), refreshFrame()];
    const life = AbortSignal.any([signal, leaving.signal]);
    const shown = pane({ agent, threadId, user: config.user, signal: life, onSpoke, onNews });
    fill(stage, shown.element);
    // On a phone this would raise the keyboard over the thread; and the picker changes with each arrow key.
    if (matchMedia("(pointer: fine)").matches && !document.activeElement.matches("select")) shown.input.focus();
  }

  // A click on the open thread's own link does not reach `show`, and must still close the list on a phone.
  threads.element.addEventListener("click", (event) => event.target.closest("a") && showThreads(false));
  return { element, show };
}
