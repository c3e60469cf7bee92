// The agents, and the person's earlier threads with one of them.

import { filterForm, searchBox } from "../forms/filters.js";
import * as api from "../lib/api.js";
import { button, h, keyed } from "../lib/dom.js";
import { latest, poll } from "../lib/poll.js";
import { link } from "../lib/route.js";
import { ago, dateTime } from "../lib/time.js";
import { agentPicker } from "../ui/agents.js";
import { icon } from "../ui/icons.js";
import { problem } from "../ui/notice.js";
import { caption } from "../ui/text.js";

const PAGE = 50;
const POLL_MS = 5000;

export function sidebar(agents, signal) {
  const picker = agentPicker(
    agents.map(({ name }) => name),
    "chat",
  );
  const fresh = h("a.button", icon("plus"), "New thread");
  const list = h("ul.rows");
  const footer = h("div.list-footer");
  const hold = keyed(list);
  const holdFooter = keyed(footer);
  const finder = filterForm("", find, searchBox("Search threads"));
  let [agent, current, pages, words] = [null, null, 1, ""];

  function find({ q }) {
    [words, pages] = [q, 1];
    refresh();
  }

  async function load() {
    const threads = [];
    for (let page = 0; page < pages && threads.length === page * PAGE; page++) {
      const found = await api.get(api.threadsPath(agent), { q: words, limit: PAGE, offset: page * PAGE });
      threads.push(...found.threads);
    }
    return threads;
  }

  function draw(threads) {
    hold(
      threads.map((t) => ({
        key: `${agent}/${t.threadId}`,
        version: `${t.updatedAt} ${t.waiting} ${t.threadId === current}`,
        build: () => row(t),
      })),
    );
    const more = { key: "more", build: () => button(".quiet", () => refresh(pages++), "Show older") };
    const none = words ? "No thread's title has these words." : "No threads yet.";
    holdFooter(
      threads.length === pages * PAGE ? [more] : threads.length ? [] : [{ key: none, build: () => h("p.muted", none) }],
    );
  }

  function row({ threadId, title, createdAt, updatedAt, waiting }) {
    const attributes = { href: link("chat", agent, threadId), "aria-current": threadId === current && "page" };
    const mark = waiting > 0 && h("span.chip.waiting", waiting > 1 ? `${waiting} waiting` : "Waiting");
    const name = h("span.title", title ? caption(title) : dateTime(createdAt));
    return h("li", h("a", attributes, name, h("span.line.muted", ago(updatedAt), mark)));
  }

  const refresh = latest(load, draw, (error) =>
    holdFooter([{ key: error.message, build: () => problem(error, refresh) }]),
  );
  poll(POLL_MS, signal, refresh);

  function show(name, threadId) {
    if (name !== agent) pages = 1;
    [agent, current] = [name, threadId];
    picker.select.value = name;
    fresh.href = link("chat", name);
    refresh();
  }

  const threads = h("nav.scroll", { "aria-label": "Threads" }, list, footer);
  return { element: h("div.sidebar", h("div.stack", picker.element, fresh, finder.element), threads), show, refresh };
}
