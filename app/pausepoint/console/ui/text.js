// Other people's text, shown so that it cannot pass for anything else.

import { h } from "../lib/dom.js";

// Whatever draws nothing, looks like a space or changes direction. Spaces and line feeds are left to the layout.
const HIDDEN = String.raw`(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc]`;
// At either end of a value even those two cannot be seen.
const IN_VALUES = new RegExp(String.raw`(${HIDDEN})\1*|^([ \n])\2*|(?<! ) +$|(?<!\n)\n+$`, "gu");
// Prose keeps its joiners and marks, which emoji and many scripts need, but may not reorder itself.
const IN_PROSE = /([\u202a-\u202e\u2066-\u2069])\1*/gu;

/** For a value that a decision rests on: every character can be seen. */
export const exactly = (text) => h("bdi", marked(text, IN_VALUES));

export const prose = (text) => h("div.prose", { dir: "auto" }, marked(text, IN_PROSE));

export const hasHidden = (text) => new RegExp(HIDDEN, "u").test(text);

/** For where no element can go. In JSON text, the result is JSON for the same value. */
export function escapeHidden(text) {
  const escape = (unit) => `\\u${hex(unit.charCodeAt(0))}`;
  return text.replace(new RegExp(HIDDEN, "gu"), (character) => character.split("").map(escape).join(""));
}

export const plural = (count, one, many = `${one}s`) => `${count.toLocaleString()} ${count === 1 ? one : many}`;

export const joined = (items, separator) => items.filter(Boolean).flatMap((item, n) => (n ? [separator, item] : item));

function marked(text, pattern) {
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(pattern)) {
    const count = [...match[0]].length;
    const name = `U+${hex(match[0].codePointAt(0))}${count > 1 ? ` ×${count}` : ""}`;
    nodes.push(text.slice(end, match.index), h("mark.hidden-character", { title: "An invisible character" }, name));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

function hex(code) {
  return code.toString(16).toUpperCase().padStart(4, "0");
}
