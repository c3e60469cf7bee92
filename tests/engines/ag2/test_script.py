import asyncio
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from autogen import GroupChat, GroupChatManager
from chap_ag2 import ChapTurnBridge
from chap_coordinator import Coordinator

from pausepoint.ag2 import record_turns
from pausepoint.cli import main
from pausepoint.core.halts import Halt
from pausepoint.errors import ConfigurationError, Halted, InvalidAnswer, Unavailable
from pausepoint.store import halts
from pausepoint.store.database import Database
from tests.engines.ag2.office import APPROVE, REJECT, Office, override, proposal
from tests.support.process import ROOT

TEXTS = [
    "Refund 20?",
    "Refund 500?",
    "Refund 70?",
    "Refund 80?",
    "Refund 9000?",
    "Refund 1?",
    "More?",
    "Bye?",
]
ANSWERS = [
    {"reply": ""},
    override("Refund 450.", note="Less postage.", tags=["amount"]),
    override("Escalate.", note="Not ours.", intentPreserved=False),
    override("Refund 80?"),
    {"reply": "No such order.", "decision": "reject"},
    {"reply": "", "decision": "approve", "note": "Small."},
    {"reply": "What is left?"},
    {"reply": "exit"},
]


def hooked(office, answers, **options):
    proxy, clerk = office.build()
    given = iter(answers)
    record_turns(proxy, **{"name": "office", "ask": lambda _: next(given), **options})
    return proxy, clerk


def essence(entries):
    """What was reviewed and decided, without ids, times and the digest that only we add."""
    kept = ("from", "artefact", "comment", "diff", "rationale", "intent_preserved", "tags")
    # CHAP wants an addressee on every envelope, and chap-ag2 gives one only to a review.
    by_method = {"review.request": (*kept, "to")}
    return [
        (
            envelope["method"],
            {
                key: value
                for key, value in envelope["params"].items()
                if key in by_method.get(envelope["method"], kept) and value != []
            },
        )
        for envelope in (entry["envelope"] for entry in entries)
        if envelope["method"].startswith(("review.", "decide."))
    ]


def logged():
    with closing(sqlite3.connect("pausepoint.db")) as database:
        rows = database.execute("SELECT * FROM chap_entries ORDER BY seq").fetchall()
    return [json.loads(row[-1])["envelope"] for row in rows]


def outcomes():
    outputs = [envelope["params"].get("output") for envelope in logged()]
    return [output["outcome"] for output in outputs if isinstance(output, dict) and "outcome" in output]


def test_served_and_scripted_decisions_equal_those_of_chap_ag2(serve, database_url, monkeypatch):
    bridge = ChapTurnBridge(Coordinator(), "wsp_office", agent="agent:office", reviewer="human:local")
    stock, given = Office(*TEXTS), iter(ANSWERS)
    proxy, clerk = stock.build()

    def get_human_input(prompt, **_):
        answer = next(given)
        remarks = {"rationale": answer.get("note"), "intent_preserved": answer.get("intentPreserved")}
        decision, tags = answer.get("decision"), answer.get("tags")
        bridge.record_turn(proxy.last_message(), answer["reply"], decision=decision, tags=tags, **remarks)
        return answer["reply"]

    proxy.get_human_input = get_human_input
    proxy.initiate_chat(clerk, message="Begin.")
    expected = essence(bridge.audit())
    assert len(expected) == 12

    served = Office(*TEXTS)
    server = serve(served.agent())
    page = server.page()
    page.say("Begin.")
    for answer in ANSWERS:
        page.resume(answer)
    assert essence(server.entries()) == expected

    monkeypatch.setenv("PAUSEPOINT_DATABASE_URL", database_url)
    scripted = Office(*TEXTS)
    proxy, clerk = hooked(scripted, ANSWERS)
    proxy.initiate_chat(clerk, message="Begin.")
    assert essence(server.entries()) == expected * 2
    assert server.verify()["ok"]
    assert list(server.client().inbox()) == []
    # The histories part only where an approval came with words, which AG2 alone cannot express.
    assert served.prompts == scripted.prompts
    assert served.prompts[3] == stock.prompts[3]


def test_the_example_is_read_by_the_audit_commands(capsys):
    chat = subprocess.check_output([sys.executable, ROOT / "examples/ag2_conversation.py"], text=True)
    assert "Refunded 20 to Ada." in chat
    assert "Refunded 450 to Grace." in chat
    assert "Refunded 9000" not in chat
    assert main(["audit"]) == main(["audit", "verify"]) == 0
    audit = capsys.readouterr().out
    for line in ("approved by sam", "+ message/arguments/amount = 450", "rejected by sam", "3 closed pauses"):
        assert line in audit


@pytest.mark.parametrize("asynchronous", [False, True])
def test_the_decision_is_on_record_before_the_tool_starts(asynchronous):
    seen = []

    def adjust(proxy, _):
        execute = proxy.function_map["refund"]

        def refund(amount: float):
            seen.append(([envelope["method"] for envelope in logged()][-2], len(outcomes())))
            return execute(amount=amount)

        proxy.function_map["refund"] = refund

    office = Office(proposal(1), proposal(2), proposal(3), proposal(13), adjust=adjust)
    answers = [REJECT, {"reply": "Go on.", "decision": "approve"}, override({"amount": 2.5}), "", ""]
    proxy, clerk = hooked(office, answers)
    if asynchronous:
        asyncio.run(proxy.a_initiate_chat(clerk, message="Begin."))
    else:
        proxy.initiate_chat(clerk, message="Begin.")
    assert office.effects == [2, 2.5, 13]
    assert seen == [("decide.approve", 0), ("decide.override", 1), ("decide.approve", 2)]
    assert outcomes() == ["succeeded", "succeeded", "unknown", "succeeded"]
    assert office.lines[2] == proposal(3)
    assert main(["audit", "verify"]) == 0


@pytest.mark.parametrize("asynchronous", [False, True])
def test_at_the_console_a_bad_answer_is_asked_again(monkeypatch, capsys, asynchronous):
    typed = iter([json.dumps(override("five")), json.dumps(override({"amount": 5})), "exit"])
    monkeypatch.setattr("builtins.input", lambda prompt: next(typed))
    office = Office(proposal(10))
    proxy, clerk = hooked(office, [], ask=None)
    if asynchronous:
        asyncio.run(proxy.a_initiate_chat(clerk, message="Begin."))
    else:
        proxy.initiate_chat(clerk, message="Begin.")
    assert office.effects == [5]
    assert "as a JSON object" in capsys.readouterr().err


@pytest.mark.parametrize("answer", [None, True, {"decision": "approve"}, override({"amount": "x"})])
def test_a_function_that_gives_a_bad_answer_raises_and_nothing_runs(answer):
    office = Office(proposal(10))
    proxy, clerk = hooked(office, [answer])
    with pytest.raises(InvalidAnswer):
        proxy.initiate_chat(clerk, message="Begin.")
    assert (office.effects, logged()) == ([], [])


def test_a_halted_tool_can_be_rejected_and_cannot_be_approved():
    office = Office(proposal(10), proposal(20))
    proxy, clerk = hooked(office, [REJECT, APPROVE])
    halt = Halt(agent="office", tool="refund", reason="Wait.", by="root", at=0)
    with closing(Database("sqlite:///pausepoint.db", 10)) as database, database.writing() as connection:
        halts.write(connection, [halt])
    with pytest.raises(Halted):
        proxy.initiate_chat(clerk, message="Begin.")
    decisions = [envelope["method"] for envelope in logged() if envelope["method"].startswith("decide.")]
    assert (office.effects, decisions) == ([], ["decide.reject"])


def test_no_record_no_execution():
    office = Office(proposal(10))
    proxy, clerk = hooked(office, [APPROVE])
    with closing(sqlite3.connect("pausepoint.db")) as database:
        database.execute("DROP TABLE chap_entries")
    with pytest.raises(Unavailable):
        proxy.initiate_chat(clerk, message="Begin.")
    assert office.effects == []


def test_a_tool_that_is_interrupted_has_an_unknown_outcome():
    def refund(amount):
        raise KeyboardInterrupt

    office = Office(proposal(10), adjust=lambda proxy, _: proxy.function_map.update(refund=refund))
    proxy, clerk = hooked(office, [APPROVE])
    with pytest.raises(KeyboardInterrupt):
        proxy.initiate_chat(clerk, message="Begin.")
    assert outcomes() == ["unknown"]


def test_a_group_chat():
    office = Office(proposal(10))
    proxy, clerk = hooked(office, [override({"amount": 7}), "exit"])
    manager = GroupChatManager(GroupChat([proxy, clerk], speaker_selection_method="round_robin"))
    proxy.initiate_chat(manager, message="Begin.")
    assert (office.effects, outcomes()) == ([7], ["succeeded"])


def test_bad_arguments_are_named():
    proxy, _ = hooked(Office(), [])
    for agent, options, said in [
        (proxy, {}, "hooked already"),
        (object(), {}, "ConversableAgent"),
        (proxy, {"name": "a b"}, "letters"),
        (proxy, {"user": ""}, "user must"),
    ]:
        with pytest.raises(ConfigurationError, match=said):
            record_turns(agent, **options)


def test_a_misspelt_setting_stops_a_script(monkeypatch):
    monkeypatch.setenv("PAUSEPOINT_SIGNING_KY", "x")
    with pytest.raises(ConfigurationError, match="PAUSEPOINT_SIGNING_KEY"):
        hooked(Office(), [])
