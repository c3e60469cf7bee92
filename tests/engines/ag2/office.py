"""Real AG2 agents with no model: a clerk that follows a script, and a proxy whose tools note what they did."""

import copy
import json
import threading

from autogen import ConversableAgent

from pausepoint import AG2Agent

APPROVE = {"reply": "", "decision": "approve"}
REJECT = {"reply": "", "decision": "reject"}


def proposal(*amounts):
    functions = [{"name": "refund", "arguments": json.dumps({"amount": amount})} for amount in amounts]
    return {
        "tool_calls": [{"id": f"c{n}", "type": "function", "function": f} for n, f in enumerate(functions)]
    }


def override(reply, **fields):
    return {"reply": reply if isinstance(reply, str) else json.dumps(reply), "decision": "override", **fields}


class Office:
    """The clerk's line depends only on its history, as a model's would. `adjust` changes each new pair."""

    def __init__(self, *lines, mode="ALWAYS", adjust=None, proxy=None):
        self.lines = list(lines)
        self.effects = []
        self.prompts = []
        self.gate = threading.Event()
        self.gate.set()
        self.adjust = adjust
        self.options = {"human_input_mode": mode, **(proxy or {})}

    def build(self):
        clerk = ConversableAgent("clerk", llm_config=False, human_input_mode="NEVER")
        clerk.register_reply([ConversableAgent, None], self._next_line)
        proxy = ConversableAgent(
            "person", llm_config=False, is_termination_msg=lambda m: m["content"] == "Done.", **self.options
        )

        @proxy.register_for_execution()
        def refund(amount: float) -> str:
            self.effects.append(amount)
            assert self.gate.wait(120)
            if amount == 13:
                raise ValueError("unlucky")
            return f"Refunded {amount:g}."

        if self.adjust:
            self.adjust(proxy, clerk)
        return proxy, clerk

    def agent(self, **options):
        return AG2Agent("office", self.build, **options)

    @property
    def heard(self):
        """The contents of the clerk's last prompt."""
        return [message["content"] for message in self.prompts[-1]]

    def _next_line(self, recipient, messages, sender, config):
        for message, following in zip(messages, [*messages[1:], {}], strict=True):
            answered = [response.get("tool_call_id") for response in following.get("tool_responses", ())]
            assert all(call["id"] in answered for call in message.get("tool_calls", ())), (
                "a call has no result"
            )
        self.prompts.append(copy.deepcopy(messages))
        said = sum(message["role"] == "assistant" for message in messages)
        line = self.lines[said] if said < len(self.lines) else "Done."
        return True, line() if callable(line) else line
