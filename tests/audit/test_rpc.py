"""POST /chap."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from chap_ag2 import ChapTurnBridge
from chap_coordinator import ZERO_HASH, E
from chap_coordinator.audit import link_hash
from chap_coordinator.catalogue import OWNING_PROFILE
from hypothesis import given, settings
from hypothesis import strategies as st

from pausepoint.audit.ledger import Ledger
from pausepoint.audit.rpc.coordinator import Slice
from pausepoint.errors import ConfigurationError
from pausepoint.store.tables import chap_entries
from tests.support.server import SECRET
from tests.support.shop import REFUND, YES, Shop

BOT, ADA = "agent:bot", "human:ada"
PROFILES = sorted(set(OWNING_PROFILE.values()))


class Remote:
    """A coordinator at the other end of /chap."""

    def __init__(self, http, workspace="wsp_other"):
        self.http = http
        self.workspace = workspace

    def post(self, method, sender=BOT, **params):
        params = {"workspace": self.workspace, "from": sender, **params}
        return self.http.post("/chap", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})

    def dispatch(self, envelope):
        return self.http.post("/chap", content=json.dumps(envelope)).raise_for_status().json()

    def __call__(self, method, sender=BOT, **params):
        response = self.post(method, sender, **params).raise_for_status().json()
        assert "error" not in response, response
        return response["result"]

    def task(self, **params):
        return self("task.create", kind="draft", input={}, assignee=BOT, **params)["task_id"]


@pytest.fixture
def server(serve):
    return serve(Shop(REFUND).agent)


@pytest.fixture
def chap(server):
    chap = Remote(server.http)
    chap("workspace.create", profiles=PROFILES)
    chap("participant.join", type="agent")
    chap("participant.join", ADA, type="human", role="admin")
    return chap


def test_an_official_adapter_keeps_its_records_here(server):
    bridge = ChapTurnBridge(Remote(server.http), workspace="wsp_chat", agent=BOT, reviewer=ADA)
    bridge.record_turn({"content": "Yo"}, "Dear Ada", decision="override")
    assert bridge.audit()[-1]["envelope"]["params"]["diff"] == [
        {"op": "replace", "path": "", "value": "Dear Ada"}
    ]


def test_requests_find_the_objects_that_they_name_only_indirectly(chap):
    task = chap.task(idempotency_key="once")
    assert chap.task(idempotency_key="once") == task
    handoff = chap("handoff.propose", to=ADA, tasks=[{"task_id": task}])["handoff_id"]
    chap("handoff.accept", ADA, handoff_id=handoff)
    question = {"question": "Now?", "deadline_ms": 60_000, "default_if_lapsed": "no"}
    whisper = chap("whisper.ask", to=[ADA], task_id=task, **question)["whisper_id"]
    chap("whisper.answer", ADA, whisper_id=whisper, answer="yes")
    about_task = chap("audit.read", filter={"task_id": task})["entries"]
    assert [entry["envelope"]["method"] for entry in about_task] == ["whisper.ask", "whisper.answer"]

    count = chap("workspace.describe")["audit_count"]
    snapshot = chap("control.snapshot", ADA)
    assert snapshot["audit_seq"] == count
    assert [(t["id"], t["assignee"]) for t in snapshot["artefact"]["content"]["state"]["open_tasks"]] == [
        (task, ADA)
    ]
    chap("participant.leave")
    assert [member["uri"] for member in chap("workspace.describe")["members"]] == [ADA]


def test_reads_cover_the_whole_log_whoever_wrote_it(chap):
    with ThreadPoolExecutor(4) as pool:
        tasks = set(pool.map(lambda n: chap.task(priority=float(n)), range(12)))
    entries, head = chap("audit.read")["entries"], ZERO_HASH
    for entry in entries:
        head = link_hash(entry["envelope"], head)

    assert [entry["seq"] for entry in entries] == list(range(15))
    assert chap("audit.read", range={"from_seq": 2, "to_seq": 4}) == {"entries": entries[2:4], "next_seq": 4}
    assert chap("audit.read", range={"from_seq": 99}) == {"entries": [], "next_seq": 15}
    assert chap("audit.read", filter={"from": ADA})["entries"] == entries[2:3]
    described = {"audit_count": 15, "task_count": len(tasks), "evidence_head": head}
    assert chap("workspace.describe").items() >= described.items()
    assert (
        chap("audit.verify_chain").items() >= {"ok": True, "entries_checked": 15, "chain_head": head}.items()
    )


def test_a_read_can_be_limited_to_a_span_of_time(chap, database):
    for _ in range(3):
        chap.task()
    with database.writing() as connection:
        for seq, entry in enumerate(chap("audit.read")["entries"]):
            dated = json.dumps(entry | {"arrived": f"2026-05-1{seq}T12:00:00.000Z"})
            connection.execute(chap_entries.update().filter_by(seq=seq).values(data=dated))

    def read(ts_range, **params):
        return [
            entry["seq"] for entry in chap("audit.read", filter={"ts_range": ts_range}, **params)["entries"]
        ]

    assert read({"from": "2026-05-11", "to": "2026-05-13"}) == [1, 2, 3]
    assert read({"from": "2026-05-11T14:00:00+02:00", "to": "2026-05-13T11:59:59Z"}) == [1, 2]
    assert read({"from": "2026-05-12"}, range={"to_seq": 4}) == [2, 3]
    assert read({"to": "2020-01-01"}) == []
    for bad in ({"from": "last week"}, ["2026-05-11"], {"since": "2026-05-11"}):
        error = chap.post("audit.read", filter={"ts_range": bad}).json()["error"]
        assert (error["code"], "ts_range" in error["message"]) == (E.PARAMS, True)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_long_read_is_streamed_whole(chap):
    for _ in range(8):
        chap.task(padding="x" * 900_000)
    response = chap.post("audit.read")
    assert (len(response.json()["result"]["entries"]), "content-length" in response.headers) == (11, False)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_slow_request_keeps_no_decision_waiting(server, chap, monkeypatch):
    working, done = Event(), Event()

    def dispatch(workspace, envelope, really=Slice.dispatch):
        working.set()
        assert done.wait(60)
        return really(workspace, envelope)

    monkeypatch.setattr(Slice, "dispatch", dispatch)
    with ThreadPoolExecutor(1) as pool:
        task = pool.submit(chap.task)
        assert working.wait(60)
        page = server.page()
        page.say("Refund A1.")
        assert page.resume(YES).text == "Done."
        done.set()
        assert task.result()


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_an_agents_workspace_is_for_its_own_auditors(serve):
    hidden = Shop(REFUND, agent={"access": ["staff"], "auditors": ["compliance"]}).agent
    server = serve(hidden, jwt_secret=SECRET)
    server.client("ada", "staff").send("Refund A1.")

    def read(workspace, *roles):
        response = Remote(server.http_as("eve", *roles), workspace).post("audit.read")
        return response.status_code, response.json()

    assert read("wsp_shop", "compliance")[1]["result"]["entries"]
    assert read("wsp_shop", "staff", "auditor")[0] == 403
    for roles in ([], ["auditor"]):
        assert read("wsp_shop", *roles) == read("wsp_none", *roles)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_an_auditor_reads_the_workspace_of_an_agent_that_is_not_served(serve):
    serve(Shop(REFUND).agent).client().send("Refund A1.")
    server = serve(Shop(agent={"name": "other"}).agent, jwt_secret=SECRET)
    assert Remote(server.http, "wsp_shop").post("audit.read").json()["result"]["entries"]


def test_a_refusal_leaves_nothing_behind(chap):
    task = chap.task()
    before = chap("workspace.describe")
    assert chap.post("decide.approve", ADA, task_id=task).json()["error"]["code"] == E.NOT_REVIEWABLE
    assert "decimals as strings" in chap.post("task.complete", task_id=task, output=19.99).text
    assert chap.post("participant.join", "human:" + "x" * 9000, type="human").json()["error"]
    assert chap("workspace.describe") == before


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_malformed_requests_get_json_rpc_errors(server):
    def request(method, params):
        return json.dumps({"jsonrpc": "2.0", "id": "\ud800", "method": method, "params": params})

    for body, code in [
        ("{ not json", E.PARSE),
        (b"\xff", E.PARSE),
        ("[" * 100_000, E.PARSE),
        ('{"jsonrpc":"2.0","method":"audit.read","method":"task.create"}', E.PARSE),
        ("[]", E.REQUEST),
        (request(7, {}), E.REQUEST),
        (request("no.such", {}), E.METHOD),
        (request("audit.read", []), E.PARAMS),
        (request("workspace.create", {"workspace": "no spaces"}), E.PARAMS),
    ]:
        assert server.http.post("/chap", content=body).json()["error"]["code"] == code, body[:40]


def test_no_value_in_any_field_is_a_server_error(chap):
    task = chap.task()
    odd = st.sampled_from(
        [None, True, -1, 2**60, "", "\0", "\ud800", ADA, task, [], [[]], [1], {}, {"a": []}]
    )
    fields = ["from", "type", "task_id", "to", "range", "filter", "tasks", "diff", "profiles", "whisper_id"]

    @settings(max_examples=120)
    @given(st.sampled_from(sorted(OWNING_PROFILE)), st.dictionaries(st.sampled_from(fields), odd, max_size=3))
    def send(method, overrides):
        params = {"workspace": chap.workspace, "from": ADA, "type": "human", "task_id": task, **overrides}
        response = chap.dispatch({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        assert ("result" in response) != ("error" in response)

    send()


def test_agents_workspaces_are_read_only_before_and_after_their_first_entry(server):
    shop = Remote(server.http, "wsp_shop")
    assert shop.post("workspace.create").status_code == 403
    assert shop.post("participant.join", type="agent").status_code == 403
    page = server.page()
    page.say("Refund A1.")
    task = server.records("review.request")[0]["task_id"]
    assert shop.post("decide.approve", "human:local", task_id=task).status_code == 403
    page.resume(YES)
    assert shop("audit.read")["entries"] == server.entries()
    assert shop("audit.verify_chain")["chain_head"] == server.verify()["head"]


def test_an_agent_cannot_take_over_another_programs_workspace(chap, database):
    refused = pytest.raises(ConfigurationError, match="wsp_other, which another program has made")
    with refused, database.writing() as connection:
        Ledger().check(connection, ["other"])


def test_recorders_write_to_their_own_workspaces_and_auditors_read(serve):
    server = serve(Shop().agent, jwt_secret=SECRET)
    maker, other, auditor = (
        Remote(server.http_as(*user)) for user in [("a", "recorder"), ("b", "recorder"), ("c", "auditor")]
    )
    # A request that fails does not make its sender the creator.
    assert other.post("task.create").json()["error"]
    assert auditor.post("workspace.create").status_code == 403
    maker("participant.join", type="agent")
    assert other.post("participant.join", ADA, type="human").status_code == 403
    assert maker.post("audit.read").status_code == 403
    assert len(auditor("audit.read")["entries"]) == 1
    assert server.http.post("/chap", json={}, headers={"authorization": ""}).status_code == 401
