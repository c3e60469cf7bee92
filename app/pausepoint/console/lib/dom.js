// Building elements. A string always becomes a text node: nothing in the console parses markup.

/** `h("button.primary", {onclick}, "Approve")`. The attributes are optional; null and false are skipped. */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, content);
}

export function fill(element, ...content) {
  const children = document.createDocumentFragment();
  for (const child of content.flat(Infinity)) {
    if (child != null && child !== false && child !== "") children.append(child);
  }
  element.replaceChildren(children);
  return element;
}

export function button(selector, onclick, ...content) {
  return h(`button${selector}`, { type: "button", onclick }, ...content);
}

export function form(selector, submit, ...content) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(event.submitter);
  };
  return h(`form${selector}`, { onsubmit, novalidate: true }, ...content);
}

/** A form that can make a tool run. Only its button sends it: Enter in a field does not. */
export function deliberateForm(selector, submit, ...content) {
  const element = form(selector, submit, ...content);
  element.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.matches("input, select")) event.preventDefault();
  });
  return element;
}

/** Hands the person a file. */
export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Not `randomUUID`, which pages served over plain HTTP do not have. */
export function newId(prefix) {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return `${prefix}_${Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

export function announce(text) {
  fill(document.getElementById("announcer"), h("p", text));
}

/**
 * A function that makes `parent` hold the given `{key, version, build}` items. An item whose version is unchanged
 * keeps its element, and with it the focus, the selection and whatever was typed. An item's optional `update` is
 * given the element that it kept.
 */
export function keyed(parent) {
  let held = new Map();
  return (items) => {
    const next = new Map();
    let refocus;
    for (const { key, version, build, update } of items) {
      const old = held.get(key);
      const kept = old && old.version === version;
      next.set(key, kept ? old : { version, element: build(old?.element) });
      if (kept) update?.(old.element);
      if (!kept && old?.element.contains(document.activeElement)) refocus = next.get(key).element;
    }
    for (const [key, entry] of held) if (next.get(key) !== entry) entry.element.remove();
    let position = parent.firstChild;
    for (const { element } of next.values()) {
      if (element === position) position = position.nextSibling;
      else parent.insertBefore(element, position);
    }
    (refocus?.querySelector("a, button, summary") ?? refocus)?.focus({ preventScroll: true });
    held = next;
  };
}

/** Makes the children of `parent`, from the one at `start` on, equal to `nodes`. What is selected in them stays so. */
export function morph(parent, nodes, start = 0) {
  nodes.forEach((fresh, n) => {
    const old = parent.childNodes[start + n];
    if (!old) parent.append(fresh);
    else if (old instanceof Text && fresh instanceof Text) retype(old, fresh.data);
    else if (old.cloneNode().isEqualNode(fresh.cloneNode())) morph(old, [...fresh.childNodes]);
    else old.replaceWith(fresh);
  });
  while (parent.childNodes.length > start + nodes.length) parent.lastChild.remove();
}

function retype(node, text) {
  const old = node.data;
  let shared = text.startsWith(old) ? old.length : 0;
  while (shared < old.length && old[shared] === text[shared]) shared++;
  if (old !== text) node.replaceData(shared, old.length - shared, text.slice(shared));
}
