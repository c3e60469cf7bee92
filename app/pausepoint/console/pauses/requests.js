// Reading pauses, and sending decisions about them.

import * as api from "../lib/api.js";

const PAGE = 200;
// Someone or something came first, so the form is about to go and cannot say so itself.
const TOO_LATE = {
  already_decided: "It had already been decided.",
  expired: "It had expired, and did not run.",
  stale: "The facts changed while it waited, so it was cancelled and did not run.",
};

export const isTooLate = ({ code }) => Object.hasOwn(TOO_LATE, code);

export const whyNotTaken = (error) => (isTooLate(error) ? TOO_LATE[error.code] : error.message);

/** Every pause that `query` finds, from all its pages. */
export async function allPauses(query) {
  const found = [];
  for (let cursor; cursor !== null;) {
    const page = await api.get("api/pauses", { status: "all", limit: PAGE, ...query, cursor });
    found.push(...page.pauses);
    cursor = page.next;
  }
  return found;
}

/** The pauses that the model proposed in the same response as this one, in its order. */
export const responseOf = ({ agent, threadId, messageId }) => allPauses({ agent, threadId, messageId });

/** `route` is "answer" or "outcome". Resolves with the pause as it then is. */
export const decide = (pause, route, body) => api.post(`${api.pausePath(pause.id)}/${route}`, body);

/** Gives each of `pauses` the same answer. Resolves with `{id, pause}` or `{id, error}` for each. */
export async function decideAll(pauses, entry) {
  const reports = [];
  for (let start = 0; start < pauses.length; start += PAGE) {
    const answers = pauses.slice(start, start + PAGE).map(({ id }) => ({ id, ...entry }));
    reports.push(...(await api.post("api/pauses/answers", { answers }, { patient: true })).answers);
  }
  return reports;
}
