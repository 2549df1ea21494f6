"""Writes serialised messages to a rosbag2 in MCAP."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from capsule_nav.nodes.messages import EPOCH
from capsule_nav.nodes.port import Tap
from capsule_nav.nodes.table import Topic


@contextmanager
def open_bag(path: Path, topics: Iterable[Topic]) -> Iterator[Tap]:
    """A message is logged at its stamp, or else at the newest so far. The bag is closed properly after an error too."""
    store, newest = get_typestore(Stores.ROS2_JAZZY), EPOCH
    writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)
    writer.open()
    connections = {
        topic: writer.add_connection(topic.full_name, topic.type, typestore=store, offered_qos_profiles=[_qos(topic)])
        for topic in topics
    }

    def write(topic: Topic, stamp: int | None, data: bytes) -> None:
        nonlocal newest
        newest = max(newest, stamp or 0)
        writer.write(connections[topic], stamp or newest, data)

    try:
        yield write
    finally:
        writer.close()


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
