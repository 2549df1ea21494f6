"""Offline replay, of a stored bag and of that bag as other recorders would have left it."""

import json
import signal
import struct
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from capsule_nav.bags import contents, topics
from capsule_nav.bags.decoding import SensorDecoder, decoded, message_types, stamp_in
from capsule_nav.bags.manifest import manifest_text
from capsule_nav.bags.opening import Choices, RecordedScan
from capsule_nav.bags.replay import replay, steps
from capsule_nav.cli import app
from capsule_nav.errors import InputError
from capsule_nav.runs import folder, trajectory
from capsule_nav.runs.scoring import score
from capsule_nav.runs.trajectory import Outline, Trajectory

JOINTS, FIELD, CYCLE = (topic.full_name for topic in (topics.JOINTS, topics.FIELD, topics.CYCLE))
SECOND = 10**9


def command(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0
    return result


def estimates(path, **choices):
    """Rows of time and position, and the notes."""
    with RecordedScan(path, Choices(**choices)) as scan:
        return np.array([[step.capsule.time, *step.capsule.position] for step in steps(scan)]), scan.notes()


def stamped(data, stamp):
    return data[:4] + struct.pack("<iI", *divmod(stamp, SECOND)) + data[12:]


def later(records, by):
    """The raw sensors alone."""
    sensors = (record for record in records if record[0] in (JOINTS, FIELD))
    return [(name, kind, time + by, stamped(data, stamp_in(data) + by)) for name, kind, time, data in sensors]


def without(records, *left_out):
    return [record for record in records if record[0] not in [topic.full_name for topic in left_out]]


def latched(records):
    return [record for record in records if record[0].endswith(("/configuration", "/stomach"))]


def text_on(topic, text):
    message = message_types().types[topic.type](text)
    return topic.full_name, topic.type, SECOND, bytes(message_types().serialize_cdr(message, topic.type))


@pytest.fixture(scope="module", autouse=True)
def one_wall(old_bag):
    """All these bags have the same stomach."""
    with RecordedScan(old_bag, Choices()) as scan, pytest.MonkeyPatch.context() as patch:
        wall = scan.job.wall
        patch.setattr("capsule_nav.runs.job.build_wall", lambda stomach: wall)
        yield


@pytest.fixture(scope="module")
def replayed(tmp_path_factory, old_bag):
    out = tmp_path_factory.mktemp("replayed")
    return out, command("replay", old_bag, "--out", out)


@pytest.fixture(scope="module")
def plain(tmp_path_factory, write_bag, records):
    rows, notes = estimates(write_bag(tmp_path_factory.mktemp("plain") / "bag", records))
    assert (len(rows), notes) == (61, [])
    return rows


def test_a_cut_bag_of_version_1_gives_the_live_coverage_and_says_that_it_is_cut(replayed):
    out, result = replayed
    summary = folder.read_summary(out)
    assert summary["coverage_by_second"][:3] == pytest.approx([0.01172, 0.01243, 0.01395], abs=0.002)
    assert (summary["status"], summary["backend"], summary["capsule_columns"]) == ("interrupted", "replay", "estimate")
    assert summary["duration"] > 2.9
    assert summary["localization_error"] is None
    assert "is cut short" in result.stderr
    assert "is cut short" in (out / folder.REPORT).read_text("utf-8")


def test_another_process_without_ros_writes_the_same_files(replayed, old_bag, tmp_path):
    code = "import sys; sys.modules['rclpy'] = sys.modules['std_msgs'] = None; from capsule_nav.cli import main; main()"
    subprocess.run([sys.executable, "-c", code, "replay", old_bag, "--out", tmp_path], check=True)
    for name in (folder.SUMMARY, folder.TRAJECTORY):
        assert (tmp_path / name).read_text() == (replayed[0] / name).read_text()


def test_the_truth_shows_what_other_settings_do(old_bag, tmp_path):
    (tmp_path / "rig.yaml").write_text("disturbances: {position_noise: 3e-3}")
    command("replay", old_bag, "--truth", "--out", tmp_path / "a")
    command("replay", old_bag, "--truth", "--rig", tmp_path / "rig.yaml", "--out", tmp_path / "b")
    recorded, noisy = (folder.read_summary(tmp_path / name) for name in "ab")
    assert recorded["capsule_columns"] == "truth"
    assert recorded["coverage_by_second"][:3] == pytest.approx([0.01172, 0.01243, 0.01395], abs=1e-4)
    assert (
        2 * recorded["localization_error"] < 0.0005 and 2 * recorded["localization_error"] < noisy["localization_error"]
    )


def test_disorder_zero_stamps_and_repeats_change_nothing(tmp_path, write_bag, records, plain):
    places = np.arange(len(records)) + np.random.default_rng(0).uniform(0, 200, len(records))
    shuffled = [records[index] for index in np.argsort(places)]
    joint = next(record for record in records if record[0] == JOINTS)
    wild = [(*joint[:3], stamped(joint[3], stamp)) for stamp in (0, 0, 1_700_000_000 * SECOND)]
    rows, notes = estimates(write_bag(tmp_path / "bag", [*wild, joint, *shuffled]))
    np.testing.assert_array_equal(rows, plain)
    assert [note.split(" that ")[0] for note in notes] == [f"Left out of {JOINTS}: {count}" for count in (3, 1)]


def test_another_namespace_is_found_and_another_name_is_asked_for(tmp_path, write_bag, records, plain):
    moved = [("/ur/js" if name == JOINTS else name.replace("/capsule_nav", "/lab"), *rest) for name, *rest in records]
    bag = write_bag(tmp_path / "bag", moved, "SQLITE3")
    with pytest.raises(InputError, match=r"no message on /lab/joint_states .* /ur/js, give --remap joint_states:="):
        estimates(bag)
    np.testing.assert_array_equal(estimates(bag, remaps=["joint_states:=/ur/js"])[0], plain)
    for remap, cause in [("joint_state:=/a", "did you mean 'joint_states'"), ("status:=/a", "on /a"), ("a=b", "takes")]:
        with pytest.raises(InputError, match=cause):
            estimates(bag, remaps=[remap])


def test_two_raw_topics_on_the_system_clock_are_enough(tmp_path, write_bag, records, replayed, plain):
    bag, out, rig = (
        write_bag(tmp_path / "bag", later(records, 1_700_000_000 * SECOND)),
        tmp_path / "out",
        tmp_path / "r",
    )
    rig.write_text("medium: water")
    for options, cause in [([], "configuration .* --rig"), (["--rig", rig], "stomach .* --stomach")]:
        with pytest.raises(InputError, match=cause):
            command("replay", bag, "--out", out, *options)
    assert not out.exists()
    command("replay", bag, "--out", out, "--rig", rig, "--stomach", replayed[0] / folder.STOMACH)
    assert folder.read_summary(out)["status"] == "finished"
    np.testing.assert_allclose(Trajectory.read(out / folder.TRAJECTORY).position[-1], plain[-1, 1:], atol=2e-4)


def test_the_joints_give_the_cycles_once_the_recorded_ones_stop(tmp_path, write_bag, records, plain):
    rows, _ = estimates(write_bag(tmp_path / "bag", [each for each in records if each[0] != CYCLE or each[2] < 10.3e9]))
    np.testing.assert_allclose(rows[-15:], plain[-15:], atol=3e-4)


def test_a_second_scan_in_the_bag_is_left_out(tmp_path, write_bag, records, monkeypatch):
    monkeypatch.setattr(contents, "SORTED_AT_ONCE", 50)
    monkeypatch.setattr(contents, "LATE_IN_A_ROW", 50)
    rows, notes = estimates(write_bag(tmp_path / "bag", [*records, *later(records, 0), *later(records, 5 * SECOND)]))
    assert rows[-1, 0] <= 1.2
    assert "clock starts again" in notes[0]


def test_ctrl_c_leaves_a_run_folder_of_what_was_replayed(old_bag, tmp_path):
    with RecordedScan(old_bag, Choices()) as scan:
        assert not replay(scan, tmp_path, progress=lambda _, share: share > 0.1 and signal.raise_signal(signal.SIGINT))
    summary = folder.read_summary(tmp_path)
    assert summary["duration"] == pytest.approx(0.3, abs=0.03)
    assert "stopped early" in summary["notes"][-1]


def test_the_rig_must_fit_the_array(old_bag, tmp_path):
    (tmp_path / "rig.yaml").write_text("array: {rows: 4}")
    with pytest.raises(InputError, match="25 sensors, and the rig's array has 20"):
        command("replay", old_bag, "--rig", tmp_path / "rig.yaml", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_files_come_from_the_bag_and_never_from_the_path_that_it_names(tmp_path, write_bag, records, old_bag):
    file = tmp_path / "calibration.yaml"
    file.write_text("as recorded")
    with RecordedScan(old_bag, Choices()) as scan:
        job = replace(scan.job, rig=scan.job.rig.changed({"array": {"calibration": file}}), actual=scan.job.stomach)
    summary = {"format_version": 1, "configuration": job.rig.model_dump(mode="json")}
    rest = [text_on(topics.CONFIGURATION, json.dumps(summary)), *without(records, topics.CONFIGURATION)]
    alone = write_bag(tmp_path / "alone", [text_on(topics.MANIFEST, manifest_text(job)), *rest])
    file.write_text("changed since")
    with RecordedScan(alone, Choices(truth=True)) as scan:
        unpacked = scan.job.rig.array.calibration
        assert unpacked.read_text() == "as recorded"
        assert scan.job.actual.volume == pytest.approx(job.stomach.volume)
    assert not unpacked.exists()

    with pytest.raises(InputError, match=r"does not hold the file that array\.calibration names"):
        RecordedScan(write_bag(tmp_path / "bag", rest), Choices())
    (tmp_path / folder.CALIBRATION).write_text("the run folder's copy")
    with RecordedScan(tmp_path, Choices()) as scan:
        assert scan.job.rig.array.calibration.read_text() == "the run folder's copy"
    with pytest.raises(InputError, match="format version 3"):
        RecordedScan(write_bag(tmp_path / "new", [text_on(topics.MANIFEST, '{"format_version": 3}'), *rest]), Choices())


def test_a_replay_never_overwrites_its_own_bag(replayed, write_bag, records):
    bag = write_bag(replayed[0] / folder.BAG, records)
    with pytest.raises(InputError, match="holds the bag itself"):
        command("replay", bag, "--out", replayed[0], "--overwrite")
    assert (bag / "bag.mcap").exists()


def test_reading_a_longer_bag_takes_no_more_memory(tmp_path, write_bag, records, monkeypatch):
    monkeypatch.setattr(contents, "SORTED_AT_ONCE", 300)

    def peak(repeats):
        sensors = [record for repeat in range(repeats) for record in later(records, repeat * 1_400_000_000)]
        with RecordedScan(write_bag(tmp_path / str(repeats), latched(records) + sensors, "SQLITE3"), Choices()) as scan:
            tracemalloc.start()
            assert sum(1 for _ in scan.cycles()) >= 70 * repeats
            most = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return most

    assert peak(10) < 1.3 * peak(1)


def test_the_quick_decoder_agrees_with_the_library(records):
    joints = [data for name, _, _, data in records if name == JOINTS][-4:]
    joints[2] = joints[2].replace(b"wrist_1", b"wrist_9")
    quick = SensorDecoder(topics.JOINTS)
    for data in joints:
        ours, theirs = quick(data), decoded(topics.JOINTS, data)
        assert (ours.header, ours.name, ours.position.tolist()) == (
            theirs.header,
            theirs.name,
            theirs.position.tolist(),
        )


def test_scoring_in_pieces_is_scoring_whole_and_a_gap_shows_nothing(replayed, monkeypatch, tmp_path):
    job, file = folder.read_job(replayed[0]), replayed[0] / folder.TRAJECTORY
    monkeypatch.setattr(trajectory, "OUTLINE_ROWS", 20)
    monkeypatch.setattr(trajectory, "PIECE_ROWS", trajectory.SHARED_ROWS + 11)
    lines = file.read_text().splitlines(keepends=True)
    (tmp_path / "gap.csv").write_text("".join(lines[:200] + lines[-3:]))
    flights = Trajectory.read(file), Outline.read(file), Trajectory.read(tmp_path / "gap.csv")
    whole, pieces, gap = (score(job.rig, job.stomach, job.wall, flight) for flight in flights)
    assert len(flights[1].time) <= 21 and len(list(flights[1].pieces())) > 1
    np.testing.assert_array_equal(pieces.seen_at, whole.seen_at)
    assert (pieces.margins, pieces.figures) == (whole.margins, pytest.approx(whole.figures))
    assert ((whole.seen_at > 2.0) & (whole.seen_at < 2.9)).any()
    assert not ((gap.seen_at > 2.0) & (gap.seen_at < 2.9)).any()
