"""Ctrl-C as a request. A KeyboardInterrupt while Numba returns a named tuple crashes the process."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def noted_interrupts() -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM only add to the list, so that a second one cannot cut the cleaning up short."""
    noted: list[int] = []
    numbers = signal.SIGINT, signal.SIGTERM
    handlers = [signal.signal(number, lambda number, _: noted.append(number)) for number in numbers]
    try:
        yield noted
    finally:
        for number, handler in zip(numbers, handlers, strict=True):
            signal.signal(number, handler)
