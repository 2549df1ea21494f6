"""A device's clock, mapped to the host's `time.monotonic()`."""

import math

MAX_DRIFT = 250e-6  # more than any two crystals differ by


class DeviceClock:
    """Transport only ever adds delay, so the message that came soonest tells the offset best.

    The offset creeps upwards between such messages, which lets it follow a clock that runs slow.
    """

    def __init__(self) -> None:
        self._offset, self._observed, self._mapped = math.inf, -math.inf, -math.inf

    def observe(self, device_time: float, arrival: float) -> None:
        crept = self._offset + MAX_DRIFT * (arrival - self._observed)
        self._offset, self._observed = min(crept, arrival - device_time), arrival

    def lead(self, device_time: float, arrival: float) -> float:
        """How much sooner than was thought possible a message came."""
        return device_time + self._offset - arrival if math.isfinite(self._offset) else 0.0

    def host_time(self, device_time: float) -> float:
        """Give it device times in order. The answers rise strictly, even when the offset has just fallen."""
        self._mapped = max(device_time + self._offset, self._mapped + 1e-6)
        return self._mapped
