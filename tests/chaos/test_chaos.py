from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.chaos.checks import CHECKS, failures
from tests.chaos.storm import storm
from tests.support.postgres import Postgres, pgbouncer_program


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_short_storm(kind, tmp_path):
    if kind == "postgres" and not (Postgres.programs() and pgbouncer_program()):
        pytest.skip("PostgreSQL or PgBouncer is not installed")
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres()) if kind == "postgres" else None
        url = postgres.url() if postgres else "sqlite:///pausepoint.db"
        evidence, counts = storm(tmp_path, url, approvals=60, fault_count=3, seed=1, postgres=postgres)

    assert failures(evidence) == {}
    assert counts["kill"] == counts["freeze"] == counts["restart"] == 1
    assert counts["database restart"] == counts["silent proxy"] == (kind == "postgres")
    assert (counts["acknowledgements"], counts["tracebacks"]) == (120, 0)
    assert any(effect["tool"] == "repay" for effect in evidence.effects)

    # Every check can fail.
    refund = next(each for each in evidence.params("review.request") if each["artefact"]["tool"] == "refund")
    damaged = replace(
        evidence,
        effects=evidence.effects * 2,
        envelopes=[envelope for envelope in evidence.envelopes if envelope["method"] != "decide.approve"]
        + [{"method": method, "params": refund} for method in ("control.cancel", "control.pause")],
        threads={order: thread | {"running": True} for order, thread in evidence.threads.items()},
        verifications=[{"ok": False, "problem": "entry 7 was altered"}],
        holders=["call_1"],
    )
    assert failures(damaged).keys() == CHECKS.keys()
