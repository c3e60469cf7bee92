"""The things that must hold afterwards. Each check returns what is wrong."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

# The release that cannot carry out the other's calls of each tool as they were made.
CHANGED_IN = {"void": 2, "ship": 1, "notify": 2}


@dataclass
class Evidence:
    # From the tool's own file, the customers' memory, and the server's routes.
    effects: list
    acknowledged: dict
    envelopes: list
    threads: dict
    verifications: list
    starts: list
    # From the database: the calls that still hold a basis.
    holders: list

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

    @property
    def cancellations(self):
        return {params["call_id"]: params for params in self.params("control.cancel")}


def repeated_effects(evidence):
    """The bank drops an effect whose idempotency key it has seen. A run that is sent again sends new notices."""
    made = {effect.get("key", number): effect for number, effect in enumerate(evidence.effects)}.values()
    counts = Counter(effect["call" if effect["tool"] == "notify" else "order"] for effect in made)
    return [name for name, count in counts.items() if count > 1]


def effects_without_one_approval(evidence):
    approvals = evidence.approvals
    shown = {p["call_id"]: p["artefact"]["arguments"]["order"] for p in evidence.params("review.request")}
    return [
        e["order"]
        for e in evidence.effects
        if (approvals[e["call"]], shown.get(e["call"])) != (1, e["order"])
        and (e["tool"], e["release"], e["call"] in shown) != ("notify", 1, False)
    ]


def lost_decisions(evidence):
    approvals, cancelled = evidence.approvals, evidence.cancellations
    return [
        order
        for call, order in evidence.acknowledged.items()
        if approvals[call] != 1 and call not in cancelled
    ]


def needless_cancellations(evidence):
    """Only a replica that started after a call was made may find that its tool has gone.

    A repayment gives way only to another of the same order that took effect, or may have.
    """
    requests = {params["call_id"]: params for params in evidence.params("review.request")}

    unknown = [requests.get(call) for call, outcome in evidence.outcomes.items() if outcome == "unknown"]
    maybe_paid = {effect["order"] for effect in evidence.effects}
    maybe_paid |= {request["artefact"]["arguments"]["order"] for request in unknown if request}

    def is_needed(request, cancellation):
        if request["artefact"]["tool"] == "repay":
            return request["artefact"]["arguments"]["order"] in maybe_paid
        made, cancelled = (datetime.fromisoformat(each["ts"]).timestamp() for each in (request, cancellation))
        return any(
            release == CHANGED_IN.get(request["artefact"]["tool"]) and made < ready and began < cancelled
            for began, ready, release in evidence.starts
        )

    return [
        call
        for call, cancellation in evidence.cancellations.items()
        if call in requests and not is_needed(requests[call], cancellation)
    ]


def is_finished(thread):
    roles = [message["role"] for message in thread["messages"]]
    results = max(1, roles.count("tool"))
    return not thread["running"] and roles == ["user", "assistant", *["tool"] * results, "assistant"]


def stuck_threads(evidence):
    """Finished means an outcome on record too, and only "unknown" or a cancellation excuses a missing effect."""
    outcomes, cancelled = evidence.outcomes, evidence.cancellations
    took_effect = {effect["call"] for effect in evidence.effects}

    def is_accounted_for(call):
        if call in cancelled:
            return call not in took_effect
        return outcomes.get(call) == "unknown" or (outcomes.get(call) == "succeeded" and call in took_effect)

    unfinished = [order for order, thread in evidence.threads.items() if not is_finished(thread)]
    return unfinished + [order for call, order in evidence.acknowledged.items() if not is_accounted_for(call)]


def bases_left_held(evidence):
    outcomes = evidence.outcomes
    return [call for call in evidence.holders if outcomes.get(call) != "unknown"]


def broken_chains(evidence):
    return [verification["problem"] for verification in evidence.verifications if not verification["ok"]]


def restores_noticed(evidence):
    """Kills, freezes and a crash of the database lose no commit, so none may be taken for a restore."""
    return [params["ts"] for params in evidence.params("control.pause")]


CHECKS = {
    "no side effect happened twice": repeated_effects,
    "each side effect has exactly one approval on record": effects_without_one_approval,
    "each acknowledged decision is on record": lost_decisions,
    "no call was cancelled without need": needless_cancellations,
    "no thread is stuck": stuck_threads,
    "only unknown calls still hold a basis": bases_left_held,
    "the chain verifies": broken_chains,
    "no restore was noticed": restores_noticed,
}


def failures(evidence):
    return {name: wrong for name, check in CHECKS.items() if (wrong := check(evidence))}
