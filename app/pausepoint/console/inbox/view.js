// The inbox: the lists beside the pause that is open.

import { labelled } from "../forms/field.js";
import { filterForm, nameBox, searchBox } from "../forms/filters.js";
import { button, fill, h } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { icon } from "../ui/icons.js";
import { blank } from "../ui/notice.js";
import { detail } from "./detail.js";
import { listenForKeys, showKeys } from "./keys.js";
import { pauseList } from "./list.js";
import { addressOf, placeOf, SHELVES } from "./place.js";

const POLL_MS = 3000;

export function inboxView({ config, signal, refreshFrame }) {
  const { user } = config;
  const list = pauseList();
  const tabs = Object.fromEntries(Object.entries(SHELVES).map(([shelf, { label }]) => [shelf, h("a", label)]));
  const finder = search(config, (filters) => location.replace(addressOf({ ...place, filters })));
  const back = h("a.button.quiet.on-phones", icon("back"), "All pauses");
  const stage = h("div.scroll.detail");
  const shelves = h("nav.segments", { "aria-label": "Pauses by status" }, Object.values(tabs));
  const element = h(
    "div.inbox",
    h("h1.unseen", "Inbox"),
    h("div.sidebar", shelves, finder.element, list.element),
    stage,
  );
  let [place, leaving] = [];

  const go = (pause) => pause && (location.hash = addressOf({ ...place, id: pause.id, group: false }));

  function show(route) {
    const before = place;
    place = placeOf(route);
    for (const [shelf, tab] of Object.entries(tabs)) {
      tab.href = addressOf({ shelf, filters: place.filters });
      tab.ariaCurrent = shelf === place.shelf ? "page" : null;
    }
    back.href = addressOf({ ...place, id: null });
    element.classList.toggle("reading", Boolean(place.id));
    finder.show(place.filters);
    list.show(place);
    if (!before || before.id !== place.id || before.group !== place.group) open(place);
  }

  async function open({ id, group }) {
    leaving?.abort();
    leaving = new AbortController();
    if (!id) return void fill(stage, nothingOpen());
    const shown = detail({
      id,
      group,
      user,
      signal: AbortSignal.any([signal, leaving.signal]),
      changed: () => [list.refresh(), refreshFrame()],
      finished: (ids) => go(list.queueAfter(id).find((pause) => !ids.includes(pause.id))),
    });
    fill(stage, back, shown.element).scrollTop = 0;
    await shown.ready;
    // The card takes the focus, and never its button: a stray key must not approve.
    if (!finder.element.contains(document.activeElement))
      shown.element.querySelector(".card")?.focus({ preventScroll: true });
  }

  function showCounts({ waitingForMe, unknown }) {
    for (const [shelf, count] of Object.entries({ open: waitingForMe, unknown })) {
      fill(tabs[shelf], SHELVES[shelf].label, count > 0 && h("span.count", count.toLocaleString()));
    }
  }

  const keys = { j: () => go(list.neighbour(1)), k: () => go(list.neighbour(-1)), "/": finder.focus, "?": showKeys };
  listenForKeys(stage, keys, signal);
  poll(POLL_MS, signal, list.refresh);
  return { element, show, showCounts };
}

function nothingOpen() {
  const element = blank("pause", "Choose a pause", "See what is asked, who asked, and why.");
  element.append(button(".quiet.small", showKeys, icon("keyboard"), "Keys"));
  return element;
}

function search({ agents, toolboxes }, apply) {
  const box = searchBox("Search pauses", { "aria-keyshortcuts": "/" });
  // An approver may decide for an agent that is hidden from them, so the names are only suggestions.
  const agent = nameBox("agent", "Any");
  const names = [...agents, ...toolboxes].map(({ name }) => h("option", name));
  agent.setAttribute("list", "agent-names");
  const more = h(
    "div.more-filters",
    labelled("Agent", agent),
    labelled("Tool", nameBox("tool", "Any")),
    labelled("Person", nameBox("person", "Their id")),
    h("datalist", { id: "agent-names" }, names),
  );
  const expand = (open) => ([more.hidden, toggle.ariaExpanded] = [!open, String(open)]);
  const toggle = button(".quiet.square", () => expand(more.hidden), icon("filter"), h("span.unseen", "Filters"));
  const { element, show } = filterForm(".finder", apply, h("div", box, toggle), more);
  expand(false);
  // Enter leaves the box, so that J opens the first match.
  box.addEventListener("keydown", ({ key }) => key === "Enter" && box.closest("main").focus());
  return {
    element,
    focus: () => [box.focus(), box.select()],
    show(filters) {
      show(filters);
      if (filters.agent || filters.tool || filters.person) expand(true);
    },
  };
}
