"""A shop with real approval rules, whose orders a test can change and whose payments it can count."""

import json
import threading
from contextlib import asynccontextmanager

from pausepoint import Agent, Allow, Ask, Deny, RunContext, Stage, Toolbox, tool
from pausepoint.testing import ScriptedModel, call
from tests.support.server import SECRET
from tests.support.waiting import eventually

SIGNED_IN = {"jwt_secret": SECRET, "admin_role": "admin"}
ROLES = {
    "ada": ["auditor"],
    "lee": ["lead"],
    "lou": ["lead"],
    "fay": ["finance"],
    "flo": ["finance"],
    "max": ["manager"],
    "bo": ["lead", "finance"],
    "root": ["admin"],
}


def refund(amount, order="A1"):
    return ["refund", {"order": order, "amount": amount}]


class Refunds:
    """The model makes the calls that the user's message lists, and then repeats what it is told."""

    def __init__(self, *, name="shop", rules=None, **options):
        self.versions = {}
        self.paid = []
        self.seen = []
        self.failure = None
        # Paying changes the order, so that another approval of the same facts is stale.
        self.paying_changes_the_order = False
        self.may_finish = threading.Event()
        self.may_finish.set()
        self.model = ScriptedModel(then=respond)

        @asynccontextmanager
        async def open_shop():
            yield self

        @tool(**{"policy": rules or self.rules, **options})
        def refund(ctx: RunContext, order: str, amount: float) -> str:
            ctx.deps.paid.append((order, amount))
            self.seen.append(ctx)
            assert self.may_finish.wait(120)
            if self.paying_changes_the_order:
                self.change(order)
            return f"Refunded {amount:g}."

        self.tool = refund
        self.agent = Agent(name=name, model=self.model, tools=[refund], lifespan=open_shop)
        self.toolbox = Toolbox("box", [refund], lifespan=open_shop)

    def change(self, order="A1"):
        self.versions[order] = self.versions.get(order, 1) + 1

    @staticmethod
    async def rules(ctx, args):
        if ctx.deps.failure:
            raise ctx.deps.failure
        if args["order"] == "none":
            return Deny("There is no such order.")
        if args["amount"] < 20:
            return Allow("Under 20.")
        version = ctx.deps.versions.get(args["order"], 1)
        facts = {"details": {"Margin": "thin", "Version": version}, "basis": version}
        if args["amount"] <= 500:
            return Ask(approvers=["lead"], grantable=True, **facts)
        return Ask(stages=[Stage(["lead"]), Stage(["finance"], quorum=2)], **facts)


def respond(prompt):
    """Makes the calls that the user's message lists, and then repeats what it is told."""
    last = prompt.messages[-1]
    if last["role"] == "tool":
        return f"Told: {last['content']}"
    return [call(name, **arguments) for name, arguments in json.loads(last["content"])]


def person(server, name):
    return server.http_as(name, *ROLES[name])


def propose(server, *calls, **options):
    """A new thread of ada's, in which the model has made these calls."""
    page = server.page(**options)
    page.stream = page.say(json.dumps(calls))
    return page


def answer(server, name, pause, **payload):
    """The pause's status after this person's answer, or the code of the refusal."""
    body = {"status": "resolved", "payload": {"approved": True, **payload}}
    said = person(server, name).post(f"/api/pauses/{pause['id']}/answer", json=body).json()
    answer.last = said
    return said.get("code") or ("open" if said["status"] == "open" else "closed")


def settled(page):
    """The thread's tool results, once no run holds it."""
    thread = eventually(lambda: (stored := page.stored()) and not stored["running"] and stored)
    return [message["content"] for message in thread["messages"] if message["role"] == "tool"]


def records(server, **filters):
    """Oldest first."""
    found = server.http.get("/api/audit/records", params={"limit": 200, **filters}).raise_for_status()
    return found.json()["records"][::-1]
