// Approving, editing and rejecting, which a confirmation and a turn have in common.

import { button, fill, form, h } from "../lib/dom.js";
import { same } from "../lib/json.js";
import { icon } from "../ui/icons.js";
import { diff } from "../ui/value.js";
import { FieldError, labelled } from "./fields.js";

const MAX_NOTE_CHARACTERS = 10000;

/**
 * `shown` stays in view, except while it is edited. Each of `detours` is `{label, panel(back)}`: a button beside
 * Approve that opens a form of its own. Panels are kept, so going back loses nothing.
 */
export function review({ shown, approve, detours }) {
  // The second half of a double click lands on whichever card has taken this one's place.
  const approveOnce = (click) => click.detail < 2 && approve();
  const actions = h("div.actions", button(".primary", approveOnce, icon("check"), "Approve"));
  const panels = detours.filter(Boolean).map(({ label, symbol, replacesShown, panel }) => {
    const toggle = (open) => {
      [element.hidden, actions.hidden, shown.hidden] = [!open, open, open && Boolean(replacesShown)];
      (open ? element.querySelector("input, textarea, select") : opener).focus();
    };
    const opener = actions.appendChild(button("", () => toggle(true), icon(symbol), label));
    const element = panel(button(".quiet", () => toggle(false), "Back"));
    element.hidden = true;
    element.addEventListener("keydown", (event) => event.key === "Escape" && toggle(false));
    return element;
  });
  return [shown, actions, panels];
}

/** `editor` is `{element, read}`; `answer(edited, remarks)` makes the payload. */
export function editing({ send, original, editor, answer }) {
  if (!editor.element.querySelector("input, textarea, select")) return null;
  const preview = h("div.preview");
  const reason = noteInput();
  const changesIntent = h("input", { type: "checkbox" });

  function showChanges() {
    try {
      const edited = editor.read();
      fill(preview, same(original, edited) ? h("p.muted", "Nothing is changed yet.") : diff(original, edited));
    } catch (error) {
      fill(preview, h("p.muted", error.message));
    }
  }

  function payload() {
    const edited = editor.read();
    if (same(original, edited)) throw new FieldError("Nothing is changed. Go back to approve it as it is.");
    if (!reason.value.trim()) throw new FieldError("Give a reason for the edit. It goes on the record.", reason);
    return answer(edited, { note: reason.value.trim(), intentPreserved: !changesIntent.checked });
  }

  reason.required = true;
  editor.element.addEventListener("input", showChanges);
  showChanges();
  const panel = (back) =>
    form(
      ".stack",
      () => send(payload),
      editor.element,
      h("div.field", h("p.label", "Changes"), preview),
      labelled("Reason for the edit", reason),
      h("label.option.bare", changesIntent, "This changes what the agent set out to do"),
      h("div.actions", h("button.primary", icon("check"), "Approve with edits"), back),
    );
  return { label: "Edit", symbol: "edit", replacesShown: true, panel };
}

export function rejecting({ send, answer }) {
  const note = noteInput();
  const panel = (back) =>
    form(
      ".stack",
      () => send(() => answer(note.value.trim() || undefined)),
      labelled("Note", note, "Optional. The agent reads it, and it goes on the record."),
      h("div.actions", h("button.danger", icon("cross"), "Reject"), back),
    );
  return { label: "Reject", symbol: "cross", panel };
}

export function noteInput() {
  return h("textarea", { rows: 2, maxlength: MAX_NOTE_CHARACTERS });
}
