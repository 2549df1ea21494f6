"""What the three reading drivers share: a thread that drains the device, and a fault that latches."""

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from typing import Generic, Self, TypeVar

from capsule_nav.devices.faults import DeviceFault

Reading = TypeVar("Reading")

SETTLING = 0.25  # of readings thrown away at the start, while buffers empty and the clock's offset is found
FIRST_READING = 3.0
CLOSING = 1.5


class Feed(ABC, Generic[Reading]):
    def __init__(self, kept: int) -> None:
        self._readings: deque[Reading] = deque(maxlen=kept)
        self._changed = threading.Condition()
        self._fault: DeviceFault | None = None
        self._closing, self._settled = False, False
        self._thread = threading.Thread(target=self._drain, name=type(self).__name__, daemon=True)

    @abstractmethod
    def _poll(self) -> None:
        """Wait briefly for the device, and `_deliver` what it has, or raise a DeviceFault."""

    @abstractmethod
    def _release(self) -> None:
        """Let go of the device."""

    def check(self) -> None:
        """Raises the fault, if there has ever been one."""
        if self._fault:
            raise DeviceFault(self._fault.name, self._fault.advice)

    def close(self) -> None:
        self._closing = True
        self._thread.join(CLOSING)  # a library may block for good on a dead link

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, silence: DeviceFault) -> None:
        self._thread.start()
        try:
            if not self._take(FIRST_READING):
                raise silence
            time.sleep(SETTLING)
            self._take(0.0)
        except BaseException:
            self.close()
            raise
        self._settled = True

    def _deliver(self, readings: Iterable[Reading]) -> None:
        with self._changed:
            self._readings.extend(readings)
            self._changed.notify_all()

    def _take(self, timeout: float) -> list[Reading]:
        with self._changed:
            self._changed.wait_for(lambda: self._readings or self._fault, timeout)
            self.check()
            readings = list(self._readings)
            self._readings.clear()
        return readings

    def _drain(self) -> None:
        fault = DeviceFault("device-closed", f"{self._thread.name} has been closed")
        try:
            while not self._closing:
                self._poll()
        except DeviceFault as error:
            fault = error
        except Exception as error:
            fault = DeviceFault("driver-error", f"{self._thread.name} failed: {error!r}")
        with self._changed:
            self._fault = self._fault or fault
            self._changed.notify_all()
        self._release()
