// Elements from Markdown's tokens. Only the elements named here can be made, and none of them loads anything.

import { announce, button, h } from "../lib/dom.js";
import { icon } from "../ui/icons.js";
import { exactly, proseNodes } from "../ui/text.js";

const CONTAINERS = new Set("p blockquote ul ol li table thead tbody tr th td em strong s".split(" "));
const LINKED_PROTOCOLS = ["http:", "https:", "mailto:"];
// Emphasis can nest without end.
const DEEPEST = 48;
const COPIED_MS = 1500;

/** The top-level blocks, each as `{line, element}`. */
export function blocks(tokens) {
  const open = [{ children: [] }];
  let ignored = 0;
  for (const token of tokens) {
    if (token.type.endsWith("_open")) {
      if (open.length < DEEPEST) open.push({ token, children: [] });
      else ignored++;
    } else if (!token.type.endsWith("_close")) {
      open.at(-1).children.push(leaf(token));
    } else if (ignored) {
      ignored--;
    } else {
      const { token: opening, children } = open.pop();
      open.at(-1).children.push(container(opening, children));
    }
  }
  const starts = tokens.filter((token) => "line" in token);
  return open[0].children.map((element, n) => ({ line: starts[n].line, element }));
}

function container({ type, tag, attrs = {} }, children) {
  if (type === "link_open") return anchor(attrs.href ?? "", children);
  // The page's own headings come first in the outline.
  if (type === "heading_open")
    return h(`p.heading.${tag}`, { role: "heading", "aria-level": 2, dir: "auto" }, children);
  if (!CONTAINERS.has(tag)) return h("span", children);
  const element = h(tag, { start: attrs.start, dir: ["p", "ul", "ol"].includes(tag) && "auto" }, children);
  if (attrs.style) element.className = attrs.style.replace("text-align:", "align-");
  return tag === "table" ? h("div.table", { tabindex: 0, role: "group", "aria-label": "Table" }, element) : element;
}

function leaf({ type, content = "", info = "", attrs = {} }) {
  switch (type) {
    case "softbreak":
    case "hardbreak":
      return h("br");
    case "hr":
      return h("hr");
    case "code_inline":
      return h("code", proseNodes(content));
    case "fence":
    case "code_block":
      return code(content.replace(/\n$/, ""), info.trim().split(/\s/)[0]);
    // Loading an image would tell its owner who is reading, and could carry the conversation away in its address.
    case "image":
      return anchor(attrs.src ?? "", ["Image", content && ": ", proseNodes(content)]);
    default:
      return proseNodes(content);
  }
}

/** A link is followed by the host that it leads to, whatever its text claims. */
function anchor(address, children) {
  const url = URL.canParse(address) && new URL(address);
  if (!url || !LINKED_PROTOCOLS.includes(url.protocol)) return h("span", children);
  const element = h("a", { href: url.href, title: url.href, target: "_blank", rel: "noopener noreferrer" }, children);
  const target = url.host || url.pathname;
  const evident = [url.href, url.href.replace(/\/$/, ""), target].includes(element.textContent) && !url.username;
  return [element, !evident && h("span.destination", " (", exactly(target), ")")];
}

function code(text, language) {
  const label = h("span.unseen", "Copy the code");
  return h(
    "div.code-block",
    h("div", h("span", proseNodes(language)), button(".quiet.small", copy, icon("copy"), label)),
    h("pre", { tabindex: 0, role: "group", "aria-label": "Code" }, h("code", proseNodes(text))),
  );
}

/** Reads the code from the page, where it may have grown since the button was made. */
async function copy({ currentTarget }) {
  const shown = currentTarget.closest(".code-block").querySelector("pre");
  try {
    await navigator.clipboard.writeText(shown.textContent);
  } catch {
    // A page that is served over plain HTTP has no clipboard.
    getSelection().selectAllChildren(shown);
    return announce("The code is selected.");
  }
  announce("Copied.");
  currentTarget.firstChild.replaceWith(icon("check"));
  setTimeout(() => currentTarget.firstChild.replaceWith(icon("copy")), COPIED_MS);
}
