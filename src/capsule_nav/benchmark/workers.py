"""Worker processes that last for many tasks, and never outlive their parent.

The standard library's pools will not do: when a worker dies, on a file that exhausts memory say, one hangs and the
other fails every task.
"""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


def in_workers(
    work: Callable[[Task], Result], tasks: Sequence[Task], jobs: int
) -> Generator[tuple[Task, Result | None], None, None]:
    """Yields tasks as they end, with None for one whose worker died. Closing the generator kills the workers."""
    context, waiting = multiprocessing.get_context("spawn"), deque(tasks)
    busy: dict[Any, Task] = {}
    workers = []

    def assign(pipe: Connection) -> None:
        busy[pipe] = waiting.popleft()
        with suppress(ConnectionError):  # a dead worker shows when its answer is read
            pipe.send(busy[pipe])

    try:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                ours, theirs = context.Pipe()
                worker = context.Process(target=_serve, args=(work, theirs), daemon=True)
                worker.start()
                workers.append(worker)
                theirs.close()
                assign(ours)
            pipe: Any = wait(list(busy))[0]
            task, result = busy.pop(pipe), None
            with suppress(EOFError, ConnectionError):
                result = pipe.recv()
                if waiting:
                    assign(pipe)
            yield task, result
    finally:
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.join()


def _serve(work: Callable[[Any], Any], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and is the parent's to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(work(pipe.recv()))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
