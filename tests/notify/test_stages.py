from pausepoint import Agent, Ask, Stage, testing, tool
from pausepoint.testing import ScriptedModel, call
from tests.support.waiting import eventually


def test_each_step_is_told_to_the_roles_that_it_waits_for_and_without_details(receiver, mailbox):
    stages = [
        Stage(["lead"], remind_after=600, escalate_after=3600, escalate_to=["manager"]),
        Stage(["finance"]),
    ]

    @tool(policy=lambda ctx, args: Ask(stages=stages, details={"Card": "ends-4242"}, basis="ends-4242"))
    def refund(amount: int) -> str:
        return "Refunded."

    agent = Agent("shop", model=ScriptedModel(call("refund", amount=900), "Done."), tools=[refund])
    notify = {role: mailbox.url(role) for role in ("lead", "manager", "finance")}
    with testing.serve(agent, notify=notify, notify_arguments=True, **receiver.settings) as client:
        [pause] = client.send("refund").pauses
        for minutes, mails, events in [(0, 1, 1), (11, 2, 2), (50, 4, 3)]:
            client.advance(minutes=minutes)
            eventually(lambda: (len(mailbox.mails), len(receiver.events)) == (mails, events))  # noqa: B023
        client.as_user("mia", ["manager"]).answer(pause.approve())
        # Nobody is told of a pause that has closed by the time that their mail is sent.
        eventually(lambda: mailbox.of("finance"))
        client.as_user("fay", ["finance"]).answer(pause.approve())
        eventually(lambda: (len(mailbox.mails), len(receiver.events)) == (5, 6))

    assert {name: data["approvers"] for name, data in receiver.events.items()} == {
        "pause.opened": ["lead"],
        "pause.reminder": ["lead"],
        "pause.escalated": ["lead", "manager"],
        "pause.stage_passed": ["finance"],
        "pause.closed": ["finance"],
        "call.finished": ["finance"],
    }
    title = "shop: refund waits for a decision"
    assert {role: [subject for subject, _ in mailbox.of(role)] for role in notify} == {
        "lead": [title, f"Reminder: {title}", f"Escalated: {title}"],
        "manager": [f"Escalated: {title}"],
        "finance": [f"Your turn: {title}"],
    }
    assert "ends-4242" not in f"{receiver.events} {[mailbox.of(role) for role in notify]}"
