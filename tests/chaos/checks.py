"""The five things that must hold afterwards. Each check returns what is wrong."""

from collections import Counter
from dataclasses import dataclass


@dataclass
class Evidence:
    # From the tool's own file, the customers' memory, and the server's routes.
    effects: list
    acknowledged: dict
    envelopes: list
    threads: dict
    verifications: list

    def params(self, method):
        return [envelope["params"] for envelope in self.envelopes if envelope["method"] == method]

    @property
    def approvals(self):
        return Counter(params["call_id"] for params in self.params("decide.approve"))

    @property
    def outcomes(self):
        """Of each call's execution. A late result is a task of its own, and has no attempts."""
        completed = [params for params in self.params("task.complete") if "attempts" in params["output"]]
        return {params["call_id"]: params["output"]["outcome"] for params in completed}


def repeated_effects(evidence):
    return [order for order, count in Counter(e["order"] for e in evidence.effects).items() if count > 1]


def effects_without_one_approval(evidence):
    approvals = evidence.approvals
    shown = {p["call_id"]: p["artefact"]["arguments"]["order"] for p in evidence.params("review.request")}
    return [
        e["order"]
        for e in evidence.effects
        if (approvals[e["call"]], shown.get(e["call"])) != (1, e["order"])
    ]


def lost_decisions(evidence):
    approvals = evidence.approvals
    return [order for order, call in evidence.acknowledged.items() if approvals[call] != 1]


def is_finished(thread):
    roles = [message["role"] for message in thread["messages"]]
    return not thread["running"] and roles == ["user", "assistant", "tool", "assistant"]


def stuck_threads(evidence):
    """Finished means an outcome on record too, and only "unknown" excuses a missing effect."""
    outcomes, took_effect = evidence.outcomes, {effect["order"] for effect in evidence.effects}

    def is_accounted_for(order):
        outcome = outcomes.get(evidence.acknowledged.get(order))
        return outcome == "unknown" or (outcome == "succeeded" and order in took_effect)

    return [
        order
        for order, thread in evidence.threads.items()
        if not (is_finished(thread) and is_accounted_for(order))
    ]


def broken_chains(evidence):
    return [verification["problem"] for verification in evidence.verifications if not verification["ok"]]


CHECKS = {
    "no side effect happened twice": repeated_effects,
    "each side effect has exactly one approval on record": effects_without_one_approval,
    "each acknowledged decision is on record": lost_decisions,
    "no thread is stuck": stuck_threads,
    "the chain verifies": broken_chains,
}


def failures(evidence):
    return {name: wrong for name, check in CHECKS.items() if (wrong := check(evidence))}
