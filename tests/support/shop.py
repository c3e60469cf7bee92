"""An agent with each kind of tool, and a list of what its tools really did."""

import threading

from pausepoint import Agent, RunContext, ask_user, tool
from pausepoint.testing import ScriptedModel, call

REFUND = call("refund", order="A1", amount=10)
UNLOCK = call("unlock", account="ada")
DRINK = call(
    "ask_user", questions=[{"question": "Drink?", "options": [{"label": "Tea"}, {"label": "Coffee"}]}]
)
LOCATE = call("locate")
YES = {"approved": True}
NO = {"approved": False}


class Shop:
    """`options` go to the `refund` tool. While `gate` is clear, a refund that has started cannot finish."""

    def __init__(self, *responses, then="Done.", agent=None, **options):
        self.effects = []
        self.gate = threading.Event()
        self.gate.set()
        self.model = ScriptedModel(*responses, then=then)

        @tool(**{"requires_confirmation": True, **options})
        def refund(order: str, amount: float) -> str:
            """Refund an order."""
            self.effects.append(("refund", order, amount))
            assert self.gate.wait(120)
            return f"Refunded {amount:g} on {order}."

        @tool(user_input_fields=["code"])
        def unlock(account: str, code: str, minutes: int = 5) -> str:
            self.effects.append(("unlock", account, code, minutes))
            return "Unlocked."

        @tool(external_execution=True)
        def locate() -> None:
            raise AssertionError("the server ran an external tool")

        @tool
        def look_up(order: str) -> dict:
            self.effects.append(("look_up", order))
            return {"order": order, "paid": 10}

        @tool
        async def add_item(ctx: RunContext, item: str) -> str:
            ctx.state.setdefault("items", []).append(item)
            return "Added."

        tools = [refund, unlock, ask_user, locate, look_up, add_item]
        self.agent = Agent(
            **{"name": "shop", "instructions": "Help.", "model": self.model, "tools": tools, **(agent or {})}
        )

    @property
    def prompt(self):
        """The last prompt's messages, as (role, content)."""
        return [(message["role"], message.get("content")) for message in self.model.prompts[-1].messages]

    @property
    def told(self):
        """The last tool result that the model read."""
        return [content for role, content in self.prompt if role == "tool"][-1]
