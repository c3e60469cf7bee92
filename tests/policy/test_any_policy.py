"""Whatever people do and however the facts change, nothing runs without authority on record for exactly it."""

import itertools
import random
from collections import Counter

import pytest

from tests.support.refunds import ROLES, SIGNED_IN, Refunds, answer, person, propose, records, refund, settled


class Scenario:
    """It keeps its own account of the facts and the grants, and checks each payment against that as it is made."""

    def __init__(self, serve, seed):
        self.random = random.Random(seed)
        self.shop = Refunds()
        self.servers = [serve(self.shop.agent, **SIGNED_IN) for _ in range(2)]
        self.orders = (f"order{n}" for n in itertools.count())
        self.open = []
        self.grants = []
        self.happened = Counter()

    @property
    def server(self):
        return self.random.choice(self.servers)

    def propose(self):
        amount, order = self.random.choice([5, 30, 30, 30, 45.5, 200, 900]), next(self.orders)
        page = propose(self.server, refund(amount, order))
        grant = next(
            (g for g in self.grants if 20 <= amount <= min(g["most"], g["left"]) and g["uses"]), None
        )
        assert ((order, amount) in self.shop.paid) == (amount < 20 or grant is not None)
        if grant:
            grant["left"], grant["uses"] = grant["left"] - amount, grant["uses"] - 1
            self.happened["granted"] += 1
        if page.interrupts:
            self.open.append({"page": page, "order": order, "amount": amount, "by": [], "changed": False})

    def change(self):
        for pause in self.random.sample(self.open, min(1, len(self.open))):
            self.shop.change(pause["order"])
            pause["changed"] = True

    def revoke(self):
        for grant in person(self.server, "lee").get("/api/grants").json()["grants"]:
            assert person(self.server, "ada").delete(f"/api/grants/{grant['id']}").is_success
            self.happened["revoked"] += 1
        self.grants.clear()

    def answer(self):
        if not self.open:
            return
        rng, pause = self.random, self.random.choice(self.open[:3])
        staged, order = pause["amount"] > 500, pause["order"]
        needed = "finance" if staged and pause["by"] else "lead"
        name = rng.choice(["fay", "flo", "bo"] if needed == "finance" else ["lee", "lee", "bo"])
        name = rng.choice([name] * 5 + ["ada", "fay", "lee"])
        edit = rng.choice([None] * (12 if staged else 4) + [10, 450, 800])
        grant = (
            {"most": 50, "left": 80, "uses": 2} if name == "lee" and not self.grants and not edit else None
        )
        grant = None if staged and rng.random() < 0.8 else grant
        payload = {"editedArgs": {"order": order, "amount": edit}} if edit else {}
        if grant:
            terms = {"when": {"amount": {"at_most": 50}}, "budget": {"amount": 80}, "uses": 2}
            payload["grant"] = {"expiresIn": 600, **terms}
        said = answer(self.server, name, pause["page"].interrupts[0], **payload)
        settled(pause["page"])

        counts = needed in ROLES[name] and name not in pause["by"] and not (staged and payload)
        last = counts and len(pause["by"]) + 1 == (3 if staged else 1)
        runs = last and not pause["changed"] and edit != 800
        assert [paid for paid in self.shop.paid if paid[0] == order] == [
            (order, edit or pause["amount"])
        ] * runs
        assert (said == "stale") == (last and pause["changed"])
        if counts and not last:
            pause["by"].append(name)
        if runs or said == "stale":
            self.open.remove(pause)
            self.happened[said if not runs else "staged" if staged else "edited" if edit else "approved"] += 1
        if runs and grant:
            self.grants.append(grant)


@pytest.mark.parametrize(
    ("database_url", "seed"), [("sqlite", 1), ("postgres", 2)], indirect=["database_url"]
)
def test_nothing_runs_without_authority_on_record_that_covers_its_arguments(serve, seed):
    scenario = Scenario(serve, seed)
    moves = [scenario.propose, scenario.answer, scenario.change, scenario.revoke]
    wanted = {"granted", "revoked", "stale", "staged", "edited", "approved"}
    for step in range(350):
        if step >= 100 and scenario.happened.keys() == wanted:
            break
        scenario.random.choices(moves, [9, 12, 0.7, 1.5])[0]()

    assert scenario.happened.keys() == wanted
    authorised = [r for r in records(scenario.server, type="call") if r["finalOutcome"] == "succeeded"]
    assert {r["status"] for r in authorised} == {"allowed", "granted", "approved", "edited"}
    on_record = [tuple((r["edited"] or r["arguments"]).values()) for r in authorised]
    assert sorted(on_record) == sorted(scenario.shop.paid)
    assert scenario.server.verify()["ok"]
