"""Serialised messages to objects with the fields of rclpy's, without ROS."""

import struct
from functools import cache
from typing import Any

import numpy as np
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from capsule_nav.bags.topics import Topic

UNREADABLE = (SerdeError, ValueError, LookupError, TypeError)  # what a message that is not as ours are can raise
AFTER_STAMP = 12  # bytes of encapsulation, seconds and nanoseconds
_STAMPS = struct.Struct(">iI"), struct.Struct("<iI")  # by the message's second byte


@cache
def message_types() -> Typestore:
    return get_typestore(Stores.ROS2_JAZZY)


def decoded(topic: Topic, data: bytes | memoryview) -> Any:
    return message_types().deserialize_cdr(data, topic.type)


def stamp_in(data: bytes) -> int:
    """That of a message that starts with its stamp; zero if it is too short."""
    if len(data) < AFTER_STAMP:
        return 0
    seconds, nanoseconds = _STAMPS[data[1] & 1].unpack_from(data, 4)
    return seconds * 10**9 + nanoseconds


class SensorDecoder:
    """For a topic whose messages mostly differ only in their stamp and their arrays of numbers.

    Most of the cost of decoding is in names and field lists. The arrays of a decoded message are views of its bytes,
    so while the rest stays the same, new bytes in the same place give the new message. Each call spoils the last one.
    """

    def __init__(self, topic: Topic) -> None:
        self._topic, self._buffer = topic, bytearray()
        self._message: Any = None
        self._constant: list[tuple[int, bytes]] = []

    def __call__(self, data: bytes) -> Any:
        if not (0 < len(data) == len(self._buffer) and all(data.startswith(part, at) for at, part in self._constant)):
            return self._decode(data)
        self._buffer[:] = data
        stamp = self._message.header.stamp
        stamp.sec, stamp.nanosec = divmod(stamp_in(data), 10**9)
        return self._message

    def _decode(self, data: bytes) -> Any:
        buffer = bytearray(data)
        message, everything = decoded(self._topic, memoryview(buffer)), np.frombuffer(buffer, np.uint8)
        views = [
            each
            for each in vars(message).values()
            if isinstance(each, np.ndarray) and np.shares_memory(each, everything)
        ]
        self._buffer, self._message, self._constant, end = buffer, message, [(0, data[:4])], AFTER_STAMP
        for start, size in sorted((view.ctypes.data - everything.ctypes.data, view.nbytes) for view in views):
            self._constant.append((end, data[end:start]))
            end = start + size
        self._constant.append((end, data[end:]))
        return message
