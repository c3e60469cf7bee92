// One label and one colour for each status, in every view.

import { h } from "../lib/dom.js";

const STATUSES = {
  open: ["Waiting", "waiting"],
  claimed: ["Waiting its turn", "active"],
  waiting: ["Waiting its turn", "active"],
  running: ["Running", "active"],
  succeeded: ["Succeeded", "good"],
  failed: ["Failed", "bad"],
  returned: ["Returned", "plain"],
  settled: ["Settled after a restore", "plain"],
  unknown: ["Outcome unknown", "waiting"],
  approved: ["Approved", "good"],
  edited: ["Edited", "active"],
  declined: ["Rejected", "bad"],
  rejected: ["Rejected", "bad"],
  answered: ["Answered", "good"],
  replied: ["Replied", "plain"],
  allowed: ["Allowed", "good"],
  denied: ["Denied", "bad"],
  granted: ["Granted", "good"],
  cancelled: ["Cancelled", "plain"],
  expired: ["Expired", "plain"],
  unasked: ["Needed nobody", "plain"],
  finished: ["Finished", "plain"],
  unfinished: ["No result", "plain"],
};
const SYMBOLS = { good: "check", bad: "cross", waiting: "alert", active: "clock", plain: "cross" };

export const statusLabel = (status) => STATUSES[status]?.[0] ?? status;
export const statusTone = (status) => STATUSES[status]?.[1] ?? "plain";
export const statusSymbol = (status) => (["replied", "returned"].includes(status) ? "chat" : SYMBOLS[statusTone(status)]);
export const chip = (status) => h(`span.chip.${statusTone(status)}`, statusLabel(status));
export const isRunning = (status) => ["claimed", "running"].includes(status);
export const isUnfinished = (status) => status === "open" || isRunning(status);

/** What became of a pause. A turn "succeeds" once its answer is handed over, even an answer that rejects it. */
export function statusOf({ kind, status, decisions }) {
  const verdict = kind === "turn" && status !== "open" && decisions.at(-1)?.verdict;
  return { reject: "rejected", dialogue: "replied" }[verdict] ?? status;
}
