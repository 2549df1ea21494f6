from pathlib import Path

import pytest
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from capsule_nav.bags.decoding import message_types
from capsule_nav.bags.storage import Storage


@pytest.fixture(scope="session")
def old_bag():
    """The first 3 s of a bag of format version 1, cut in the middle of a chunk. The stomach is a generated one."""
    return Path(__file__).with_name("version_1_cut_short.mcap.zstd")


@pytest.fixture(scope="session")
def records(old_bag):
    """Its first 1.2 s, as (topic, type, time, data)."""
    with Storage(old_bag) as storage:
        return [(each.name, each.type, time, data) for each, time, data in storage.records() if time <= 11.2e9]


@pytest.fixture(scope="session")
def write_bag():
    def write(path, records, storage="MCAP", compression="NONE", parts=1):
        """Several parts are named as `ros2 bag record` names them, and have no metadata."""
        if parts > 1:
            path.mkdir()
            for number in range(parts):
                piece = records[number * len(records) // parts : (number + 1) * len(records) // parts]
                part = write(path.with_name(f"{path.name}_{number}"), piece, storage, compression)
                (file,) = part.glob(f"{part.name}.*")
                file.rename(path / file.name)
            return path
        writer, connections = Writer(path, version=8, storage_plugin=StoragePlugin[storage]), {}
        writer.set_compression(CompressionMode[compression], CompressionFormat.ZSTD)
        with writer:
            for name, kind, time, data in records:
                if name not in connections:
                    connections[name] = writer.add_connection(name, kind, typestore=message_types())
                writer.write(connections[name], time, data)
        return path

    return write
