import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


def eventually(condition, seconds=60):
    """Poll until `condition` gives something true, and return it. The limit is generous: nothing is timed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def together(*functions):
    with ThreadPoolExecutor(len(functions)) as pool:
        return [future.result() for future in [pool.submit(function) for function in functions]]


def in_background(function):
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function)
    pool.shutdown(wait=False)
    return future


@contextmanager
def meanwhile(function, *, may_fail=False):
    """Run `function` during the block, and wait for it afterwards."""
    future = in_background(function)
    yield future
    future.exception() if may_fail else future.result()
