// A pause that is no longer open. If its call's outcome is unknown, the person can record what really happened.

import { attempts } from "../forms/attempt.js";
import { FieldError, labelled, noteInput } from "../forms/field.js";
import { fill, form, h, newId } from "../lib/dom.js";
import { keepFields, writeDraft } from "../lib/drafts.js";
import { stringify } from "../lib/json.js";
import { result } from "../transcript/content.js";
import { note } from "../ui/notice.js";
import { chip, statusLabel, statusOf, statusSymbol, statusTone } from "../ui/status.js";
import { steps } from "../ui/steps.js";
import { escapeHidden } from "../ui/text.js";
import { cardHeader } from "./card.js";
import { reportNotTaken } from "./receipts.js";
import { isTooLate } from "./requests.js";
import { answered, asked, withDetails } from "./subject.js";

const UNKNOWN = "This call started, but no result came back. It may or may not have taken effect.";

/** `settle` sends `{outcome, note}`, and `refresh` reads the pause again. */
export function closedCard(first, actions) {
  const header = h("header");
  const story = h("div.stack");
  const body = h("div.card-body", story);
  const element = h("section.card", { tabindex: -1 }, header, body);
  let [shown, settlement] = [];

  /** The form is never drawn again, so news that arrives while someone types takes nothing from them. */
  function update(pause) {
    const now = stringify([pause.status, pause.decisions, pause.findings]);
    if (now === shown) return;
    shown = now;
    const status = statusOf(pause);
    element.ariaLabel = `${statusLabel(status)}: ${escapeHidden(pause.tool)}`;
    fill(header, [...cardHeader(pause, statusSymbol(status), statusTone(status), chip(status)).children]);
    // Other results only repeat, for the model, what the card already says.
    const hasResult = pause.kind === "external" ? status === "answered" : ["succeeded", "failed"].includes(status);
    fill(
      story,
      withDetails(pause, asked(pause, pause.editedArgs ?? pause.arguments)),
      answered(pause),
      steps(pause, pause.editedArgs),
      status === "unknown" && note("waiting", "alert", UNKNOWN),
      hasResult && pause.result?.length > 0 && result(pause.result),
    );
    if (status === "unknown" && pause.mayDecide) settlement ??= body.appendChild(finding(pause, element, actions));
    else settlement?.remove();
  }

  update(first);
  return { element, update };
}

function finding(pause, area, { settle, refresh }) {
  const { attempt, refusal } = attempts(area, (error) => reportNotTaken([pause], error));
  const name = newId("outcome");
  const [succeeded, failed] = ["succeeded", "failed"].map((value) => h("input", { type: "radio", name, value }));
  const evidence = noteInput();
  const draft = `${pause.id}/outcome`;

  async function submit() {
    const chosen = [succeeded, failed].find((input) => input.checked);
    if (!chosen) throw new FieldError("Say whether the call took effect.", succeeded);
    await settle({ outcome: chosen.value, note: evidence.value.trim() }).catch((error) => {
      if (!isTooLate(error)) throw error;
      reportNotTaken([pause], error);
    });
    writeDraft(draft, null);
    await refresh();
  }

  const element = form(
    ".stack",
    () => attempt(submit),
    h(
      "fieldset.question",
      h("legend", "What really happened?"),
      h("label.option", succeeded, "It took effect"),
      h("label.option", failed, "It did not take effect"),
    ),
    labelled("How do you know?", evidence, "Optional. It goes on the record. Nothing runs again either way."),
    h("div.actions", h("button.primary", "Record outcome")),
    refusal,
  );
  keepFields(draft, element);
  return element;
}
