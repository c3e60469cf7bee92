// A thread's open pauses, as cards or, when one response has many approvals, as a table.

import { button, h, keyed } from "../lib/dom.js";
import { settle } from "../lib/slips.js";
import { card } from "../pauses/card.js";
import { approvalsIn, groupCard } from "../pauses/group.js";
import { icon } from "../ui/icons.js";

// With this many approvals, the table is what is shown first.
const MANY = 4;

export function openCards(thread, user, input) {
  const element = h("div.stack.cards");
  const hold = keyed(element);
  const made = new Map();
  let [asTable, order] = [undefined, ""];

  function switchView(table) {
    asTable = table;
    show();
  }

  /** Each as `{key, shows, make}`. */
  function wanted(pauses) {
    const approvals = approvalsIn(pauses);
    if (!approvals.length) asTable = undefined;
    if (approvals.length >= MANY) asTable ??= true;
    const actions = (pause) => ({
      user,
      answer: (entry) => thread.answer(pause, entry),
      refresh: thread.readPauses,
      fail: (error) => thread.fail(pause, error),
    });
    const single = (pause) => ({ key: pause.id, shows: pause, make: () => card(pause, actions(pause)) });
    const label = asTable
      ? [icon("list"), "Show as cards"]
      : [icon("table"), `Review ${approvals.length} calls together`];
    const toggle = () => ({ element: button(".quiet.small", () => switchView(!asTable), label) });
    const switcher = (asTable || approvals.length > 1) && { key: `view ${asTable} ${approvals.length}`, make: toggle };
    if (!asTable) return [switcher, ...pauses.map(single)].filter(Boolean);
    const decided = (entry, taken) => {
      thread.decided(entry, taken);
      return thread.readPauses();
    };
    if (made.get("table")?.covers(approvals) === false) made.delete("table");
    const table = { key: "table", shows: approvals, make: () => groupCard(approvals, decided) };
    return [switcher, table, ...pauses.filter((pause) => !approvals.includes(pause)).map(single)];
  }

  /** Returns the first card that is new. */
  function show() {
    const items = wanted(thread.pauses);
    const fresh = items.filter(({ key }) => !made.has(key));
    for (const { key, make } of fresh) made.set(key, make());
    const hadFocus = element.contains(document.activeElement);
    for (const { key, shows } of items) if (shows !== made.get(key).shows) made.get(key).update(shows);
    for (const { key, shows } of items) made.get(key).shows = shows;
    hold(items.map(({ key }) => ({ key, version: made.get(key), build: () => made.get(key).element })));
    // A closed form may hold a secret.
    for (const [key, each] of made) if (each.element.parentNode !== element) made.delete(key);
    if (order !== (order = items.map(({ key, shows }) => [key, shows?.length]).join())) settle(element);
    // The card takes the focus, and never its button: a key meant for the composer must not approve.
    const idle = document.activeElement === document.body || (document.activeElement === input && !input.value);
    if (idle && (hadFocus || fresh.length)) (element.querySelector(".card") ?? input).focus({ preventScroll: true });
    return made.get(fresh.find(({ shows }) => shows)?.key)?.element;
  }

  return { element, show };
}
