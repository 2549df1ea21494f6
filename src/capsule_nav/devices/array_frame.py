"""The array's serial frame, as docs/devices.md defines it and firmware/array_frame.c writes it."""

import struct
import zlib
from dataclasses import dataclass

import numpy as np

from capsule_nav.devices.faults import DeviceFault
from capsule_nav.vectors import Array

SYNC, VERSION = b"\xa5\x5a", 1
HEADER = struct.Struct("<2sHHHHI")  # sync, version, sensors, counts per gauss, counter, microseconds
HEADER_BYTES = HEADER.size + 2  # with its own check, so that a chance sync word holds nothing up
SAMPLE = np.dtype([("counts", "<i2", 3), ("age", "<u2")])
MAX_SENSORS, OLDEST = 256, 0xFFFF
COUNTER_WRAP, TIME_WRAP = 2**16, 2**32
GAUSS = 1e-4


@dataclass(frozen=True, slots=True)
class WireFrame:
    counter: int
    microseconds: int
    counts_per_gauss: int
    counts: Array  # (sensors, 3)
    ages: Array  # (sensors,) in microseconds


def frame_bytes(sensors: int) -> int:
    return HEADER_BYTES + sensors * SAMPLE.itemsize + 4


def encode(frame: WireFrame, version: int = VERSION) -> bytes:
    samples = np.empty(len(frame.ages), SAMPLE)
    samples["counts"], samples["age"] = frame.counts, np.minimum(frame.ages, OLDEST)
    counter, microseconds = frame.counter % COUNTER_WRAP, frame.microseconds % TIME_WRAP
    header = HEADER.pack(SYNC, version, len(samples), frame.counts_per_gauss, counter, microseconds)
    body = header + _crc(header)[:2] + samples.tobytes()
    return body + _crc(body)


def _crc(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


class FrameParser:
    """Finds the frames in a stream of bytes, wherever it starts and however it is cut up or damaged."""

    def __init__(self) -> None:
        self.skipped_bytes = 0
        self._pending = b""
        self._foreign: int | None = None

    def feed(self, data: bytes) -> list[WireFrame]:
        data, frames, start, used = self._pending + data, [], 0, 0
        while (found := data.find(SYNC, start)) >= 0:
            start = found
            size = self._size(data[start : start + HEADER_BYTES])
            if start + size > len(data):
                break
            body = data[start : start + max(size - 4, 0)]
            if size and _crc(body) == data[start + size - 4 : start + size]:
                _, _, _, scale, counter, microseconds = HEADER.unpack_from(body)
                samples = np.frombuffer(body, SAMPLE, offset=HEADER_BYTES)
                frames.append(WireFrame(counter, microseconds, scale, samples["counts"], samples["age"]))
                start, used, self._foreign = start + size, used + size, None
            else:
                start += 1
        else:
            start = max(start, len(data) - data.endswith(SYNC[:1]))
        self.skipped_bytes += start - used
        self._pending = data[start:]
        return frames

    def _size(self, header: bytes) -> int:
        """How many bytes are needed to judge the frame that starts so; 0 if it is none."""
        if len(header) < HEADER_BYTES:
            return HEADER_BYTES
        if _crc(header[:-2])[:2] != header[-2:]:
            return 0
        _, version, sensors, *_ = HEADER.unpack_from(header)
        if version == VERSION:
            return frame_bytes(sensors) if 0 < sensors <= MAX_SENSORS else 0
        if version == self._foreign:  # once could be chance
            raise DeviceFault("array-version", f"the array sends frames of version {version}; this reads {VERSION}")
        self._foreign = version
        return 0
