// The inbox's keys. No single key decides anything: that takes a chord, or Enter on the button itself.

import { button, h } from "../lib/dom.js";

const KEYS = [
  [["J", "K"], "Open the next or the previous pause"],
  [["/"], "Search"],
  [["Ctrl", "Enter"], "Approve the open pause, or send a rejection. ⌘ works too."],
  [["E"], "Edit"],
  [["R"], "Reject, with a note"],
  [["Esc"], "Go back from an edit or a rejection, keeping what was typed"],
  [["?"], "Show these keys"],
];

/** `actions` are by key, in lower case. Other keys press the button in `stage` that names them. */
export function listenForKeys(stage, actions, signal) {
  const press = (shortcut) => {
    const buttons = [...stage.querySelectorAll(`[aria-keyshortcuts~="${shortcut}" i]`)];
    buttons.find((each) => each.checkVisibility())?.click();
  };

  function onKey(event) {
    const { target, key } = event;
    if (event.altKey || event.isComposing || document.querySelector("dialog[open]")) return;
    if (event.ctrlKey || event.metaKey) {
      // Only from within the card, so that it is never about a pause other than the one that has the focus.
      if (key !== "Enter" || !target.closest(".card")) return;
      event.preventDefault();
      if (!event.repeat) press("Control+Enter");
    } else if (
      !target.matches("textarea, select, input:not([type=checkbox], [type=radio])") &&
      /^[a-z/?]$/i.test(key)
    ) {
      event.preventDefault();
      (actions[key.toLowerCase()] ?? (() => press(key)))();
    }
  }

  addEventListener("keydown", onKey, { signal });
}

export function showKeys() {
  const row = ([keys, effect]) =>
    h(
      "div",
      h(
        "dt",
        keys.map((key) => h("kbd", key)),
      ),
      h("dd", effect),
    );
  const close = button("", () => dialog.close(), "Close");
  const dialog = h(
    "dialog",
    { "aria-label": "Keys" },
    h("div.stack", h("h1", "Keys"), h("dl.pairs", KEYS.map(row)), close),
  );
  dialog.addEventListener("close", () => dialog.remove());
  document.body.appendChild(dialog).showModal();
}
