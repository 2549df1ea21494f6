import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_nav.devices.array_frame import SYNC, FrameParser, WireFrame, encode, frame_bytes
from capsule_nav.devices.clock import DeviceClock
from capsule_nav.devices.faults import DeviceFault

FIRMWARE = Path(__file__).parents[2] / "firmware"


def wire_frame(counter, sensors=25):
    rng = np.random.default_rng(counter)
    counts, ages = rng.integers(-32768, 32768, (sensors, 3)), rng.integers(0, 65536, sensors)
    counts[0] = np.frombuffer(SYNC * 3, "<i2")
    return WireFrame(counter, int(rng.integers(2**32)), 2281, counts, ages)


def plain(frames):
    return [(f.counter, f.microseconds, f.counts_per_gauss, f.counts.tolist(), f.ages.tolist()) for f in frames]


def test_the_documented_example():
    frame = WireFrame(7, 1_000_000, 2281, np.array([[1, -2, 300]]), np.array([500]))
    assert encode(frame).hex(" ") in (FIRMWARE.parent / "docs" / "devices.md").read_text()


def test_it_starts_from_any_byte():
    frames = [wire_frame(counter) for counter in range(3)]
    stream = b"".join(map(encode, frames))
    for start in range(1, frame_bytes(25) + 1):
        assert plain(FrameParser().feed(stream[start:])) == plain(frames[1:])


def test_no_flipped_bit_gets_through_or_costs_the_next_frame():
    first, second = encode(wire_frame(1, 6)), encode(wire_frame(2, 6))
    for bit in range(8 * len(first)):
        damaged = (int.from_bytes(first) ^ 1 << bit).to_bytes(len(first))
        assert [frame.counter for frame in FrameParser().feed(damaged + second)] == [2]


def test_the_halves_of_two_frames_make_none():
    first, second = encode(wire_frame(1)), encode(wire_frame(2))
    assert not any(FrameParser().feed(first[:cut] + second[cut:]) for cut in range(9, len(first)))


junk = st.lists(
    st.binary(max_size=40) | st.just(SYNC) | st.integers(0, 200).map(lambda cut: encode(wire_frame(999))[:cut]),
    max_size=4,
).map(b"".join)


@given(st.lists(junk, min_size=1, max_size=6), st.integers(1, 500))
def test_every_whole_frame_is_found_among_junk_however_the_reads_fall(gaps, chunk):
    frames = [wire_frame(counter) for counter in range(len(gaps))]
    stream = b"".join(gap + encode(frame) for gap, frame in zip(gaps, frames, strict=True))
    parser = FrameParser()
    found = [frame for start in range(0, len(stream), chunk) for frame in parser.feed(stream[start : start + chunk])]
    assert plain(found) == plain(frames)
    assert parser.skipped_bytes == sum(map(len, gaps))


def test_noise_gives_no_frame_and_is_not_hoarded():
    noise = np.random.default_rng(0).choice(np.array([0xA5, 0x5A, 0, 1], np.uint8), 200_000).tobytes()
    parser = FrameParser()
    assert parser.feed(noise) == []
    assert parser.skipped_bytes > len(noise) - frame_bytes(256)


def test_another_version_is_named():
    with pytest.raises(DeviceFault, match=r"array-version: .* version 2"):
        FrameParser().feed(encode(wire_frame(1), version=2) + encode(wire_frame(2), version=2))


@pytest.mark.parametrize("sensors", [1, 25, 256])
def test_the_c_encoder_writes_what_the_parser_reads(tmp_path, sensors):
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, FIRMWARE / "array_frame.c", "-o", tmp_path / "frame.so"], check=True)
    frame = wire_frame(65535, sensors)
    header = np.array((sensors, 2281, frame.counter, frame.microseconds), np.dtype("u2,u2,u2,u4", align=True))
    samples = np.zeros(sensors, np.dtype([("counts", "i2", 3), ("age", "u4")], align=True))
    samples["counts"], samples["age"] = frame.counts, frame.ages
    samples["age"][-1], frame.ages[-1] = 70_000, 65535
    out = ctypes.create_string_buffer(frame_bytes(sensors))
    c_encode = ctypes.CDLL(str(tmp_path / "frame.so")).array_frame_encode

    assert c_encode(out, ctypes.c_size_t(len(out) - 1), header.tobytes(), samples.tobytes()) == 0
    assert c_encode(out, ctypes.c_size_t(len(out)), header.tobytes(), samples.tobytes()) == len(out)
    assert plain(FrameParser().feed(out.raw)) == plain([frame])
    assert out.raw == encode(frame)


def test_the_udev_rule_names_the_default_port_and_keeps_modem_manager_away(rig):
    rule = (FIRMWARE / "70-capsule-array.rules").read_text()
    assert f'SYMLINK+="{Path(rig.devices.serial_port).name}"' in rule
    assert 'ENV{ID_MM_DEVICE_IGNORE}="1"' in rule


@pytest.mark.parametrize("drift", [-200e-6, 0.0, 200e-6])
def test_a_drifting_clock_is_followed_through_jitter_and_stalls(drift):
    true = np.arange(0, 120, 1 / 150)
    delays = np.random.default_rng(0).exponential(0.002, len(true)) + np.maximum(0.05 - true % 3, 0)
    clock, mapped = DeviceClock(), []
    for device_time, arrival in zip(5000 + true * (1 + drift), np.maximum.accumulate(true + delays), strict=True):
        clock.observe(device_time, arrival)
        mapped.append(clock.host_time(device_time))
    assert np.abs(mapped - true)[true > 0.5].max() < 0.0005
    assert (np.diff(mapped) > 0).all()
