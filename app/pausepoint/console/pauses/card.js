// An open pause, in the chat or the inbox.

import { button, fill, h } from "../lib/dom.js";
import { timeLeft } from "../lib/time.js";
import { icon } from "../ui/icons.js";
import { note } from "../ui/notice.js";
import { steps } from "../ui/steps.js";
import { escapeHidden, exactly, joined } from "../ui/text.js";
import { argumentsOf } from "../ui/value.js";
import { attempts } from "./attempt.js";
import { KINDS } from "./kinds.js";

export function waitsFor(pause, user) {
  // The thread route does not say: its caller is the owner, who decides unless there are approvers.
  const mayDecide = pause.mayDecide ?? pause.approvers.length === 0;
  return mayDecide && !pause.decisions.some(({ by }) => by === user.id);
}

export const roles = (pause) =>
  joined(
    pause.approvers.map((role) => h("strong", exactly(role))),
    " or ",
  );

/** `answer` sends a resume entry's `{status, payload}`. `fail`, where given, reports an external tool's error. */
export function card(first, { user, answer, fail }) {
  const { title, body } = KINDS[first.kind];
  const element = h("section.card.open", { tabindex: -1, "aria-label": `${title}: ${escapeHidden(first.tool)}` });
  const { attempt, refusal } = attempts(element);
  const cancel = () => button(".quiet", () => attempt(() => answer({ status: "cancelled" })), "Cancel request");
  const actions = {
    send: (payload) => attempt(() => answer({ status: "resolved", payload: payload() })),
    fail: fail && ((error) => attempt(() => fail(error))),
    cancel: cancel(),
  };
  const progress = h("div.stack");
  const main = h("div.stack");
  let mine;
  let decisions;

  /** What was typed is kept: the form is drawn again only when the pause stops waiting for this person. */
  function update(pause) {
    if (decisions === pause.decisions.length) return;
    decisions = pause.decisions.length;
    fill(progress, pause.quorum > 1 && quorum(pause), steps(pause));
    if (mine === waitsFor(pause, user)) return;
    mine = waitsFor(pause, user);
    if (main.contains(document.activeElement)) element.focus();
    fill(main, mine ? body(pause, actions) : waiting(pause, user, cancel()));
  }

  update(first);
  // A choice's message only repeats its questions.
  const message = first.kind !== "user_feedback" && first.message && h("p.message", exactly(first.message));
  const deadline = first.expiresAt && h("span.deadline", icon("clock"), timeLeft(first.expiresAt));
  fill(element, cardHeader(first, "pause", "waiting", deadline), h("div.card-body", message, progress, main, refusal));
  return { element, update };
}

export function cardHeader(pause, symbol, tone, aside) {
  const kind = [KINDS[pause.kind]?.title ?? "Call", pause.member && [" for ", exactly(pause.member)]];
  return h(
    "header",
    h(`span.badge.${tone}`, icon(symbol)),
    h("h2", h("small", kind), h("code", exactly(pause.tool))),
    aside,
  );
}

function quorum({ decisions, quorum: needed }) {
  return h(
    "p.quorum",
    h("progress", { value: decisions.length, max: needed, "aria-hidden": "true" }),
    `${decisions.length} of ${needed} approvals`,
  );
}

function waiting(pause, user, cancel) {
  const owned = pause.owner === user.id;
  const who = owned
    ? "Waiting for someone else with the role "
    : "You approved. Waiting for someone else with the role ";
  return [
    argumentsOf(pause.arguments),
    note("waiting", "person", who, roles(pause), ". This page updates when they decide."),
    owned && h("div.actions", cancel),
  ];
}
