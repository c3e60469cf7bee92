// What became of the person's own decisions, shown wherever they have gone since. Good news goes by itself, and
// anything else stays until it is dismissed.

import { button, fill, h } from "../lib/dom.js";
import { readDraft, writeDraft } from "../lib/drafts.js";
import { sleep, untilVisible } from "../lib/poll.js";
import { link } from "../lib/route.js";
import { icon } from "../ui/icons.js";
import { isRunning, statusLabel, statusOf, statusSymbol, statusTone } from "../ui/status.js";
import { exactly, plural, prose } from "../ui/text.js";
import { responseOf, whyNotTaken } from "./requests.js";
import { gist } from "./subject.js";

const POLL_MS = 1500;
const READING_MS = 6000;
const TROUBLE = ["failed", "unknown", "cancelled"];

const tray = h("aside.receipts", { "aria-label": "Your decisions" });

/** The tray. Calls that were still running when the page was reloaded are watched again. */
export function receipts() {
  for (const { verb, ids, place } of Object.values(readDraft("receipts") ?? {})) {
    const resume = (found) => reportTaken(verb, among(found, ids));
    responseOf(place).then(resume, () => {});
  }
  writeDraft("receipts", null);
  return tray;
}

export function verbOf({ status, payload }) {
  if (status === "cancelled") return "cancelled";
  if (payload?.approved === false || payload?.decision === "reject") return "rejected";
  return payload?.approved === true || ["approve", "override"].includes(payload?.decision) ? "approved" : "answered";
}

export function reportNotTaken(pauses, error) {
  const title = pauses.length === 1 ? "Your answer was not taken" : `${pauses.length} of your answers were not taken`;
  fillReceipt(receipt("alert"), "bad", "alert", title, pauses, prose(whyNotTaken(error)));
}

/** `pauses` are of one response, as they were just after the decision. They are watched until they have run. */
export async function reportTaken(verb, pauses) {
  if (!pauses.length) return;
  const element = receipt("status");
  const ids = pauses.map(({ id }) => id);
  const { agent, threadId, messageId } = pauses[0];
  const place = { agent, threadId, messageId };
  const remember = (value) => writeDraft("receipts", { ...readDraft("receipts"), [ids[0]]: value });
  remember({ verb, ids, place });
  while (drawOutcome(element, verb, pauses) === "running") {
    await sleep(POLL_MS);
    const found = among(await responseOf(place).catch(() => pauses), ids);
    // Their thread was deleted.
    if (!found.length) break;
    pauses = found;
  }
  remember(undefined);
  if (drawOutcome(element, verb, pauses) === "trouble") return tray.append(element);
  element.classList.add("read");
  await untilVisible();
  await sleep(READING_MS);
  element.remove();
}

const among = (pauses, ids) => pauses.filter(({ id }) => ids.includes(id));

function receipt(role) {
  // Someone who decides quickly needs only the latest good news.
  for (const old of tray.querySelectorAll(".read")) old.remove();
  return tray.appendChild(h("div.receipt", { role }));
}

function drawOutcome(element, verb, pauses) {
  const statuses = pauses.map(statusOf);
  const trouble = verb === "cancelled" ? undefined : statuses.find((status) => TROUBLE.includes(status));
  const running = statuses.find(isRunning);
  const chief = trouble ?? running ?? statuses[0];
  const label = (status) => (status === "open" ? "Waiting for others" : statusLabel(status));
  const tally = [...Map.groupBy(statuses, label)].map(([name, all]) =>
    pauses.length > 1 ? `${name}: ${all.length}` : name,
  );
  if (element.dataset.tally !== String(tally)) {
    const news = !["Rejected", "Cancelled", "Answered"].includes(String(tally)) || trouble;
    const outcome = news && h("p", tally.join(" · "));
    fillReceipt(
      element,
      statusTone(chief),
      chief === "open" ? "clock" : statusSymbol(chief),
      `You ${verb}`,
      pauses,
      outcome,
    );
  }
  element.dataset.tally = tally;
  return running ? "running" : trouble ? "trouble" : "fine";
}

function fillReceipt(element, tone, symbol, title, pauses, outcome) {
  const [first] = pauses;
  const subject =
    pauses.length === 1
      ? h("a", { href: link("inbox", first.id) }, exactly(first.tool))
      : h("a", { href: link("inbox", first.id, "group") }, plural(pauses.length, "call"));
  fill(
    element,
    h(`span.badge.${tone}`, icon(symbol)),
    h(
      "div",
      h("p", h("strong", title), element.role === "alert" ? ": " : " ", subject),
      pauses.length === 1 && gist(first),
      outcome,
    ),
    button(".quiet.square", () => element.remove(), icon("cross"), h("span.unseen", "Dismiss")),
  );
}
