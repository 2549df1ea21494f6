"""Bags as other recorders store them, and as they are left by a kill or a bad copy."""

import shutil
import sqlite3

import numpy as np
import pytest

from capsule_nav.bags.storage import Storage
from capsule_nav.errors import InputError


def read(path):
    with Storage(path) as storage:
        return [(each.name, each.type, time, data) for each, time, data in storage.records()], storage.damage


@pytest.fixture(scope="module")
def some(records):
    return records[:400]


@pytest.mark.parametrize(
    ("storage", "compression", "parts"),
    [
        ("MCAP", "STORAGE", 1),
        ("MCAP", "MESSAGE", 1),
        ("MCAP", "FILE", 12),
        ("SQLITE3", "NONE", 1),
        ("SQLITE3", "MESSAGE", 2),
        ("SQLITE3", "FILE", 2),
    ],
)
def test_every_storage_gives_the_same_messages(tmp_path, write_bag, some, storage, compression, parts):
    bag = write_bag(tmp_path / "bag", some, storage, compression, parts).rename(tmp_path / "Prüfung #1?")
    (bag / "._bag_0.mcap").write_bytes(b"Finder's notes")
    before = set(bag.iterdir())
    assert read(bag) == (some, {})
    assert set(bag.iterdir()) == before


@pytest.mark.parametrize(("storage", "name"), [("MCAP", "bag.mcap"), ("SQLITE3", "bag.db3")])
def test_a_file_cut_anywhere_gives_its_beginning_and_says_so(tmp_path, write_bag, some, storage, name):
    small = [record for record in some if len(record[3]) < 2000]
    file = write_bag(tmp_path / "bag", small, storage) / name
    whole, counts = file.read_bytes(), []
    for size in np.linspace(0, len(whole) - 4097, 30).astype(int):
        file.write_bytes(whole[:size])
        kept, damage = read(file)
        assert kept == small[: len(kept)]
        assert name in damage or kept == small
        counts.append(len(kept))
    assert counts == sorted(counts)
    assert 0.3 * len(small) < counts[15] < 0.7 * len(small)


def test_a_missing_part_is_named(tmp_path, write_bag, some):
    bag = write_bag(tmp_path / "bag", some, parts=3)
    (bag / "metadata.yaml").write_text("rosbag2_bagfile_information: {relative_file_paths: [bag_0.mcap, bag_1.mcap]}")
    (bag / "bag_1.mcap").unlink()
    assert read(bag) == (some[:133] + some[266:], {"bag_1.mcap": "is missing"})


def test_a_killed_sqlite_recorder_has_its_last_messages_in_the_log(tmp_path, write_bag, some):
    database = sqlite3.connect(write_bag(tmp_path / "bag", some, "SQLITE3") / "bag.db3", isolation_level=None)
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, 5, x'0001')")
    killed = shutil.copytree(tmp_path / "bag", tmp_path / "killed")
    database.close()
    assert read(killed)[0] == [*some, (*some[0][:2], 5, b"\0\1")]


@pytest.mark.parametrize(("name", "cause"), [("absent", "No such file"), ("", "not a rosbag2"), ("a.bag", "not a")])
def test_what_is_no_bag_is_refused(tmp_path, name, cause):
    (tmp_path / "a.bag").write_text("#ROSBAG V2.0")
    with pytest.raises(InputError, match=cause):
        Storage(tmp_path / name)


@pytest.mark.parametrize("compression", ["STORAGE", "MESSAGE"])
def test_what_unpacks_beyond_the_limit_is_not_unpacked(tmp_path, write_bag, some, monkeypatch, compression):
    bag = write_bag(tmp_path / "bag", [(*some[0][:3], bytes(2**21))], "MCAP", compression)
    monkeypatch.setattr("capsule_nav.bags.storage._LARGEST_RECORD", 2**20)
    messages, damage = read(bag)
    assert not messages and "damaged" in damage["bag.mcap"]
