// Errors, warnings, and places with nothing in them.

import { button, h } from "../lib/dom.js";
import { icon } from "./icons.js";
import { prose } from "./text.js";

export function problem({ code, message }, retry) {
  const text = h("div", prose(message), typeof code === "string" && h("code", code));
  const again = retry && button(".small", () => retry(), "Try again");
  return h("div.notice.bad", { role: "alert" }, icon("alert"), text, again);
}

export function note(tone, symbol, ...content) {
  return h(`div.notice.${tone}`, { role: "status" }, icon(symbol), h("div", ...content));
}

export function blank(symbol, title, ...explanation) {
  return h("div.blank", icon(symbol), h("h2", title), h("p", ...explanation));
}
