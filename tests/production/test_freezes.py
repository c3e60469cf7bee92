"""A process that is frozen looks dead, and then comes back believing that it still holds its thread."""

import signal
from contextlib import contextmanager
from datetime import timedelta

import psycopg
import pytest

from tests.production import bank
from tests.production.steps import (
    YES,
    approval,
    idle_thread,
    last_words,
    orders,
    outcomes,
    paused,
    pauses,
    wait_until_frozen,
)
from tests.support.waiting import eventually, in_background, together

postgres_only = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


def frozen_while_approving(replica, point, tool="refund"):
    # Once thawed it works beside its successor, so its lease must outlast a busy machine's pauses.
    victim = replica(FAULT=f"SIGSTOP {point}", PAUSEPOINT_LEASE_SECONDS=1.5)
    page = paused(victim, tool)
    request = approval(page)
    stream = in_background(lambda: page.clone().send(request))
    wait_until_frozen(victim)
    return victim, page, stream


def check_that_only_the_log_hears_of_the_result(victim, stream, server, told="took over"):
    assert "unknown" in last_words(server)
    settled = idle_thread(server)
    victim.signal(signal.SIGCONT)

    eventually(lambda: outcomes(server) == ["unknown", "succeeded"])
    assert told in stream.result().error_message
    assert idle_thread(server) == settled
    [pause] = pauses(server)
    assert (pause["status"], pause["findings"][0]["detail"]) == ("unknown", "Refunded A1.")
    assert orders() == ["A1"]
    assert server.verify()["ok"]
    assert paused(victim, order="B2").resume(YES).text == "Told: Refunded B2."


@pytest.mark.parametrize("point", ["after commit 3", "after effect"])
def test_a_thawed_process_cannot_overwrite_its_successor(replica, successor, point):
    victim, _, stream = frozen_while_approving(replica, point)
    check_that_only_the_log_hears_of_the_result(victim, stream, successor())


@postgres_only
def test_a_process_frozen_in_a_transaction_loses_its_locks(replica, successor):
    victim, _, stream = frozen_while_approving(replica, "before commit 4")
    check_that_only_the_log_hears_of_the_result(victim, stream, successor(), told="database is unavailable")


@postgres_only
def test_an_approval_frozen_in_its_transaction_yields_to_a_rejection(replica, successor):
    victim, page, stream = frozen_while_approving(replica, "before commit 3")
    server = successor()
    assert page.clone(server).resume({"approved": False}).error is None
    victim.signal(signal.SIGCONT)

    assert "database is unavailable" in stream.result().error_message
    assert page.resume(YES).error == "already_decided"
    assert orders() == []
    assert [method for method in server.methods() if method.startswith("decide.")] == ["decide.reject"]


def test_a_thawed_process_adds_no_second_reply(replica, successor):
    victim, _, stream = frozen_while_approving(replica, "after commit 4")
    server = successor()
    settled = idle_thread(server)
    victim.signal(signal.SIGCONT)

    assert "took over" in stream.result().error_message
    assert idle_thread(server) == settled
    assert [message["role"] for message in settled["messages"]] == ["user", "assistant", "tool", "assistant"]


def test_both_attempts_at_an_idempotent_tool_share_a_key_and_one_record(replica, successor):
    victim, _, stream = frozen_while_approving(replica, "before effect", "book")
    server = successor()
    assert last_words(server) == "Told: Booked A1."
    victim.signal(signal.SIGCONT)

    stream.result()
    first, second = bank.effects()
    assert first["key"] == second["key"] and first["pid"] != second["pid"]
    assert outcomes(server) == ["succeeded"]


@postgres_only
def test_a_replica_keeps_its_leases_while_all_its_writers_wait_for_a_frozen_one(replica):
    victim = replica(FAULT="SIGSTOP before commit 2")
    server, rival = replica(PAUSEPOINT_LEASE_SECONDS=2), replica()
    gate = bank.hold("A1")
    page = paused(server)
    stream = in_background(lambda: page.resume(YES))
    eventually(orders)

    in_background(lambda: paused(victim, order="frozen"))
    wait_until_frozen(victim)
    together(*[lambda n=n: paused(server, order=f"B{n}") for n in range(12)])
    gate.unlink()
    assert stream.result().text == "Told: Refunded A1."
    assert outcomes(rival) == ["succeeded"]


@contextmanager
def log_locked(database_url, seconds):
    """Keep the log's lock during the block, and until a commit has waited for it for `seconds`."""
    waited = "SELECT FROM pg_locks WHERE NOT granted AND waitstart < clock_timestamp() - %s"
    with psycopg.connect(database_url) as blocker:
        blocker.execute("SELECT FROM chap_meta FOR UPDATE")
        yield
        eventually(lambda: blocker.execute(waited, [timedelta(seconds=seconds)]).rowcount)


@postgres_only
def test_a_run_keeps_its_lease_though_its_commits_wait_longer_for_a_lock(serve, successor, database_url):
    server, rival = serve(bank.agent(), lease_seconds=3), successor()
    gate, page = bank.hold("A1"), paused(server)
    with log_locked(database_url, 3):
        stream = in_background(lambda: page.resume(YES))
    eventually(orders)
    with psycopg.connect(database_url, autocommit=True) as watcher:
        ends = lambda: watcher.execute("SELECT lease_until FROM threads").fetchone()[0]  # noqa: E731
        # What changes it next is its holder's first renewal, unless the rival has found it expired.
        first = ends()
        eventually(lambda: first is None or ends() != first)
    assert outcomes(rival) == []

    with log_locked(database_url, 3):
        gate.unlink()
    assert stream.result().text == "Told: Refunded A1."
    assert outcomes(rival) == ["succeeded"]
