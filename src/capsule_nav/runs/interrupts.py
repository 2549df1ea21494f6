"""Ctrl-C and SIGTERM. A KeyboardInterrupt while Numba returns a named tuple crashes the process."""

import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

SIGNALS = signal.SIGINT, signal.SIGTERM
_BUILDING_A_RESULT = ("numba.core.serialize", "namedtuple_")  # the modules of the Python that a kernel's return runs
_RETRY = 0.001  # s


def interrupt_safely() -> None:
    """From now on both signals raise KeyboardInterrupt, as soon as no kernel is returning."""
    for number in SIGNALS:
        signal.signal(number, _interrupt)


@contextmanager
def noted_interrupts() -> Iterator[list[int]]:
    """Both signals only add to the list, so that a second one cannot cut the cleaning up short."""
    noted: list[int] = []
    handlers = [signal.signal(number, lambda number, _: noted.append(number)) for number in SIGNALS]
    try:
        yield noted
    finally:
        for number, handler in zip(SIGNALS, handlers, strict=True):
            signal.signal(number, handler)


def _interrupt(_number: int, frame: FrameType | None) -> None:
    modules = (caller.f_globals.get("__name__", "") for caller, _ in traceback.walk_stack(frame))
    if not any(module.startswith(_BUILDING_A_RESULT) for module in modules):
        raise KeyboardInterrupt
    signal.signal(signal.SIGALRM, _interrupt)
    signal.setitimer(signal.ITIMER_REAL, _RETRY)
