// The pauses that the person owns or may decide, a page at a time.

import * as api from "../lib/api.js";
import { button, fill, h, keyed } from "../lib/dom.js";
import { stringify } from "../lib/json.js";
import { latest } from "../lib/poll.js";
import { link } from "../lib/route.js";
import { ago, timeLeft } from "../lib/time.js";
import { roles, waitsFor } from "../pauses/card.js";
import { blank, problem } from "../ui/notice.js";
import { chip } from "../ui/status.js";
import { exactly } from "../ui/text.js";
import { summary } from "../ui/value.js";

export const SHELVES = {
  open: { label: "Waiting", empty: ["Nothing is waiting", "Calls that need a person appear here by themselves."] },
  unknown: {
    label: "Unknown",
    empty: ["No unknown outcomes", "A call that started and never reported back appears here."],
  },
  closed: {
    label: "Closed",
    empty: ["Nothing is closed yet", "Answered, cancelled and expired pauses are kept here."],
  },
};

export const inboxLink = (shelf, id) => link("inbox", id) + (shelf === "open" ? "" : `?show=${shelf}`);

export function pauseList(user) {
  const list = h("ul.rows", { "aria-label": "Pauses" });
  const footer = h("div.list-footer");
  const [hold, holdFooter] = [keyed(list), keyed(footer)];
  let [shelf, selected, pages] = [null, null, 1];

  /** What waits for this person is paged apart, so that newer pauses that wait for others cannot bury it. */
  async function load() {
    const queries = shelf === "open" ? [{ mayDecide: true }, { mayDecide: false }] : [{}];
    const parts = await Promise.all(queries.map((query) => loadPages({ status: shelf, ...query })));
    return { pauses: parts.flatMap(({ pauses }) => pauses), more: parts.some(({ more }) => more) };
  }

  /** Every page that is shown is read again, so that a pause that closed leaves the list wherever it was. */
  async function loadPages(query) {
    const pauses = [];
    let cursor;
    for (let page = 0; page < pages && cursor !== null; page++) {
      const found = await api.get("api/pauses", { ...query, cursor });
      pauses.push(...found.pauses);
      cursor = found.next;
    }
    return { pauses, more: cursor !== null };
  }

  function draw({ pauses, more }) {
    const mine = pauses.filter((pause) => waitsFor(pause, user));
    const others = pauses.filter((pause) => !waitsFor(pause, user));
    hold(
      shelf === "open" ? [...group("Waiting for you", mine), ...group("Waiting for others", others)] : pauses.map(item),
    );
    const older = { key: "older", build: () => button(".quiet", () => refresh(pages++), "Show older") };
    const empty = { key: shelf, build: () => blank("inbox", ...SHELVES[shelf].empty) };
    holdFooter(more ? [older] : pauses.length ? [] : [empty]);
  }

  function group(title, pauses) {
    return pauses.length ? [{ key: title, build: () => h("li.group", h("h2", title)) }, ...pauses.map(item)] : [];
  }

  function item(pause) {
    const current = pause.id === selected;
    const version = stringify([shelf, current, pause.status, pause.decisions.length]);
    const attributes = { href: inboxLink(shelf, pause.id), "aria-current": current && "page" };
    return { key: pause.id, version, build: () => h("li", h("a", attributes, row(pause, user))) };
  }

  const refresh = latest(load, draw, (error) =>
    holdFooter([{ key: error.message, build: () => problem(error, () => refresh()) }]),
  );

  function show(name, id) {
    if (name !== shelf) {
      pages = 1;
      hold([]);
    }
    [shelf, selected] = [name, id];
    return refresh();
  }

  /** Closed pauses change little and may be very many, so they are read only when asked for. */
  const watch = () => shelf !== "closed" && refresh();

  return { element: fill(h("div.scroll"), list, footer), show, refresh, watch };
}

function row(pause, user) {
  const open = pause.status === "open";
  const progress = pause.quorum > 1 ? `${pause.decisions.length} of ${pause.quorum} approvals` : null;
  const awaited = pause.approvers.length > 0 && !waitsFor(pause, user) && ["needs ", roles(pause)];
  return [
    h(
      "span.line",
      h("code.title", exactly(pause.tool)),
      open ? pause.expiresAt && timeLeft(pause.expiresAt) : chip(pause.status),
    ),
    summary(
      pause.kind === "user_feedback" ? pause.arguments.questions[0].question : (pause.editedArgs ?? pause.arguments),
    ),
    h(
      "span.line.muted",
      h("span.title", exactly(pause.owner), ` · ${pause.agent} · `, ago(pause.createdAt)),
      open && h("span", progress ?? awaited),
    ),
  ];
}
