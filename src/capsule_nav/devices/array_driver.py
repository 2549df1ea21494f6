"""The magnetometer array, through pyserial."""

import errno
import math
import time
from dataclasses import dataclass

import serial

from capsule_nav.devices.array_frame import COUNTER_WRAP, GAUSS, TIME_WRAP, FrameParser, WireFrame
from capsule_nav.devices.clock import DeviceClock
from capsule_nav.devices.faults import DeviceFault
from capsule_nav.devices.feed import Feed
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArrayFrame

WAIT = 0.01
CLOCK_JUMP = 0.25
OPEN_ADVICE = {
    errno.ENOENT: "does not exist; plug the array in, install the udev rule, or set devices.serial_port",
    errno.EACCES: "may not be opened; join the group dialout and log in again",
    errno.EAGAIN: "is held by another program; close it",
    errno.EBUSY: "is held by another program; close it, and keep ModemManager away with the udev rule",
}


@dataclass
class LineStatistics:
    frames: int = 0
    lost_frames: int = 0  # by the counter
    skipped_bytes: int = 0


class ArrayDriver(Feed[ArrayFrame]):
    def __init__(self, rig: Rig) -> None:
        super().__init__(kept=1024)
        self.statistics = LineStatistics()
        self.received_at = -math.inf  # when the newest frame's bytes came
        self._array, self._name = rig.array, rig.devices.serial_port
        self._stale_after = max(rig.safety.stale_after, 2 / rig.array.rate)
        self._parser, self._clock = FrameParser(), DeviceClock()
        self._last: WireFrame | None = None
        self._device_time, self._newest = 0.0, math.inf
        try:
            self._port = serial.Serial(self._name, rig.devices.serial_baud, timeout=WAIT, exclusive=True)
        except (OSError, ValueError) as error:
            advice = OPEN_ADVICE.get(getattr(error, "errno", 0), f"cannot be opened as a serial port: {error}")
            raise DeviceFault("serial-unavailable", f"{self._name} {advice}") from error
        self._start(DeviceFault("serial-loss", f"{self._name} sends no frames; check the firmware and serial_baud"))

    def read(self, timeout: float = 0.0) -> list[ArrayFrame]:
        """Every frame since the last call, oldest first and on the host's clock. Waits up to `timeout` for one."""
        return self._take(timeout)

    def _poll(self) -> None:
        asked = time.monotonic()
        try:
            data = self._port.read(1)
            data += self._port.read(self._port.in_waiting)
        except OSError as error:
            advice = f"{self._name} was unplugged, or another program is reading it; check the cable"
            raise DeviceFault("serial-loss", advice) from error
        arrival, skipped = time.monotonic(), self._parser.skipped_bytes
        timed = [(frame, self._device_time) for frame in self._parser.feed(data) if self._advance(frame, arrival)]
        self.statistics.skipped_bytes += (self._parser.skipped_bytes - skipped) * self._settled
        if timed:
            self._clock.observe(self._device_time, arrival)
            frames = [self._in_si(frame, self._clock.host_time(device_time)) for frame, device_time in timed]
            self._newest, self.received_at = frames[-1].time, arrival
            self._deliver(frames)
        # A full read may be a backlog that built up while this process was held up.
        if self._settled and len(data) < 2048 and asked - self._newest > self._stale_after:
            advice = f"no fresh frame from {self._name} for {self._stale_after * 1e3:.0f} ms; check the cable and power"
            raise DeviceFault("serial-loss", advice)

    def _advance(self, frame: WireFrame, arrival: float) -> bool:
        """Move the device's time on to this frame's, across any wrap-around. False for a repeat."""
        last, self._last = self._last, frame
        if last is None:
            return True
        step = (frame.microseconds - last.microseconds) % TIME_WRAP
        self._device_time += step * 1e-6
        if self._settled and step:
            if self._clock.lead(self._device_time, arrival) > CLOCK_JUMP:
                raise DeviceFault("array-reset", "the array's clock jumped, so it has restarted; check its power")
            self.statistics.frames += 1
            self.statistics.lost_frames += (frame.counter - last.counter - 1) % COUNTER_WRAP
        return step > 0

    def _in_si(self, frame: WireFrame, host_time: float) -> ArrayFrame:
        array = self._array
        if len(frame.ages) != array.count:
            raise DeviceFault("array-mismatch", f"the array has {len(frame.ages)} sensors, but the rig {array.count}")
        if not math.isclose(frame.counts_per_gauss * array.resolution, GAUSS, rel_tol=0.02):
            raise DeviceFault(
                "array-mismatch",
                f"the array has {frame.counts_per_gauss} counts per gauss, but array.resolution means "
                f"{GAUSS / array.resolution:.0f}; make it and array.full_scale match the firmware's range",
            )
        return ArrayFrame(host_time, frame.counts * (GAUSS / frame.counts_per_gauss), frame.ages * 1e-6)

    def _release(self) -> None:
        self._port.close()
