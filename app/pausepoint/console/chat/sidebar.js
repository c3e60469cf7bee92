// The agents, and the person's earlier threads with one of them.

import * as api from "../lib/api.js";
import { button, fill, h, keyed } from "../lib/dom.js";
import { latest } from "../lib/poll.js";
import { link } from "../lib/route.js";
import { ago, dateTime } from "../lib/time.js";
import { agentPicker } from "../ui/agents.js";
import { icon } from "../ui/icons.js";
import { problem } from "../ui/notice.js";
import { escapeHidden } from "../ui/text.js";

const PAGE = 50;

export function sidebar(agents) {
  const picker = agentPicker(agents, "chat");
  const fresh = h("a.button", icon("plus"), "New thread");
  const list = h("ul.rows");
  const footer = h("div.list-footer");
  const hold = keyed(list);
  let [agent, current, pages] = [null, null, 1];

  async function load() {
    const threads = [];
    for (let page = 0; page < pages && threads.length === page * PAGE; page++) {
      threads.push(...(await api.get(api.threadsPath(agent), { limit: PAGE, offset: page * PAGE })).threads);
    }
    return threads;
  }

  function draw(threads) {
    hold(
      threads.map((t) => ({
        key: `${agent}/${t.threadId}`,
        version: `${t.updatedAt}${t.threadId === current}`,
        build: () => row(t),
      })),
    );
    const more = threads.length === pages * PAGE && button(".quiet", () => refresh(pages++), "Show older");
    fill(footer, more, !threads.length && h("p.muted", "No threads yet."));
  }

  function row({ threadId, title, createdAt, updatedAt }) {
    const attributes = { href: link("chat", agent, threadId), "aria-current": threadId === current && "page" };
    return h(
      "li",
      h("a", attributes, h("span.title", title ? escapeHidden(title) : dateTime(createdAt)), ago(updatedAt)),
    );
  }

  const refresh = latest(load, draw, (error) =>
    fill(
      footer,
      problem(error, () => refresh()),
    ),
  );

  function show(name, threadId) {
    if (name !== agent) pages = 1;
    [agent, current] = [name, threadId];
    picker.select.value = name;
    fresh.href = link("chat", name);
    refresh();
  }

  const threads = h("nav.scroll", { "aria-label": "Threads" }, list, footer);
  return { element: h("aside.sidebar", h("div.stack", picker.element, fresh), threads), show, refresh };
}
