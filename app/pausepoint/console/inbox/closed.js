// A pause that is no longer open. If its call's outcome is unknown, the person can record what really happened.

import { form, h, newId } from "../lib/dom.js";
import { attempts } from "../pauses/attempt.js";
import { cardHeader } from "../pauses/card.js";
import { FieldError, labelled } from "../pauses/fields.js";
import { noteInput } from "../pauses/review.js";
import { note } from "../ui/notice.js";
import { chip, statusLabel, statusTone } from "../ui/status.js";
import { steps } from "../ui/steps.js";
import { escapeHidden } from "../ui/text.js";
import { content } from "../ui/transcript.js";
import { argumentsOf } from "../ui/value.js";

const SYMBOLS = { good: "check", bad: "cross", waiting: "alert", active: "clock", plain: "cross" };

export function closedCard(pause, settle) {
  const tone = statusTone(pause.status);
  const unknown = pause.status === "unknown";
  const element = h("section.card", {
    tabindex: -1,
    "aria-label": `${statusLabel(pause.status)}: ${escapeHidden(pause.tool)}`,
  });
  const body = h(
    "div.card-body",
    argumentsOf(pause.editedArgs ?? pause.arguments),
    steps(pause, pause.editedArgs),
    unknown &&
      note("waiting", "alert", "This call started, but no result came back. It may or may not have taken effect."),
    unknown && pause.mayDecide && finding(element, settle),
    !unknown && pause.result != null && h("div.result", h("p.label", "Result"), content(pause.result)),
  );
  element.append(cardHeader(pause, SYMBOLS[tone], tone, chip(pause.status)), body);
  return element;
}

function finding(area, settle) {
  const { attempt, refusal } = attempts(area);
  const name = newId("outcome");
  const [succeeded, failed] = ["succeeded", "failed"].map((value) => h("input", { type: "radio", name, value }));
  const evidence = noteInput();
  const submit = () =>
    attempt(() => {
      const chosen = [succeeded, failed].find((input) => input.checked);
      if (!chosen) throw new FieldError("Say whether the call took effect.", succeeded);
      return settle({ outcome: chosen.value, note: evidence.value.trim() });
    });
  return form(
    ".stack",
    submit,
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
}
