"""The recorder's bag, when the recorder is killed and when its disk is full or slow."""

import multiprocessing
import os
import resource
import shutil
import signal
import threading
import time

import pytest
from mcap.reader import make_reader
from rosbags.interfaces import QosDurability
from rosbags.rosbag2 import Reader, Writer

from capsule_nav.bags import recording, topics
from capsule_nav.bags.recording import Recording, repair
from capsule_nav.bags.storage import Storage

TOPICS = [topics.CONFIGURATION, topics.JOINTS, topics.IMAGE]
MESSAGE = b"\0\1" + bytes(998)


def record(bag, count, topic=topics.JOINTS):
    for number in range(count):
        bag(topic, 10**10 + number * 10**7, MESSAGE)


def held(path):
    with Storage(path) as storage:
        return sum(1 for _ in storage.records())


def checked_by_both_libraries(path):
    with (path / "bag.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        count = sum(1 for _ in reader.iter_messages())
        assert reader.get_summary().statistics.message_count == count
    with Reader(path) as reader:
        assert sum(1 for _ in reader.messages()) == reader.message_count == count
    return count


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_messages_reach_the_file_unasked_and_repair_makes_a_killed_bag_whole(tmp_path):
    with Recording(tmp_path / "bag", TOPICS) as bag:
        bag(topics.CONFIGURATION, None, MESSAGE)
        record(bag, 10)
        wait_until(lambda: (tmp_path / "bag/bag.mcap").exists() and held(tmp_path / "bag") == 11)
        killed = shutil.copytree(tmp_path / "bag", tmp_path / "killed/bag")
    assert bag.trouble is None
    assert checked_by_both_libraries(tmp_path / "bag") == 11

    assert repair(killed)
    assert checked_by_both_libraries(killed) == 11
    assert sorted(file.name for file in killed.iterdir()) == ["bag.mcap", "metadata.yaml"]
    with Reader(killed) as reader:
        (qos,) = reader.topics[topics.CONFIGURATION.full_name].connections[0].ext.offered_qos_profiles
    assert qos.durability == QosDurability.TRANSIENT_LOCAL


def fill_the_disk(path):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
    with Recording(path, TOPICS) as bag:
        record(bag, 400)
        wait_until(lambda: bag.trouble)
        record(bag, 10)
    assert bag.trouble == f"The bag ends early: {os.strerror(27)}."
    assert not repair(path)


def test_a_full_disk_raises_nothing_and_keeps_what_fitted(tmp_path):
    process = multiprocessing.get_context("fork").Process(target=fill_the_disk, args=[tmp_path / "bag"])
    process.start()
    process.join()
    assert process.exitcode == 0
    assert [file.name for file in (tmp_path / "bag").iterdir()] == ["bag.mcap"]
    assert held(tmp_path / "bag") == pytest.approx(190, abs=10)
    assert repair(tmp_path / "bag")
    assert checked_by_both_libraries(tmp_path / "bag") == pytest.approx(190, abs=10)


def test_a_stuck_disk_holds_nothing_up_and_costs_images_first(tmp_path, monkeypatch):
    unstuck, write = threading.Event(), Writer.write
    monkeypatch.setattr(Writer, "write", lambda *arguments: unstuck.wait(120) and write(*arguments))
    monkeypatch.setattr(recording, "BACKLOG_BYTES", 100 * len(MESSAGE))
    with Recording(tmp_path / "bag", TOPICS) as bag:
        record(bag, 200, topics.IMAGE)
        record(bag, 40)
        unstuck.set()
    assert "too slow" in bag.trouble
    with Reader(tmp_path / "bag") as reader:
        assert [reader.topics[topic.full_name].msgcount for topic in TOPICS] == [0, 40, 51]
