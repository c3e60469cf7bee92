"""A real AG2 chat, with no language model and no server, whose human turns go on record.

python examples/ag2_conversation.py
pausepoint audit
pausepoint audit verify
"""

import json

from autogen import ConversableAgent

from pausepoint.ag2 import record_turns


def refund(customer: str, amount: float) -> str:
    return f"Refunded {amount:g} to {customer}."


def proposal(customer, amount):
    function = {"name": "refund", "arguments": json.dumps({"customer": customer, "amount": amount})}
    return {"tool_calls": [{"id": f"call_{customer}", "type": "function", "function": function}]}


# What the clerk says, and what the person answers.
SCRIPT = [
    (proposal("Ada", 20), ""),
    (
        proposal("Grace", 500),
        {"decision": "override", "reply": '{"customer": "Grace", "amount": 450}', "note": "Less postage."},
    ),
    (proposal("Mallory", 9000), {"decision": "reject", "reply": "", "note": "No such order."}),
    ("Two refunds are done.", "Are any left?"),
    ("None are left.", "exit"),
]


def main():
    lines, answers = (iter(column) for column in zip(*SCRIPT, strict=True))
    clerk = ConversableAgent("clerk", llm_config=False, human_input_mode="NEVER")
    clerk.register_reply(ConversableAgent, lambda *_, **__: (True, next(lines)))
    person = ConversableAgent("person", llm_config=False, human_input_mode="ALWAYS")
    person.register_for_execution()(refund)

    # Leave out `ask` to answer at the terminal.
    record_turns(person, name="refunds", user="sam", ask=lambda message: next(answers))
    person.initiate_chat(clerk, message="Work through today's refunds.")


if __name__ == "__main__":
    main()
