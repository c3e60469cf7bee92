"""The threads that run transactions."""

import asyncio
import threading
import uuid

import pytest

from pausepoint.store.workers import Workers
from tests.support.waiting import eventually


async def test_an_error_reaches_its_caller_and_the_thread_goes_on():
    workers = Workers(1, "test")
    with pytest.raises(ZeroDivisionError):
        await workers.run(lambda: 1 / 0)
    assert await workers.run(lambda: 7) == 7


async def test_cancelling_skips_a_queued_job_and_lets_a_running_one_finish():
    workers, started, release, done = Workers(1, "test"), threading.Event(), threading.Event(), []

    def slow():
        started.set()
        release.wait()
        done.append("running")

    results = [workers.run(slow), workers.run(lambda: done.append("queued"))]
    await asyncio.to_thread(started.wait)
    for result in results:
        result.cancel()
    release.set()
    await workers.run(lambda: done.append("later"))
    assert done == ["running", "later"]


async def test_the_threads_end_when_their_owner_is_dropped():
    def alive():
        return [thread for thread in threading.enumerate() if thread.name == name]

    name = uuid.uuid4().hex
    workers = Workers(3, name)
    await workers.run(list)
    assert len(alive()) == 3
    del workers
    eventually(lambda: not alive())
