// Sending what a form holds: one request at a time, with a refusal shown in place and nothing typed lost.

import { fill, h } from "../lib/dom.js";
import { problem } from "../ui/notice.js";

/** `attempt(work)` marks `area` as busy. Its controls are not disabled, which would drop the keyboard's place. */
export function attempts(area) {
  const refusal = h("div.refusal");

  async function attempt(work) {
    if (area.ariaBusy) return;
    area.ariaBusy = "true";
    area.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
    fill(refusal);
    try {
      await work();
    } catch (error) {
      fill(refusal, problem(error)).scrollIntoView({ block: "nearest" });
      error.control?.setAttribute("aria-invalid", "true");
      error.control?.focus();
    } finally {
      area.ariaBusy = null;
    }
  }

  return { attempt, refusal };
}
