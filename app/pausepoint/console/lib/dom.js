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
 * keeps its element, and with it the focus, the selection and whatever was typed.
 */
export function keyed(parent) {
  let held = new Map();
  return (items) => {
    const next = new Map();
    let refocus;
    for (const { key, version, build } of items) {
      const old = held.get(key);
      const kept = old && old.version === version;
      next.set(key, kept ? old : { version, element: build(old?.element) });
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
