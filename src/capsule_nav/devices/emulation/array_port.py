"""The array's firmware, on a pseudo-terminal."""

import os
import tty
from contextlib import suppress
from pathlib import Path

import numpy as np

from capsule_nav.devices.array_frame import GAUSS, TIME_WRAP, WireFrame, encode
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArrayFrame

FIRST_MICROSECOND = TIME_WRAP - 20_000_000  # so that every scan meets the wrap-around
DAMAGED_SHARE = 0.1


class ArrayPort:
    def __init__(self, rig: Rig, path: Path, rng: np.random.Generator) -> None:
        """`path` leads to the terminal only while it is ours, since its number is soon given to another."""
        self.path, self.noisy = path, False
        self._rng, self._rate = rng, rig.array.rate
        self._first: float | None = None
        self._counts_per_gauss = min(round(GAUSS / rig.array.resolution), 0xFFFF)
        self._ends: tuple[int, ...] = os.openpty()
        tty.setraw(self._ends[1])
        os.set_blocking(self._ends[0], False)
        path.symlink_to(os.ttyname(self._ends[1]))

    def send(self, frame: ArrayFrame) -> None:
        self._first = frame.time if self._first is None else self._first
        counter = round((frame.time - self._first) * self._rate)  # which counts the frames that the twin dropped
        counts = np.rint(frame.field * (self._counts_per_gauss / GAUSS)).clip(-32768, 32767)
        microseconds = FIRST_MICROSECOND + round(frame.time * 1e6)
        data = encode(WireFrame(counter, microseconds, self._counts_per_gauss, counts, np.rint(frame.age * 1e6)))
        if self.noisy and self._rng.random() < DAMAGED_SHARE:
            start, lost, added = self._rng.integers([len(data), 20, 20])
            data = data[:start] + self._rng.bytes(int(added) + 1) + data[start + lost :]
        self.write(data)

    def write(self, data: bytes) -> None:
        with suppress(BlockingIOError):  # nobody is reading
            if self._ends:
                os.write(self._ends[0], data)

    def close(self) -> None:
        """As if unplugged."""
        self.path.unlink(missing_ok=True)
        for end in self._ends:
            os.close(end)
        self._ends = ()
