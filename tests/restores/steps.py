from pathlib import Path

from tests.support.refunds import answer, person, propose, records, refund, settled


def ask(server, order="A1", amount=100):
    """A refund that waits for a lead."""
    [pause] = propose(server, refund(amount, order)).interrupts
    return pause


def approve(server, pause, **payload):
    assert answer(server, "lee", pause, **payload) == "closed", answer.last
    settled(server.page(shown(server, pause)["threadId"]))


def shown(server, pause):
    return server.http.get(f"/api/pauses/{pause['id']}").json()


def halts(server):
    listed = person(server, "root").get("/api/halts").json().get("halts", [])
    return sorted((halt["agent"], halt["reason"]) for halt in listed)


def restores_on_record(server, agent="shop"):
    return [record for record in records(server, agent=agent, type="halt") if record["restoredTo"]]


def export(server, name="shop.json"):
    Path(name).write_bytes(server.http.get("/api/audit/export", params={"agent": "shop"}).content)
    return name


HALTED = [("box", "restored"), ("shop", "restored")]
