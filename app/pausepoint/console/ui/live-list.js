// A list that keeps itself up to date, with one action on each row.

import { attempts } from "../forms/attempt.js";
import { button, h, keyed } from "../lib/dom.js";
import { stringify } from "../lib/json.js";
import { latest, poll } from "../lib/poll.js";
import { settle } from "../lib/slips.js";
import { problem } from "./notice.js";

const POLL_MS = 3000;

/** `load` gives the items, `describe(item)` a row's content, and `action` is `{label, run(item)}`. */
export function liveList({ label, signal, load, keyOf, describe, action, empty }) {
  const list = h("ul.entries", { "aria-label": label });
  const footer = h("div");
  const [hold, holdFooter] = [keyed(list), keyed(footer)];
  let order;

  function row(item) {
    const element = h("li");
    const { attempt, refusal } = attempts(element);
    const act = () => attempt(() => action.run(item).then(refresh));
    element.append(h("div", describe(item), refusal), button(".small", act, action.label));
    return element;
  }

  function draw(items) {
    hold(items.map((item) => ({ key: keyOf(item), version: stringify(item), build: () => row(item) })));
    holdFooter(items.length ? [] : [{ key: "empty", build: empty }]);
    if (order !== (order = stringify(items.map(keyOf)))) settle(list);
  }

  const refresh = latest(load, draw, (error) =>
    holdFooter([{ key: error.message, build: () => problem(error, refresh) }]),
  );
  refresh();
  poll(POLL_MS, signal, refresh);
  return { element: h("div", list, footer), refresh };
}
