"""Writes a rosbag2 in MCAP that outlives its recorder, and never holds that recorder up."""

import math
import shutil
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.rosbag2.metadata import parse_qos

from capsule_nav.bags.decoding import message_types
from capsule_nav.bags.readers import EPOCH
from capsule_nav.bags.storage import METADATA, Storage, Stream
from capsule_nav.bags.topics import Topic
from capsule_nav.errors import InputError

# Messages reach the file at least this often, both on the wall clock and on the scan's, which may run faster.
FLUSH_SECONDS = 0.25
BACKLOG_BYTES = 128 * 2**20  # waiting for a slow disk; images may take up half of it


class Recording:
    """Call it with each serialised message. That never raises and never waits for the disk. Use it in a `with`."""

    def __init__(self, path: Path, topics: Iterable[Topic]) -> None:
        self._error: str | None = None
        self._dropped, self._newest, self._flushed_at = 0, EPOCH, -math.inf
        self._waiting: deque[tuple[Topic, int, bytes]] = deque()
        self._bytes_in, self._bytes_out = 0, 0  # each is changed by one thread only
        self._wake, self._closing = threading.Event(), False
        self._thread = threading.Thread(target=self._keep_writing, args=(path, list(topics)), daemon=True)
        self._thread.start()

    @property
    def trouble(self) -> str | None:
        """Why the bag is incomplete, if it is."""
        if self._error:
            return f"The bag ends early: {self._error}."
        return "The bag has gaps: its disk was too slow." if self._dropped else None

    def __call__(self, topic: Topic, stamp: int | None, data: bytes) -> None:
        """A message is logged at its stamp, or else at the newest so far."""
        if self._error:
            return
        room = BACKLOG_BYTES // 2 if topic.type.endswith("Image") else BACKLOG_BYTES
        if self._bytes_in - self._bytes_out > room:
            self._dropped += 1
            return
        self._newest = max(self._newest, stamp or 0)
        self._bytes_in += len(data)
        self._waiting.append((topic, stamp or self._newest, data))
        if self._newest - self._flushed_at >= FLUSH_SECONDS * 1e9:
            self._flushed_at = self._newest
            self._wake.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._wake.set()
        self._thread.join()

    def _keep_writing(self, path: Path, topics: list[Topic]) -> None:
        try:
            with _writer(path) as writer:
                connections = {topic: _connect(writer, topic.full_name, topic.type, [_qos(topic)]) for topic in topics}
                while self._waiting or not self._closing:
                    self._wake.wait(FLUSH_SECONDS)
                    self._wake.clear()
                    while self._waiting:
                        self._write_some(writer, connections)
        except Exception as error:  # whatever it is, the scan matters more than its bag
            self._error = getattr(error, "strerror", None) or repr(error)
            self._waiting.clear()

    def _write_some(self, writer: Writer, connections: dict[Topic, Connection]) -> None:
        for _ in range(len(self._waiting)):
            topic, time, data = self._waiting.popleft()
            writer.write(connections[topic], time, data)
            self._bytes_out += len(data)
        # rosbags itself would wait until it has a megabyte.
        storage: Any = writer.storage
        if storage.chunk.msgs:
            storage.close_chunk()
        storage.bio.flush()


def repair(path: Path) -> bool:
    """Gives a bag whose `Recording` was cut off the index and metadata that other tools need. Returns if it is whole.

    It needs room for a copy. If it fails, the bag stays as it was, and can still be replayed.
    """
    if (path / METADATA).exists():
        return True
    workshop = path / ".repair"
    shutil.rmtree(workshop, ignore_errors=True)
    with suppress(OSError, InputError):
        with Storage(path) as storage, _writer(workshop / path.name) as writer:
            connections: dict[Stream, Connection] = {}
            for stream, time, data in storage.records():
                if stream not in connections:
                    connections[stream] = _connect(writer, stream.name, stream.type, parse_qos(stream.qos))
                writer.write(connections[stream], time, data)
        for name in (f"{path.name}.mcap", METADATA):
            (workshop / path.name / name).replace(path / name)
    shutil.rmtree(workshop, ignore_errors=True)
    return (path / METADATA).exists()


def _writer(path: Path) -> Writer:
    return Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)


def _connect(writer: Writer, name: str, kind: str, qos: list[Qos]) -> Connection:
    return writer.add_connection(name, kind, typestore=message_types(), offered_qos_profiles=qos)


def _qos(topic: Topic) -> Qos:
    unset = QosTime(0, 0)
    return Qos(
        history=QosHistory.KEEP_LAST,
        depth=topic.depth,
        reliability=QosReliability.RELIABLE,
        durability=QosDurability.TRANSIENT_LOCAL if topic.latched else QosDurability.VOLATILE,
        deadline=unset,
        lifespan=unset,
        liveliness=QosLiveliness.AUTOMATIC,
        liveliness_lease_duration=unset,
        avoid_ros_namespace_conventions=False,
    )
