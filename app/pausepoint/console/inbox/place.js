// The inbox's addresses: #/inbox[/<pause>[/group]]?show=&q=&agent=&tool=&person=. Webhooks link to a pause.

import { link, pick, withQuery } from "../lib/route.js";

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

export function placeOf({ parts: [id, mode], query }) {
  const shelf = Object.hasOwn(SHELVES, query.get("show")) ? query.get("show") : "open";
  return { id, group: mode === "group", shelf, filters: pick(query, ["q", "agent", "tool", "person"]) };
}

export function addressOf({ id, group, shelf, filters }) {
  return withQuery(link("inbox", id, id && group && "group"), { show: shelf === "open" ? "" : shelf, ...filters });
}
