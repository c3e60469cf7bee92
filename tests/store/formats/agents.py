"""The agents that the stored databases were made with. A change to a tool here cancels its stored pauses."""

from autogen import ConversableAgent

from pausepoint import AG2Agent, Agent, ask_user, tool
from pausepoint.testing import ScriptedModel
from tests.production.bank import respond


def agents(effects):
    @tool(requires_confirmation=True)
    def refund(order: str, amount: float) -> str:
        effects.append(("refund", order, amount))
        return "Refunded."

    @tool(requires_confirmation=True, approvers=["manager"], quorum=2)
    def wire(amount: int) -> str:
        effects.append(("wire", amount))
        return "Wired."

    @tool(user_input_fields=["code"])
    def unlock(account: str, code: str) -> str:
        effects.append(("unlock", account, code))
        return "Unlocked."

    @tool(external_execution=True)
    def locate() -> None: ...

    shop = Agent("shop", model=ScriptedModel(then=respond), tools=[refund, wire, unlock, ask_user, locate])
    return [
        shop,
        Agent("leader", model=ScriptedModel(then=respond), members=[shop]),
        AG2Agent("office", _pair),
    ]


def _pair():
    def draft(recipient, messages, sender, config):
        return True, f"Draft {len(messages)}: {messages[-1]['content']}"

    clerk = ConversableAgent("clerk", llm_config=False, human_input_mode="NEVER")
    clerk.register_reply(ConversableAgent, draft)
    return ConversableAgent("person", llm_config=False, human_input_mode="ALWAYS"), clerk
