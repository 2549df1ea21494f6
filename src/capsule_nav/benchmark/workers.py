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
    work: Callable[[Task], Result], tasks: Sequence[Task], count: int, attempts: int, died: Result
) -> Generator[tuple[Task, Result], None, None]:
    """Yields tasks as they end, with `died` for one that no worker survived. Closing the generator kills them."""
    context, waiting = multiprocessing.get_context("spawn"), deque((task, attempts) for task in tasks)
    busy: dict[Any, tuple[Task, int]] = {}
    workers = []

    def assign(pipe: Connection) -> None:
        busy[pipe] = waiting.popleft()
        with suppress(ConnectionError):  # a dead worker shows when its answer is read
            pipe.send(busy[pipe][0])

    try:
        while waiting or busy:
            while waiting and len(busy) < count:
                ours, theirs = context.Pipe()
                worker = context.Process(target=_serve, args=(work, theirs), daemon=True)
                worker.start()
                workers.append(worker)
                theirs.close()
                assign(ours)
            pipe: Any = wait(list(busy))[0]
            task, left = busy.pop(pipe)
            try:
                result = pipe.recv()
            except (EOFError, OSError):
                if left > 1:
                    waiting.append((task, left - 1))
                else:
                    yield task, died
                continue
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
