"""Planning that goes on beside the control loop, and takes effect after a delay."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


class Background:
    """One task at a time. In simulated time its result is waited for when it falls due, so that a seed repeats."""

    def __init__(self, real_time: bool) -> None:
        self._real_time, self._worker = real_time, ThreadPoolExecutor(1)
        self._task: tuple[Future[tuple[Any, float]], Callable[[Any], None], float, float] | None = None
        self.longest = 0.0  # on the wall clock
        self.late = 0  # tasks that took longer than their delay

    @property
    def busy(self) -> bool:
        return self._task is not None

    def start(self, work: Callable[[], Result], then: Callable[[Result], None], now: float, delay: float) -> None:
        self._task = self._worker.submit(timed, work), then, now + delay, delay

    def collect(self, now: float) -> None:
        if self._task is None:
            return
        future, then, due, delay = self._task
        if now >= due and (future.done() or not self._real_time):
            (result, seconds), self._task = future.result(), None
            self.longest, self.late = max(self.longest, seconds), self.late + (seconds > delay)
            then(result)

    def drop(self) -> None:
        self._task = None

    def close(self) -> None:
        self._worker.shutdown()


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began
