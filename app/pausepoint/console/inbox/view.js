// The inbox: #/inbox/<pause>, which is where webhooks link to.

import { fill, h } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { icon } from "../ui/icons.js";
import { blank } from "../ui/notice.js";
import { detail } from "./detail.js";
import { inboxLink, pauseList, SHELVES } from "./list.js";

const POLL_MS = 3000;

export function inboxView({ config: { user }, signal, refreshCount }) {
  const list = pauseList(user);
  const tabs = Object.entries(SHELVES).map(([shelf, { label }]) => [shelf, h("a", { href: inboxLink(shelf) }, label)]);
  const shelves = h(
    "nav.segments",
    { "aria-label": "Pauses by status" },
    tabs.map(([, tab]) => tab),
  );
  const back = h("a.button.quiet.on-phones", icon("back"), "All pauses");
  const stage = h("div.scroll.detail");
  const element = h("div.inbox", h("h1.unseen", "Inbox"), h("div.sidebar", shelves, list.element), stage);
  let leaving;

  async function show({ parts: [id], query }) {
    leaving?.abort();
    leaving = new AbortController();
    const shelf = Object.hasOwn(SHELVES, query.get("show")) ? query.get("show") : "open";
    for (const [name, tab] of tabs) tab.ariaCurrent = name === shelf ? "page" : null;
    back.href = inboxLink(shelf);
    element.classList.toggle("reading", Boolean(id));
    list.show(shelf, id);
    if (!id) return void fill(stage, blank("pause", "Choose a pause", "See what is asked, who asked, and why."));

    const changed = () => [list.refresh(), refreshCount()];
    const shown = detail({ id, user, signal: AbortSignal.any([signal, leaving.signal]), changed });
    fill(stage, back, shown.element);
    await shown.ready;
    shown.element.querySelector(".card")?.focus({ preventScroll: true });
  }

  function showCounts(mine) {
    for (const [shelf, tab] of tabs) {
      const count = mine.filter(({ status }) => status === shelf).length;
      fill(tab, SHELVES[shelf].label, count > 0 && h("span.count", count));
    }
  }

  poll(POLL_MS, signal, list.watch);
  return { element, show, showCounts };
}
