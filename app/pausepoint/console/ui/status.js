// One label and one colour for each status, in every view.

import { h } from "../lib/dom.js";

const STATUSES = {
  open: ["Waiting", "waiting"],
  claimed: ["Running", "active"],
  running: ["Running", "active"],
  succeeded: ["Succeeded", "good"],
  failed: ["Failed", "bad"],
  unknown: ["Outcome unknown", "waiting"],
  approved: ["Approved", "good"],
  edited: ["Edited", "active"],
  declined: ["Rejected", "bad"],
  rejected: ["Rejected", "bad"],
  answered: ["Answered", "good"],
  cancelled: ["Cancelled", "plain"],
  expired: ["Expired", "plain"],
  unasked: ["Needed nobody", "plain"],
  finished: ["Finished", "plain"],
  unfinished: ["No result", "plain"],
};

export const statusLabel = (status) => STATUSES[status]?.[0] ?? status;
export const statusTone = (status) => STATUSES[status]?.[1] ?? "plain";
export const chip = (status) => h(`span.chip.${statusTone(status)}`, statusLabel(status));
