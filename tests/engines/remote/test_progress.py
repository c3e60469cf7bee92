"""A remote agent's steps and activities reach our client."""

from tests.engines.remote.upstream import event, finished, text


def activity(kind, **fields):
    return event(f"ACTIVITY_{kind}", messageId="m0", activityType="plan", **fields)


def test_steps_and_activities_are_passed_on_and_malformed_ones_are_skipped(front, remote):
    remote.will(
        [
            *text("Planning", "m0"),
            event("STEP_STARTED", stepName="plan"),
            activity("DELTA", patch=[]),
            activity("SNAPSHOT", content={"done": 0}),
            activity("SNAPSHOT", content={"done": -1}, replace=False),
            activity("DELTA", patch=[{"op": "replace", "path": "/done", "value": 1}]),
            activity("DELTA", patch=[{"op": "remove", "path": "/absent"}]),
            activity("DELTA", patch=[{"op": "copy", "from": "", "path": f"/{n}"} for n in range(60)]),
            event("STEP_FINISHED", stepName="plan"),
            event("STEP_FINISHED", stepName="never started"),
            event("STEP_STARTED"),
            event("STEP_STARTED", stepName="left open"),
            finished(),
        ]
    )
    page = front().page()
    stream = page.say("plan")

    assert [each["stepName"] for each in stream.of("STEP_FINISHED")] == ["plan", "left open"]
    assert [each["content"] for each in stream.of("ACTIVITY_SNAPSHOT")] == [{"done": 0}, {"done": 1}]
    assert [message["content"] for message in page.messages] == ["plan", "Planning", {"done": 1}]
