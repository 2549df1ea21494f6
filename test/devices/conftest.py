import threading
import time
from contextlib import contextmanager

import pytest


@pytest.fixture(scope="session")
def patient_rig(rig):
    """With time-outs that a busy machine does not meet by chance."""
    return rig.changed({"safety": {"stale_after": 1.0}})


@pytest.fixture(scope="session")
def until():
    """Calls until the answer is true, or an error is raised."""

    def wait(call):
        deadline = time.monotonic() + 20
        while not (answer := call()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)
        return answer

    return wait


@pytest.fixture(scope="session")
def repeating():
    """Calls a function again and again in a thread, with the call's number."""

    @contextmanager
    def repeat(call, period):
        stop = threading.Event()

        def run():
            number = 0
            while not stop.wait(period):
                call(number := number + 1)

        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    return repeat
